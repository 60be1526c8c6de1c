"""Linear constraints over whole numbers: repair a point, or list every point that satisfies them.

Rejecting random points fails when few qualify, as under two sums that pin a total. Narrowing each
variable's range in turn repairs nearly any point cheaply. An integer program settles what that
cannot: whether any point exists, and whether any is left.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from kubetrial.search.axis import Array, Mask

_SMALL_BOX = 4096
_ROUNDING = 1e-6


class IntegerConstraints:
    """Describes the whole vectors `x` with `0 <= x <= top` and `weights @ x <= limits`."""

    def __init__(self, top: Array, weights: Array, limits: Array) -> None:
        self._top = top
        # With its smallest weight scaled to 1, a row's tolerance is a fraction of one step.
        smallest = np.min(np.abs(weights), axis=1, where=weights != 0, initial=np.inf)
        scale = np.where(np.isfinite(smallest), smallest, 1)
        self._weights = weights / scale[:, None]
        self._limits = limits / scale + _ROUNDING

    def contains(self, levels: Array) -> Mask:
        return np.asarray(np.all(levels @ self._weights.T <= self._limits, axis=1))

    def repair(self, levels: Array, rng: np.random.Generator, *, scatter: bool) -> Array:
        """Fix one variable after another within the range left to it. A few rows may still fail.

        A variable moves to the nearest allowed level, or with `scatter` to a random one.
        """
        low, high = np.zeros_like(levels), np.tile(self._top, (len(levels), 1))
        bound = np.any(self._weights, axis=0)
        for column in rng.permutation(np.flatnonzero(bound)):
            self._narrow(low, high)
            first, last = low[:, column], high[:, column]
            wanted = levels[:, column]
            if scatter:
                wanted = np.floor(first + rng.random(len(levels)) * (last - first + 1))
            low[:, column] = high[:, column] = np.clip(wanted, first, last)
        return np.where(bound, np.clip(low, 0, self._top), levels)

    def blocks(self) -> Iterator[Array]:
        """Every point, some more than once, found by halving boxes and dropping the empty ones."""
        known = self._top + 1
        boxes = [(np.zeros_like(self._top), self._top)]
        while boxes:
            low, high = boxes.pop()
            if np.log(high - low + 1).sum() <= np.log(_SMALL_BOX):
                block = _fill(low, high)
                yield block[self.contains(block)]
                continue
            if np.any((known < low) | (known > high)):
                if (found := self._find_point(low, high)) is None:
                    continue
                yield (known := found)[None]
            axis = np.argmax(high - low)
            along, middle = np.arange(len(low)) == axis, (low[axis] + high[axis]) // 2
            halves = [
                (low, np.where(along, middle, high)),
                (np.where(along, middle + 1, low), high),
            ]
            boxes += halves if known[axis] > middle else halves[::-1]

    def _narrow(self, low: Array, high: Array) -> None:
        """Shrink each row's box in place. A chain of orders needs a pass for every link."""
        for _ in self._limits:
            before = np.sum(high - low)
            for weights, limit in zip(self._weights, self._limits, strict=True):
                up, down = weights > 0, weights < 0
                least = low[:, up] @ weights[up] + high[:, down] @ weights[down]
                slack = np.maximum(limit - least, 0)[:, None]
                high[:, up] = np.minimum(high[:, up], low[:, up] + slack // weights[up])
                low[:, down] = np.maximum(low[:, down], high[:, down] - slack // -weights[down])
            if np.sum(high - low) == before:
                return

    def _find_point(self, low: Array, high: Array) -> Array | None:
        for corner in low, high:
            if self.contains(corner[None])[0]:
                return corner
        result = milp(
            np.zeros_like(low),
            constraints=LinearConstraint(self._weights, ub=self._limits),
            integrality=np.ones_like(low),
            bounds=Bounds(low, high),
        )
        return np.asarray(np.rint(result.x)) if result.success else None


def _fill(low: Array, high: Array) -> Array:
    block = low[None, :]
    for column in np.flatnonzero(high > low):
        count = int(high[column] - low[column]) + 1
        block = np.repeat(block, count, axis=0)
        block[:, column] += np.arange(len(block)) % count
    return block
