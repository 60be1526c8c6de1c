"""Samplers that ignore results, and so take the same time for every suggestion."""

import math
from collections.abc import Iterator

import numpy as np

from kubetrial.search.axis import Array, Axis
from kubetrial.search.history import SearchHistory

_LARGEST_GRID = 200_000
_BLOCK = 1024
_GOLDEN = (math.sqrt(5) - 1) / 2


class RandomSampler:
    """Proposes random points, spread on each parameter's own scale."""

    def __init__(self, history: SearchHistory) -> None:
        self._space = history.space

    def propose(self, rng: np.random.Generator) -> Array:
        return self._space.sample(32, rng)


class GridSampler:
    """Proposes the finest even grid that fits the budget, and after it ever finer ones."""

    def __init__(self, history: SearchHistory) -> None:
        self._space, self._axes = history.space, history.space.axes
        self._points = self._walk(history.experiment.budget - (history.baseline is not None))

    def propose(self, rng: np.random.Generator) -> Iterator[Array]:
        while (point := next(self._points, None)) is not None:
            yield point

    def _walk(self, budget: int) -> Iterator[Array]:
        counts = self._counts(budget)
        levels = [axis.levels for axis in self._axes]
        while True:
            ticks = [_ticks(*pair) for pair in zip(self._axes, counts, strict=True)]
            for block in _scattered(ticks):
                yield from self._space.allowed(block)
            if counts == levels or math.prod(counts) > _LARGEST_GRID:
                return
            counts = [min(2 * count - 1, most) for count, most in zip(counts, levels, strict=True)]

    def _counts(self, budget: int) -> list[int]:
        """Every category and both ends of every range, then more ticks while the budget allows."""
        counts = [axis.levels if axis.categorical else min(axis.levels, 2) for axis in self._axes]
        while coarse := [i for i, axis in enumerate(self._axes) if counts[i] < axis.levels]:
            coarsest = min(coarse, key=counts.__getitem__)
            if math.prod(counts) // counts[coarsest] * (counts[coarsest] + 1) > budget:
                break
            counts[coarsest] += 1
        return counts


def _ticks(axis: Axis, count: int) -> Array:
    if count == axis.levels:
        return axis.at_level(np.arange(count, dtype=float))
    first, last = axis.to_unit(np.array([axis.low, axis.high]))
    return np.unique(axis.from_unit(np.linspace(first, last, count)))


def _scattered(ticks: list[Array]) -> Iterator[Array]:
    """Blocks of the grid's points in long strides, so that a short run still varies every axis."""
    size = math.prod(map(len, ticks))
    stride = next(n for n in range(int(size * _GOLDEN), size + 1) if math.gcd(n, size) == 1)
    last = min(size, _LARGEST_GRID)
    for start in range(0, last, _BLOCK):
        steps = np.arange(start, min(start + _BLOCK, last), dtype=object)  # may exceed 64 bits
        indices, columns = steps * stride % size, []
        for values in ticks:
            columns.append(values[(indices % len(values)).astype(int)])
            indices //= len(values)
        yield np.column_stack(columns)
