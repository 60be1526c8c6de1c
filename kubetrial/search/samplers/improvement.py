"""How much a point is expected to add to the Pareto front's hypervolume.

The region that the front does not yet dominate is cut into boxes, within each of which the
expectation has a closed form. With one objective there is one box, and this is the ordinary
expected improvement, so a single rule serves any number of objectives.
"""

import numpy as np
from scipy.special import ndtr

from kubetrial.search.axis import Array, Mask

_MOST_BOXES = 600
_UNBOUNDED = -1e6


class HypervolumeImprovement:
    """Computes the expected gain in hypervolume over a front, up to a reference point."""

    def __init__(self, front: Array, reference: Array) -> None:
        self._low, self._high = np.full((1, len(reference)), _UNBOUNDED), reference[None]
        # Boxes multiply with many objectives. The points with the least sums then have to do.
        for point in front[np.argsort(front.sum(axis=1))]:
            if len(self._low) < _MOST_BOXES:
                self._remove_dominated_by(point)

    def expected(self, means: Array, deviations: Array) -> Array:
        volumes = np.ones((len(means), len(self._low)))
        for column in range(means.shape[1]):
            normal = means[:, [column]], deviations[:, [column]]
            low, high = self._low[:, column], self._high[:, column]
            volumes *= np.maximum(_shortfall(high, *normal) - _shortfall(low, *normal), 0)
        return np.asarray(volumes.sum(axis=1))

    def _remove_dominated_by(self, point: Array) -> None:
        hit = np.all(point < self._high, axis=1)
        lows, highs = [self._low[~hit]], [self._high[~hit]]
        low, high = self._low[hit], self._high[hit]
        for column, edge in enumerate(point):
            below = low[:, column] < edge
            lows.append(low[below])
            highs.append(np.where(np.arange(len(point)) == column, edge, high[below]))
            low[:, column] = np.maximum(low[:, column], edge)
        self._low, self._high = np.vstack(lows), np.vstack(highs)


def undominated(losses: Array) -> Mask:
    """Which rows no other row beats. Of equal rows, only the first counts."""
    no_better = np.all(losses[:, None] >= losses[None], axis=2)
    return np.asarray(
        ~np.any(no_better & (~no_better.T | np.tri(len(losses), k=-1, dtype=bool)), 1)
    )


def _shortfall(limit: Array, mean: Array, deviation: Array) -> Array:
    """The expected amount by which a normal variable falls short of the limit."""
    z = np.maximum((limit - mean) / deviation, -30)
    return np.asarray(deviation * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)))
