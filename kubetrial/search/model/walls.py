"""Where trials fail.

A container runs well until it is one byte short of memory, so failure is a wall, not a slope: all
that lies beyond it fails too. Each failure is explained by random planes that part it from every
success, and those that also explain other failures count for more. A failure that no plane
explains, such as a flaky one, rules out only its own surroundings.
"""

import numpy as np
from scipy.spatial.distance import cdist

from kubetrial.search.axis import Array
from kubetrial.search.space import Space

_DIRECTIONS, _TRIED, _KEPT = 1500, 200, 24
_MOST_EXPLAINED = 40
_SURROUNDINGS = 0.1
_MEMORY_ODDS = 4.0
_ODDS_PER_FAILURE = 4.0


class Walls:
    """Takes features of points."""

    def __init__(self, space: Space, sound: Array, failed: Array, rng: np.random.Generator) -> None:
        self._failed = failed
        self._walls: list[tuple[Array, Array]] = []
        if len(sound) and len(failed):
            directions = _directions(space, rng)
            edges = np.max(sound @ directions.T, axis=0)
            gaps = failed @ directions.T - edges
            for gap in np.maximum(gaps[-_MOST_EXPLAINED:], 0):
                if gap.any():
                    chosen, offsets = _explanations(gap, gaps, rng)
                    self._walls.append((directions[chosen], edges[chosen] + offsets))

    def survival(self, features: Array) -> Array:
        """The chance that a trial produces values."""
        nearness = np.exp(-cdist(features, self._failed, "sqeuclidean") / _SURROUNDINGS**2)
        beyond = np.zeros(len(features))
        for directions, positions in self._walls:
            beyond = np.maximum(beyond, np.mean(features @ directions.T > positions, axis=1))
        return np.asarray(np.prod(1 - 0.99 * nearness, axis=1) * (1 - 0.99 * beyond))


def _directions(space: Space, rng: np.random.Generator) -> Array:
    """Ways in which failure may lie: each along few parameters, and most often to less memory."""
    width = len(space.owners)
    resource = np.isin(space.owners, space.resources.all)
    involved = rng.random((_DIRECTIONS, width)) < min(0.5, 2 / width)
    directions = rng.normal(0, 0.6, involved.shape) * involved
    directions = np.where(resource, -np.abs(directions), directions)
    odds = np.where(np.isin(space.owners, space.resources.memory), _MEMORY_ODDS, 1)
    lead = rng.choice(width, _DIRECTIONS, p=odds / odds.sum())
    downward = rng.random(_DIRECTIONS) < np.where(resource[lead], 0.95, 0.5)
    directions[np.arange(_DIRECTIONS), lead] = np.where(downward, -1, 1)
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))


def _explanations(gap: Array, gaps: Array, rng: np.random.Generator) -> tuple[np.ndarray, Array]:
    """Directions for one failure's wall, and how far beyond the last success it stands."""
    chosen = rng.choice(len(gap), _TRIED, p=gap / gap.sum())
    offsets = rng.random(_TRIED) * gap[chosen]
    explained = np.sum(gaps[:, chosen] >= offsets, axis=0)
    odds = _ODDS_PER_FAILURE ** np.maximum(explained - explained.max(), -20)
    kept = rng.choice(_TRIED, _KEPT, p=odds / odds.sum())
    return chosen[kept], offsets[kept]
