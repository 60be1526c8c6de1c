"""Jinja2 templates, the dialect of our own files, with the same data and helpers as Go's."""

import re
import traceback
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from typing import Any

import jinja2
from jinja2 import meta, nodes
from pydantic.alias_generators import to_snake

from kubetrial.files.templates import limits
from kubetrial.files.templates.compiled import Template, Use
from kubetrial.files.templates.data import spell
from kubetrial.files.templates.errors import EvaluationError, TemplateError
from kubetrial.files.templates.functions import (
    POD_HELPERS,
    UNITS,
    Function,
    functions,
    guarded,
    is_repeatable,
    no_such,
)
from kubetrial.files.templates.jinja_sandbox import Instrument, Sandbox
from kubetrial.files.templates.scope import QUERY_NAMES, Scope
from kubetrial.files.templates.usage import Unmeasured

_CONTEXT = {to_snake(name): name for name in QUERY_NAMES}
# As in a Go pipeline, a filter's input is the function's last argument, except for these.
_SUBJECT_FIRST = (
    "append div divf duration get hasKey indexResource merge mergeOverwrite mod omit percent pick "
    "prepend push resourceRequests set sub subf unset without"
)
_UNBOUNDED_FILTERS = ("pprint", "slice", "striptags", "urlize")


def compile_jinja(text: str) -> Template:
    environment = _environment()
    try:
        if any(islice(environment.lex(text), limits.MAX_TOKENS, None)):
            raise limits.exceeded(f"{limits.MAX_TOKENS:,} tokens")
        tree = environment.parse(text)
        _refuse_other_templates(tree)
        called = {node.name for node in tree.find_all(nodes.Name)}
        called |= {node.name for node in tree.find_all(nodes.Filter)}
        tree = Instrument().visit(tree).set_environment(environment)
        uses = tuple(_uses(tree, meta.find_undeclared_variables(tree)))
        template = environment.from_string(tree)
    except jinja2.TemplateSyntaxError as error:
        raise TemplateError(_syntax_message(error, text), error.lineno) from None
    return Template(uses, all(map(is_repeatable, called)), partial(_execute, template))


def _execute(template: jinja2.Template, scope: Scope) -> str:
    variables = {name: scope[key] for name, key in _CONTEXT.items() if key in scope}
    if isinstance(startup := scope.get("StartupSeconds"), Unmeasured):
        variables["startup_seconds"] = template.environment.undefined(startup.problem())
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


def _printable(value: Any) -> Any:
    if value is None or (callable(value) and not isinstance(value, jinja2.Undefined | _Range)):
        raise TemplateError("an expression has no value to print; check it, or use `default`")
    if isinstance(value, float):
        return spell(value)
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
def _environment() -> Sandbox:
    environment = Sandbox(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        optimized=False,
        finalize=_printable,
    )
    shared = {name: _defined(f) for name, f in functions().items() if name not in POD_HELPERS}
    own = {n: guarded(n, f) for n, f in environment.filters.items() if n not in _UNBOUNDED_FILTERS}
    filters = {_jinja_name(n): _as_filter(n, f) for n, f in shared.items()}
    callables = {_jinja_name(n): f for n, f in shared.items() if n != "values"}
    environment.install(filters | own, callables | {"dict": dict})
    return environment


def _jinja_name(name: str) -> str:
    return name if name in UNITS else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _refuse_other_templates(tree: nodes.Template) -> None:
    for node in tree.find_all((nodes.Extends, nodes.FromImport, nodes.Import, nodes.Include)):
        raise TemplateError("templates cannot read files; write it out here", node.lineno)


def _callables() -> list[str]:
    return [*_environment().globals, *POD_HELPERS.values()]


def _uses(node: nodes.Node, free: set[str]) -> Iterator[Use]:
    children: list[nodes.Node]
    match node:
        case nodes.Call(node=nodes.Name(name="range")):
            children = list(node.args)
        case nodes.Call(node=nodes.Name(name=name)) if name in free and name not in _callables():
            raise TemplateError(no_such("function", name, _callables()), node.lineno)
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
        return no_such("filter", unknown[1], known)
    return f"not a valid Jinja2 template: {(error.message or '').rstrip('.')}; correct it"
