"""Reads numbers strictly, and combines them.

The search believes whatever it is told, so a misread number does more harm than a failed trial.
Anything that could mean two things is refused, including much that Python's `float` accepts.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from statistics import fmean

from kubetrial.metrics.model import NoValue, excerpt
from kubetrial.spec.metric import Aggregator

AGGREGATORS: dict[Aggregator, Callable[[Sequence[float]], float]] = {
    "avg": fmean,
    "last": lambda values: values[-1],
    "max": max,
    "min": min,
    "sum": math.fsum,
}

_DIGITS = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_NUMBER = re.compile(rf"[+-]?(?:{_DIGITS}(?:e[+-]?[0-9]+)?|nan|inf|infinity)", re.I | re.ASCII)
_SECONDS = {
    spelling: Decimal(seconds)
    for seconds, spellings in {
        "1e-9": "ns nsec nanoseconds",
        "1e-6": "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s usec microseconds",
        "1e-3": "ms msec milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min minutes",
        "3600": "h hours",
    }.items()
    for spelling in spellings.split()
}
_TERM = re.compile(rf"({_DIGITS}) ?({'|'.join(sorted(_SECONDS, key=len, reverse=True))})")
_TIME = re.compile(f"(?:{_TERM.pattern})+")


def to_number(value: object) -> float:
    """A finite number, from text or from a JSON value."""
    text = _as_text(value)
    if not _NUMBER.fullmatch(text):
        raise NoValue(f"'{excerpt(text)}' is not a number", _advice(text))
    return _finite(float(text), text)


def to_time(value: object, unit: str) -> float:
    """A time that names its own unit, such as `850us` or `1m30s`, in the given one."""
    text = _as_text(value)
    if not _TIME.fullmatch(text):
        raise NoValue(
            f"'{excerpt(text)}' is not a time with a unit",
            "Make the query take in the unit too, as in 850us or 1.2s, or remove `unit`",
        )
    seconds = sum(Decimal(number) * _SECONDS[name] for number, name in _TERM.findall(text))
    return _finite(float(seconds / _SECONDS[unit]), text)


def _as_text(value: object) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _finite(number: float, text: str) -> float:
    if not math.isfinite(number):
        raise NoValue(f"the value is {excerpt(text)}", "Look for a division by zero")
    return number


def _advice(text: str) -> str:
    if _TIME.fullmatch(text):
        return "If it is a time in a `log` metric, set `unit` to s, ms or us"
    return "Make the query give one plain number, with no separators or suffix"
