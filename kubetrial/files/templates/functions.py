"""The functions of both dialects: Sprig's, less those that reach out, and our helpers."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cache, wraps
from typing import Any

from gotpl import FunctionResult
from gotpl.funcs.sprig import text_func_map

from kubetrial.files.syntax import suggestion
from kubetrial.files.templates import limits
from kubetrial.files.templates.data import Absent, Fields, PlainFloat, Quantity, Time, fold
from kubetrial.files.templates.errors import TemplateError
from kubetrial.files.templates.resources import resource_requests
from kubetrial.files.templates.scope import Scope
from kubetrial.files.templates.usage import usage_of
from kubetrial.spec.objects import parse_time

Function = Callable[..., Any]

UNITS = {"KB": 1000, "MB": 1000**2, "GB": 1000**3, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
POD_HELPERS = {
    "cpuRequests": "cpu_requests",
    "cpuUtilization": "cpu_utilization",
    "memoryRequests": "memory_requests",
    "memoryUtilization": "memory_utilization",
    "usage": "usage",
}
_OUTSIDE = "templates cannot reach the environment, files or the network"
_SLOW = "making keys and password hashes is past the limits on a template's work"
WITHHELD = dict.fromkeys(("env", "expandenv", "getHostByName"), _OUTSIDE) | {
    name: _SLOW
    for name in text_func_map()
    if name.startswith("gen") or name in ("bcrypt", "derivePassword", "htpasswd")
}
_CHANGING = (
    "ago",
    "date",
    "durationround",
    "encryptaes",
    "htmldate",
    "now",
    "rand",
    "shuffle",
    "uuid",
)
_TAKE_ABSENT = {"all", "any", "coalesce", "d", "default", "dig", "empty", "hasKey", "index"}
_WHOLE = {"add", "add1", "div", "max", "min", "mul", "sub"}
_PRINTING = {"cat", "quote", "squote", "toString"}
_MUTATING = {"merge", "mergeOverwrite", "mustMerge", "mustMergeOverwrite", "set", "unset"}


def is_repeatable(name: str) -> bool:
    """Whether a function's result depends on its arguments alone."""
    return name not in POD_HELPERS.values() and not fold(name).startswith(_CHANGING)


def no_such(what: str, name: str, known: Iterable[str]) -> str:
    fix = WITHHELD.get(name) or suggestion(name, known, "see the list of functions")
    return f"there is no {what} `{name}`; {fix}"


def percent(value: Any, share: Any) -> int:
    return int(float(value) * (float(share) / 100))


def duration(start: datetime | str, end: datetime | str) -> float:
    start, end = (parse_time(t) if isinstance(t, str) else t for t in (start, end))
    return max((end - start).total_seconds(), 0.0)


def index_resource(resources: Any, name: str) -> Any:
    return Quantity(resources[name]) if name in resources else Absent(name)


def _unit(size: int) -> Function:
    def divide(query: Any) -> Any:
        return PlainFloat(query / size) if isinstance(query, int | float) else f"{query}/{size}"

    return divide


def _pod_helper(name: str) -> Function:
    def ask(scope: Any, *arguments: str) -> Any:
        if not isinstance(scope, Scope):
            example = "web" if name == "usage" else "app=web"
            raise TemplateError(f'{name} takes the context first; write {name} . "{example}"')
        if scope.pods is None:
            raise TemplateError(f"{name} describes a finished trial; use it in a metric's query")
        if name != "usage":
            return getattr(scope.pods, POD_HELPERS[name])(*arguments)
        if len(arguments) not in (1, 2):
            raise TemplateError("usage takes a workload's name, and then at most a container's")
        return usage_of(scope.usage, *arguments)

    return ask


def guarded(name: str, function: Function) -> Function:
    """The function, held to the limits, and refusing arguments that it would take for 0."""
    if name.startswith("must"):
        name = name[4].lower() + name[5:]

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        given = (*arguments, *options.values())
        for argument in () if name in _TAKE_ABSENT else given:
            if isinstance(argument, Absent):
                argument.fail()
        limits.foresee(name, given)
        result = function(*arguments, **options)
        if isinstance(result, FunctionResult):  # a Go function's value and error
            if result.error:
                raise result.error
            result = result.value
        return Time.of(result) if isinstance(result, datetime) else limits.weighed(result)

    return call


def _whole_numbers_only(name: str, function: Function) -> Function:
    @wraps(function)
    def call(*arguments: Any) -> Any:
        if any(isinstance(argument, PlainFloat) for argument in arguments):
            raise TemplateError(f"`{name}` would drop the fraction of a float; use `{name}f`")
        return function(*arguments)

    return call


def _with_floats_in_full(function: Function) -> Function:
    @wraps(function)
    def call(*arguments: Any) -> Any:
        return function(*(str(a) if isinstance(a, PlainFloat) else a for a in arguments))

    return call


def _on_a_copy(function: Function) -> Function:
    """Objects are not weighed, so a template must not be able to grow them."""

    @wraps(function)
    def call(mapping: Any, *arguments: Any) -> Any:
        result = function(_thawed(mapping) if isinstance(mapping, Fields) else mapping, *arguments)
        limits.weighed(mapping)
        return result

    return call


def _thawed(data: Any) -> Any:
    return {k: _thawed(v) for k, v in data.items()} if isinstance(data, dict) else data


@cache
def functions() -> Mapping[str, Function]:
    """Every function, under its Go name."""
    table = {name: f for name, f in text_func_map().items() if name not in WITHHELD}
    table |= {name: _whole_numbers_only(name, table[name]) for name in _WHOLE}
    table |= {name: _with_floats_in_full(table[name]) for name in _PRINTING}
    table |= {name: _on_a_copy(table[name]) for name in _MUTATING}
    table |= {name: _unit(size) for name, size in UNITS.items()}
    table |= {name: _pod_helper(name) for name in POD_HELPERS}
    table |= {
        "duration": duration,
        "indexResource": index_resource,
        "percent": percent,
        "resourceRequests": resource_requests,
    }
    return {name: guarded(name, function) for name, function in table.items()}
