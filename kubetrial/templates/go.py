"""Go templates, the dialect of Red Sky and StormForge files.

gotpl is young, and this module leans on its parser and built-in functions, which it does not
promise to keep. That is why its release is pinned.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import gotpl
from gotpl.parse import nodes
from gotpl.parse.parser import parse_template
from gotpl.runtime.sync_vm import _builtin_functions

from kubetrial.spec import API_VERSION
from kubetrial.spec.syntax import suggestion
from kubetrial.templates import limits
from kubetrial.templates.data import Absent, Exact, Real, Time
from kubetrial.templates.engine import Template, Use
from kubetrial.templates.errors import EvaluationError, TemplateError
from kubetrial.templates.functions import WITHHELD, Function, functions, guarded, is_repeatable
from kubetrial.templates.scope import Scope

_BUDGET = gotpl.ExecutionBudget(
    max_output_chars=limits.MAX_SIZE,
    max_iterations=limits.MAX_STEPS,
    max_template_depth=limits.MAX_RECURSION,
    max_function_calls=limits.MAX_STEPS,
)
_SEMVER_METHODS = ("Compare", "Major", "Metadata", "Minor", "Original", "Patch", "Prerelease")
_Path = tuple[str, ...] | None


def compile_go(text: str) -> Template:
    table = _functions()
    try:
        survey = _Survey(text)
        used = {name: table[name] for name in survey.called & table.keys()}
        template = gotpl.Template(
            _instrumented(text, survey),
            functions=used | {"_step": _step, "_show": _show},
            missing_key="error",
            sandbox=gotpl.SandboxPolicy(
                allow_functions=[*used, "_step", "_show"],
                allow_custom_lookup=True,
                allow_methods=_SEMVER_METHODS,
            ),
            budget=_BUDGET,
        )
    except gotpl.TemplateSyntaxError as error:
        raise TemplateError(_syntax_message(str(error).split(": ", 1)[1]), error.line) from None

    def execute(scope: Scope) -> str:
        try:
            return template.render(scope)
        except Exception as error:
            raise _explained(error) from None

    return Template(tuple(survey.uses), all(map(is_repeatable, survey.called)), execute)


@cache
def _functions() -> Mapping[str, Function]:
    builtins, shared = _builtin_functions("go"), functions()
    growing = ("html", "js", "print", "printf", "println", "urlquery")

    def index(collection: Any, *keys: Any) -> Any:
        for key in keys:
            if isinstance(collection, dict) and key not in collection:
                if isinstance(collection, Exact):
                    raise TemplateError(f"there is no `{key}`; {suggestion(str(key), collection)}")
                return Absent(key)
            collection = builtins["index"](collection, key)
        return collection

    def percent(value: Any, share: Any) -> str:
        return str(shared["percent"](value, share))

    own: dict[str, Function] = {"index": index, "percent": percent}
    return {**shared, **own, **{name: guarded(name, builtins[name]) for name in growing}}


def _step() -> str:
    limits.step()
    return ""


def _show(*value: Any) -> Any:
    if value and isinstance(value[0], Absent):
        value[0].fail()
    if not value or value[0] is None:
        raise TemplateError("an action has no value to print; check it, or use `default`")
    return str(value[0]) if isinstance(value[0], Real | Time) else value[0]


def _instrumented(text: str, survey: "_Survey") -> str:
    """The text with our hooks: `_show` on all that is printed, `_step` in all that repeats."""
    source = text.encode()
    for position, addition in sorted(survey.hooks, reverse=True):
        source = source[:position] + addition.encode() + source[position:]
    return source.decode()


def _syntax_message(problem: str) -> str:
    unknown = re.fullmatch(r"function .(\w+). not defined", problem)
    if unknown is None:
        return f"not a valid Go template: {problem}; correct it"
    name = unknown[1]
    fix = WITHHELD.get(name) or suggestion(name, _functions(), "see the list of functions")
    return f"there is no function `{name}`; {fix}"


def _explained(error: Exception) -> TemplateError:
    line = getattr(error, "line", None) or 0
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, TemplateError):
            return type(cause)(str(cause), line)
        if isinstance(cause, gotpl.BudgetExceededError):
            what, limit = re.findall(r"(.*) budget exceeded: limit (\d+)", cause.message)[0]
            return limits.exceeded(f"{int(limit):,} {_BUDGETED[what]}")
        cause = cause.__cause__
    return EvaluationError(
        f"the template fails: {getattr(error, 'message', error)}; correct it", line
    )


_BUDGETED = {
    "function-call": "steps",
    "iteration": "steps",
    "output character": "characters of output",
    "template-depth": "nested calls",
}


class _Survey:
    """Walks a template's syntax, following `with` and variables, to see what it reads and calls."""

    def __init__(self, text: str) -> None:
        self.uses: list[Use] = []
        self.called: set[str] = set()
        self.hooks: list[tuple[int, str]] = []
        self._source = text.encode()
        if re.search(r"\{\{-?\s*values[.\[]|\{%-?\s*(if|for|set)\s.*%\}", text):
            raise TemplateError(
                "this is Jinja2, but the file's apiVersion means Go templates; "
                f"write `.Values.name`, or use apiVersion {API_VERSION}"
            )
        parsed = parse_template(text, functions=_functions())
        self._list(parsed.root, (), {"$": ()})
        for definition in parsed.definitions:
            self._repeated(definition.body)
            self._list(definition.body, None, {})

    def _repeated(self, body: nodes.ListNode) -> None:
        first = next((n for n in body.nodes if not isinstance(n, nodes.TextNode)), None)
        if first is not None:
            start = self._source.rindex(b"{{", 0, first.start + 2)
            trim = "- " if self._source[start + 2 : start + 4].rstrip() == b"-" else ""
            self.hooks.append((start, f"{{{{{trim}_step}}}}"))

    def _list(self, body: nodes.ListNode | None, dot: _Path, outer: dict[str, _Path]) -> None:
        variables = dict(outer)
        for node in body.nodes if body else ():
            if (pipeline := getattr(node, "pipeline", None)) is None:
                continue
            path = self._pipeline(pipeline, dot, variables)
            if isinstance(node, nodes.RangeNode):
                path = None
                self._repeated(node.body)
            variables |= {variable.name: path for variable in pipeline.declarations}
            if isinstance(node, nodes.ActionNode) and not pipeline.declarations:
                self.hooks.append((pipeline.commands[-1].end, " | _show "))
            if isinstance(node, nodes.IfNode | nodes.WithNode | nodes.RangeNode):
                self._list(node.body, dot if isinstance(node, nodes.IfNode) else path, variables)
                self._list(node.else_body, dot, variables)

    def _pipeline(self, pipeline: nodes.PipeNode, dot: _Path, variables: dict[str, _Path]) -> _Path:
        path: _Path = None
        for command in pipeline.commands:
            paths = [self._term(term, dot, variables) for term in command.arguments]
            path = paths[0] if len(paths) == 1 else None
            match command.arguments:
                case (nodes.IdentifierNode("index" | "get"), _, nodes.StringNode() as key, *_):
                    self._use(paths[1], (key.value,), key.start)
        return path

    def _term(self, term: nodes.TermNode, dot: _Path, variables: dict[str, _Path]) -> _Path:
        match term:
            case nodes.IdentifierNode():
                self.called.add(term.name)
            case nodes.DotNode():
                return self._use(dot, (), term.start)
            case nodes.FieldNode():
                rooted = dot is None and term.fields[0] == "Values"  # as in a named template
                return self._use(() if rooted else dot, term.fields, term.start)
            case nodes.VariableNode():
                return self._use(variables.get(term.name), term.fields, term.start)
            case nodes.ParenthesizedNode():
                inner = self._pipeline(term.pipeline, dot, variables)
                return self._use(inner, term.fields, term.start)
        return None

    def _use(self, base: _Path, fields: tuple[str, ...], position: int) -> _Path:
        if base is None:
            return None
        self.uses.append(Use((*base, *fields), self._source.count(b"\n", 0, position) + 1))
        return (*base, *fields)
