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


class Lattice:
    """The whole vectors `x` with `0 <= x <= top` and `weights @ x <= limits`."""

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
        """Every point, a block at a time, found by halving boxes and dropping the empty ones."""
        boxes = [(np.zeros_like(self._top), self._top)]
        while boxes:
            low, high = boxes.pop()
            if np.log(high - low + 1).sum() <= np.log(_SMALL_BOX):
                block = _fill(low, high)
                yield block[self.contains(block)]
            elif self._has_point(low, high):
                widest = np.arange(len(low)) == np.argmax(high - low)
                middle = (low + high) // 2
                boxes.append((np.where(widest, middle + 1, low), high))
                boxes.append((low, np.where(widest, middle, high)))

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

    def _has_point(self, low: Array, high: Array) -> bool:
        if self.contains(np.array([low, high])).any():
            return True
        result = milp(
            np.zeros_like(low),
            constraints=LinearConstraint(self._weights, ub=self._limits),
            integrality=np.ones_like(low),
            bounds=Bounds(low, high),
        )
        return bool(result.success)


def _fill(low: Array, high: Array) -> Array:
    block = low[None, :]
    for column in np.flatnonzero(high > low):
        count = int(high[column] - low[column]) + 1
        block = np.repeat(block, count, axis=0)
        block[:, column] += np.arange(len(block)) % count
    return block
