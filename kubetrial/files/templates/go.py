"""Go templates, the dialect of Red Sky and StormForge files.

gotpl is young, and this module leans on its parser and built-in functions, which it does not
promise to keep. That is why its release is pinned.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import gotpl
from gotpl.parse.parser import ParserLimits, parse_template
from gotpl.runtime.sync_vm import _builtin_functions

from kubetrial.files.syntax import suggestion
from kubetrial.files.templates import limits
from kubetrial.files.templates.compiled import Template
from kubetrial.files.templates.data import Absent, ExactFields, PlainFloat, Time
from kubetrial.files.templates.errors import EvaluationError, TemplateError
from kubetrial.files.templates.functions import Function, functions, guarded, is_repeatable, no_such
from kubetrial.files.templates.go_analysis import GoAnalysis
from kubetrial.files.templates.scope import Scope
from kubetrial.spec import API_VERSION

_BUDGET = gotpl.ExecutionBudget(
    max_output_chars=limits.MAX_SIZE,
    max_iterations=limits.MAX_STEPS,
    max_template_depth=limits.MAX_RECURSION,
    max_function_calls=limits.MAX_STEPS,
)
_PARSER_LIMITS = ParserLimits(max_tokens=limits.MAX_TOKENS, max_nesting=limits.MAX_RECURSION)
_BUDGETED = {
    "function-call": "steps",
    "iteration": "steps",
    "output character": "characters of output",
    "template-depth": "nested calls",
}


def compile_go(text: str) -> Template:
    _refuse_jinja(text)
    table = _functions()
    try:
        analysis = GoAnalysis(text, parse_template(text, functions=table, limits=_PARSER_LIMITS))
        used = {name: table[name] for name in analysis.called & table.keys()}
        used |= {"_step": _step, "_show": _show}
        sandbox = gotpl.SandboxPolicy(
            allow_functions=used,
            allow_custom_lookup=True,
            allow_attributes=("Major", "Minor", "Patch"),  # these are a `semver`'s
            allow_methods=("Compare", "Metadata", "Original", "Prerelease"),
        )
        template = gotpl.Template(
            analysis.instrumented(),
            functions=used,
            missing_key="error",
            sandbox=sandbox,
            budget=_BUDGET,
        )
    except gotpl.TemplateSyntaxError as error:
        raise _syntax_error(str(error).split(": ", 1)[1], error.line) from None

    def execute(scope: Scope) -> str:
        try:
            return template.render(scope)
        except Exception as error:
            raise _explained(error) from None

    return Template(tuple(analysis.uses), all(map(is_repeatable, analysis.called)), execute)


@cache
def _functions() -> Mapping[str, Function]:
    builtins, shared = _builtin_functions("go"), functions()
    growing = ("html", "js", "print", "printf", "println", "urlquery")

    def index(collection: Any, *keys: Any) -> Any:
        for key in keys:
            if isinstance(collection, dict) and key not in collection:
                if isinstance(collection, ExactFields):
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
    return str(value[0]) if isinstance(value[0], PlainFloat | Time) else value[0]


def _refuse_jinja(text: str) -> None:
    if found := re.search(r"\{\{-?\s*values[.\[]", text):
        raise TemplateError(
            "this is Jinja2, but the file's apiVersion means Go templates; "
            f"write `.Values.name`, or use apiVersion {API_VERSION}",
            text.count("\n", 0, found.start()) + 1,
        )


def _syntax_error(problem: str, line: int) -> TemplateError:
    if problem == "template token limit exceeded":
        return limits.exceeded(f"{limits.MAX_TOKENS:,} tokens")
    if problem == "template nesting limit exceeded":
        return limits.exceeded(f"{limits.MAX_RECURSION} levels of nesting")
    if unknown := re.fullmatch(r"function .(\w+). not defined", problem):
        return TemplateError(no_such("function", unknown[1], _functions()), line)
    return TemplateError(f"not a valid Go template: {problem}; correct it", line)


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
