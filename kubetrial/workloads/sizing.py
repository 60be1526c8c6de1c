"""The ranges for a container's CPU and memory, and what the rest of a pod costs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal, Self

from kubetrial.objects import Object, dig, parse_quantity

Resource = Literal["cpu", "memory"]

_UNITS = {"cpu": ("m", Decimal("0.001")), "memory": ("Mi", Decimal(2**20))}
_ASSUMED = {"cpu": 250, "memory": 256}
_STEPS = {"cpu": (10, 50), "memory": (8, 32)}
_LEAST = {"cpu": 10, "memory": 16}
_BEYOND_HEAP = 1.25, 128
"""A JVM's threads, classes and buffers need this factor, and at least these MiB, on top."""


@dataclass(frozen=True)
class Range:
    low: int
    high: int
    baseline: int
    step: int = 1

    def held(self) -> Self:
        return replace(self, low=self.baseline, high=self.baseline, step=1)


@dataclass(frozen=True)
class Size:
    """One resource of the container, in millicores or MiB."""

    name: Resource
    range: Range
    request: int | None
    """Today's, which is the baseline unless there is none or a JVM's heap needs more."""
    limit: int | None

    @property
    def unit(self) -> str:
        return _UNITS[self.name][0]


def size_of(name: Resource, resources: Object, heap: int | None = None) -> Size:
    request, limit = (_amount(resources, side, name) or None for side in ("requests", "limits"))
    today = request or limit or _ASSUMED[name]
    step = _STEPS[name][today > 2000]
    low = _up_to(max(today / 10, _LEAST[name]), step)
    if heap:
        factor, margin = _BEYOND_HEAP
        needed = _up_to(max(heap * factor, heap + margin), step)
        low, today = max(low, needed), today if request and today > heap else max(today, needed)
    low = min(low, today)
    high = low + _up_to(today * 1.5 - low, step)
    return Size(name, Range(low, high, today, step), request, limit and max(limit, today))


def requested(name: Resource, containers: Iterable[Object]) -> int:
    """What these containers request together. A limit with no request is the request too."""
    each = (container.get("resources", {}) for container in containers)
    return sum(_amount(r, "requests", name) or _amount(r, "limits", name) for r in each)


def _amount(resources: Object, side: str, name: Resource) -> int:
    return math.ceil(parse_quantity(dig(resources, side, name, default=0)) / _UNITS[name][1])


def _up_to(value: float, step: int) -> int:
    return math.ceil(value / step) * step
