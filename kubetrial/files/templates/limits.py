"""Bounds the work of one rendering, in either dialect.

Sandboxes stop a template from reaching out, but not from filling memory. So every step is counted,
every value that a template builds is weighed, and the few functions that can turn small arguments
into a huge result are asked for an estimate first. Processor time is the last resort, for whatever
is slow without being large.
"""

import re
import time
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from kubetrial.files.templates.data import Fields
from kubetrial.files.templates.errors import LimitExceeded

MAX_SOURCE = 100_000
MAX_TOKENS = 5_000
MAX_SIZE = 250_000
MAX_STEPS = 20_000
MAX_RECURSION = 50
MAX_SECONDS = 0.5
MAX_BITS = 1_024
_ITEM = 25  # what an item of a list or mapping weighs, in characters

T = TypeVar("T")


@dataclass
class _Meter:
    """Counts the steps and the processor time of one rendering."""

    steps: int = 0
    deadline: float = field(default_factory=lambda: time.thread_time() + MAX_SECONDS)


_meter: ContextVar[_Meter] = ContextVar("meter")


@contextmanager
def metered() -> Iterator[None]:
    token = _meter.set(_Meter())
    try:
        yield
    finally:
        _meter.reset(token)


def exceeded(limit: str) -> LimitExceeded:
    return LimitExceeded(f"the template is past the limit of {limit}; simplify it")


def step() -> None:
    meter = _meter.get()
    meter.steps += 1
    if meter.steps > MAX_STEPS:
        raise exceeded(f"{MAX_STEPS:,} steps")
    if time.thread_time() > meter.deadline:
        raise exceeded(f"{MAX_SECONDS} s of processor time")


def allow(size: float) -> None:
    if size > MAX_SIZE:
        raise exceeded(f"{MAX_SIZE:,} characters or {MAX_SIZE // _ITEM:,} items in one value")


def weighed(value: T) -> T:
    """The value, if it is small enough. What it holds twice counts twice, so cycles fail too."""
    size = 0
    pending: list[Any] = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            size += len(item)
        elif isinstance(item, int) and item.bit_length() > MAX_BITS:
            raise exceeded(f"{MAX_BITS:,} bits in a number")
        elif isinstance(item, list | tuple | dict) and not isinstance(item, Fields):
            size += _ITEM * len(item)
            pending += [*item, *item.values()] if isinstance(item, dict) else item
        allow(size)
    return value


def foresee(name: str, arguments: tuple[Any, ...]) -> None:
    """Count a call, and refuse it if its result could be too large."""
    step()
    if estimate := _ESTIMATES.get(name):
        numbers = [abs(a) for a in arguments if isinstance(a, int)]
        sizes = sorted(len(a) for a in arguments if isinstance(a, Sized))
        allow(estimate(arguments, max(numbers, default=1), sizes))


def _texts(arguments: tuple[Any, ...]) -> list[str]:
    return [argument for argument in arguments if isinstance(argument, str)]


def _sequence(arguments: tuple[Any, ...], number: int, sizes: list[int]) -> float:
    return _ITEM * number


def _stepped(arguments: tuple[Any, ...], number: int, sizes: list[int]) -> float:
    start, stop, stride = arguments if len(arguments) == 3 else (0, number, 1)
    return float(_ITEM * abs(stop - start) / max(abs(stride), 1))


def _counted(arguments: tuple[Any, ...], number: int, sizes: list[int]) -> float:
    return _stepped((arguments[0], arguments[2], arguments[1]) if arguments[2:] else (), number, [])


def _repeated(arguments: tuple[Any, ...], number: int, sizes: list[int]) -> float:
    return number * max([1, *sizes])


def _indented(arguments: tuple[Any, ...], number: int, sizes: list[int]) -> float:
    lines = 1 + sum(text.count("\n") for text in _texts(arguments))
    return max([number, *sizes[:-1]]) * lines


def _interleaved(arguments: tuple[Any, ...], number: int, sizes: list[int]) -> float:
    """One argument may be put between all the parts of another."""
    return sizes[-1] * sizes[-2] / 10 if len(sizes) > 1 else 0


def _searched(arguments: tuple[Any, ...], number: int, sizes: list[int]) -> float:
    return 100 * _interleaved(arguments, number, sizes)


def _precise(arguments: tuple[Any, ...], number: int, sizes: list[int]) -> float:
    """The numbers after the subject are counts of digits or spaces."""
    return 1000 * max((abs(a) for a in arguments[1:] if isinstance(a, int)), default=0)


def _compared(arguments: tuple[Any, ...], number: int, sizes: list[int]) -> float:
    return max([0, *sizes]) ** 2


def _formatted(arguments: tuple[Any, ...], number: int, sizes: list[int]) -> float:
    layout = next(iter(_texts(arguments)), "")
    verbs = "".join(re.findall(r"%(?:\([^)]*\))?[^a-zA-Z%]*", layout))
    widths = sum(int(digits[:12]) for digits in re.findall(r"[1-9]\d*", verbs))
    return widths + verbs.count("*") * number + verbs.count("%") * max([0, *sizes]) / 10


_Estimate = Callable[[tuple[Any, ...], int, list[int]], float]
_ESTIMATES: dict[str, _Estimate] = {
    name: estimate
    for estimate, names in (
        (_sequence, "batch center randAlpha randAlphaNum randAscii randBytes randNumeric until"),
        (_sequence, "ljust rjust zfill"),
        (_precise, "round tojson"),
        (_compared, "uniq"),
        (_stepped, "untilStep"),
        (_counted, "seq"),
        (_repeated, "repeat"),
        (_indented, "indent nindent"),
        (_interleaved, "join lstrip replace rstrip strip trim trimAll trimall without"),
        (_interleaved, "wordwrap wrapWith"),
        (_searched, "regexFind regexFindAll regexMatch regexSplit"),
        (_searched, "regexReplaceAll regexReplaceAllLiteral"),
        (_formatted, "format printf"),
    )
    for name in names.split()
}
