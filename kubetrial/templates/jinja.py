"""Jinja2 templates, the dialect of our own files, with the same data and helpers as Go's.

Jinja2's sandbox keeps a template away from Python. This module narrows it further, to known
methods and filters, and routes everything that can repeat or grow through the limits.
"""

import re
import traceback
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer
from pydantic.alias_generators import to_snake

from kubetrial.spec.syntax import suggestion
from kubetrial.templates import limits
from kubetrial.templates.data import Absent, Viewed
from kubetrial.templates.engine import Template, Use
from kubetrial.templates.errors import EvaluationError, TemplateError
from kubetrial.templates.functions import (
    POD_HELPERS,
    UNITS,
    WITHHELD,
    Function,
    functions,
    guarded,
    is_repeatable,
)
from kubetrial.templates.scope import QUERY_NAMES, Scope

_CONTEXT = {to_snake(name): name for name in QUERY_NAMES}
_METHODS = (
    "capitalize count endswith find get index items join keys ljust lower lstrip removeprefix "
    "removesuffix replace rjust rsplit rstrip split splitlines startswith strip title upper values "
    "zfill"
)
# As in a Go pipeline, a filter's input is the function's last argument, except for these.
_SUBJECT_FIRST = (
    "append div divf duration get hasKey indexResource merge mergeOverwrite mod omit percent pick "
    "prepend push resourceRequests set sub subf unset without"
)
_UNBOUNDED_FILTERS = ("pprint", "slice", "striptags", "urlize")


def compile_jinja(text: str) -> Template:
    environment = _environment()
    try:
        tree = environment.parse(text)
        _refuse_other_templates(tree)
        called = {node.name for node in tree.find_all(nodes.Name)}
        called |= {node.name for node in tree.find_all(nodes.Filter)}
        tree = _Instrument().visit(tree).set_environment(environment)
        uses = tuple(_uses(tree, meta.find_undeclared_variables(tree)))
        template = environment.from_string(tree)
    except jinja2.TemplateSyntaxError as error:
        raise TemplateError(_syntax_message(error, text), error.lineno) from None
    return Template(uses, all(map(is_repeatable, called)), partial(_execute, template))


def _execute(template: jinja2.Template, scope: Scope) -> str:
    variables = {name: scope[key] for name, key in _CONTEXT.items() if key in scope}
    variables["range"] = _Range(scope.get("Range", ""))
    variables |= {to_snake(name): partial(functions()[name], scope) for name in POD_HELPERS}
    try:
        return template.render(variables)
    except RecursionError:
        raise limits.exceeded("nested calls") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f.lineno or 0 for f in reversed(frames) if f.filename == "<template>"), 0)
        if isinstance(error, TemplateError):
            raise type(error)(str(error), line) from None
        raise EvaluationError(f"the template fails: {error}; correct it", line) from None


class _Range(str):
    """`range` is both the trial's window, as `.Range` is in Go, and Jinja2's function."""

    def __call__(self, *arguments: int) -> list[int]:
        numbers = range(*arguments)
        return list(limits.weighed(tuple(numbers[: limits.MAX_STEPS + 1])))


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%", "+"})

    @staticmethod
    def concat(parts: Iterable[str]) -> str:
        kept, size = [], 0
        for part in parts:
            limits.allow(size := size + len(part))
            kept.append(part)
        return "".join(kept)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, Viewed):
            try:
                if not isinstance(found := obj.member(attribute), Absent):
                    return found
            except KeyError:
                pass
        elif isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        if isinstance(obj, LoopContext | Namespace | jinja2.Undefined):
            return super().getattr(obj, attribute)
        if attribute in _METHODS.split() and hasattr(obj, attribute):
            return getattr(obj, attribute)
        return self.undefined(f"there is no `{attribute}`")

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, str):
            return self.getattr(obj, argument)
        return super().getitem(obj, argument)

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        owner = getattr(function, "__self__", None)
        method = function.__name__ if isinstance(owner, str) else ""
        limits.foresee(method, (owner, *arguments))
        return _settled(super().call(context, function, *arguments, **options))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sequence = any(isinstance(side, str | list | tuple) for side in (left, right))
        if operator == "*" and sequence:
            limits.foresee("repeat", (left, right))
        elif operator == "%" and sequence:
            limits.foresee("format", (left, *(right if isinstance(right, tuple) else (right,))))
        elif operator == "**" and isinstance(right, int) and right > limits.MAX_BITS:
            raise limits.exceeded(f"{limits.MAX_BITS:,} bits in a number")
        return _settled(super().call_binop(context, operator, left, right))


def _settled(value: Any) -> Any:
    """A value that has been counted and weighed, for which a lazy one must first be drawn out."""
    limits.step()
    return limits.weighed(list(_counted(value)) if isinstance(value, Iterator) else value)


def _counted(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        limits.step()
        yield item


def _printable(value: Any) -> Any:
    if value is None or (callable(value) and not isinstance(value, jinja2.Undefined | _Range)):
        raise TemplateError("an expression has no value to print; check it, or use `default`")
    return str(value).lower() if isinstance(value, bool) else limits.weighed(value)


def _as_filter(name: str, function: Function) -> Function:
    def piped(value: Any, *arguments: Any) -> Any:
        first = name in _SUBJECT_FIRST.split()
        return function(value, *arguments) if first else function(*arguments, value)

    return piped


def _defined(function: Function) -> Function:
    """Sprig takes what it cannot read for 0, so it must never be handed an undefined value."""

    def call(*arguments: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, jinja2.Undefined):
                argument._fail_with_undefined_error()
        return function(*arguments)

    return call


@cache
def _environment() -> _Sandbox:
    environment = _Sandbox(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        optimized=False,
        finalize=_printable,
    )
    shared = {name: _defined(f) for name, f in functions().items() if name not in POD_HELPERS}
    own = {n: guarded(n, f) for n, f in environment.filters.items() if n not in _UNBOUNDED_FILTERS}
    environment.filters = {_jinja_name(n): _as_filter(n, f) for n, f in shared.items()} | own
    environment.filters |= {"_settled": _settled, "_counted": _counted}
    environment.globals = {_jinja_name(n): f for n, f in shared.items() if n != "values"}
    environment.globals["dict"] = dict
    return environment


def _jinja_name(name: str) -> str:
    return name if name in UNITS else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


class _Instrument(NodeTransformer):
    """Adds the limits where the sandbox has no hook: loops, `~`, literals and filters' results."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_counted", node.iter)
        match node:
            case nodes.Concat() | nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load"):
                return _through("_settled", node)
            case nodes.Filter(node=nodes.Expr()):
                return _through("_settled", node)
        return node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _refuse_other_templates(tree: nodes.Template) -> None:
    for node in tree.find_all((nodes.Extends, nodes.FromImport, nodes.Import, nodes.Include)):
        raise TemplateError("templates cannot read files; write it out here", node.lineno)


def _uses(node: nodes.Node, free: set[str]) -> Iterator[Use]:
    children: list[nodes.Node]
    match node:
        case nodes.Call(node=nodes.Name(name="range")):
            children = list(node.args)
        case nodes.Call(node=nodes.Getattr(node=owner)):
            children = [owner, *node.args, *node.kwargs]
        case (
            nodes.Getattr(node=nodes.Name(name="values"), attr=key)
            | nodes.Getitem(node=nodes.Name(name="values"), arg=nodes.Const(value=key))
        ) if "values" in free:
            yield Use(("Values", str(key)), node.lineno)
            return
        case nodes.Name(name=name) if name in free and name not in POD_HELPERS.values():
            if name in _CONTEXT or name not in _environment().globals:
                yield Use((_CONTEXT.get(name, name),), node.lineno)
            return
        case _:
            children = list(node.iter_child_nodes())
    for child in children:
        yield from _uses(child, free)


def _syntax_message(error: jinja2.TemplateSyntaxError, text: str) -> str:
    if re.search(r"\{\{[^}]*?(?<![\w)\]])\.[A-Z]", text):
        return (
            "this is a Go template, but the file's apiVersion means Jinja2; "
            "write `values.name`, or use apiVersion optimize.stormforge.io/v1beta2"
        )
    if unknown := re.match(r"No filter named '(\w+)'", error.message or ""):
        known = [name for name in _environment().filters if name[0] != "_"]
        fix = WITHHELD.get(unknown[1]) or suggestion(unknown[1], known, "see the list of functions")
        return f"there is no filter `{unknown[1]}`; {fix}"
    return f"not a valid Jinja2 template: {(error.message or '').rstrip('.')}; correct it"
