"""Predicts where trials fail.

A container runs well until it is one byte short of memory, and with any less it fails too. So
failure is modelled as a boundary. Each failure is explained by random planes that part it from
every success, and those that also explain other failures count for more. A failure that no plane
explains, such as a flaky one, rules out only its own surroundings. If usage says which resource
was short, the planes lie across that resource.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory
from kubetrial.search.observations import Observation
from kubetrial.search.space import SearchSpace
from kubetrial.spec import Metric

_DIRECTIONS, _TRIED, _KEPT = 1500, 200, 24
_MOST_EXPLAINED = 40
_SURROUNDINGS = 0.1
_MEMORY_ODDS = 4.0
_ODDS_PER_FAILURE = 4.0


class FailureModel:
    """Gives the chance that a trial at a point produces values."""

    def __init__(
        self, history: SearchHistory, bounded: Sequence[Metric], rng: np.random.Generator
    ) -> None:
        """A trial that breaks the bound of one of the `bounded` metrics counts as failed too."""

        def has_failed(trial: Observation) -> bool:
            values = trial.values
            return values is None or any(
                not m.within_bounds(values[m.name]) for m in bounded if m.name in values
            )

        space, trials = history.space, [*history.earlier, *history.observations]
        failures = list(filter(has_failed, trials))
        worked = space.features(history.points(t for t in trials if not has_failed(t)))
        self._failed = space.features(history.points(failures))
        self._planes: list[tuple[Array, Array]] = []
        if not (len(worked) and failures):
            return
        anywhere = _directions(space, rng)
        for row in range(len(failures))[-_MOST_EXPLAINED:]:
            short = history.shortages(failures[row])
            directions = _directions_to_less(space, short, rng) if short else anywhere
            edges = np.max(worked @ directions.T, axis=0)
            gaps = self._failed @ directions.T - edges
            if (gap := np.maximum(gaps[row], 0)).any():
                chosen, offsets = _explanations(gap, gaps, rng)
                self._planes.append((directions[chosen], edges[chosen] + offsets))

    def survival(self, features: Array) -> Array:
        nearness = np.exp(-cdist(features, self._failed, "sqeuclidean") / _SURROUNDINGS**2)
        beyond = np.zeros(len(features))
        for directions, positions in self._planes:
            beyond = np.maximum(beyond, np.mean(features @ directions.T > positions, axis=1))
        return np.asarray(np.prod(1 - 0.99 * nearness, axis=1) * (1 - 0.99 * beyond))


def _directions_to_less(space: SearchSpace, short: list[int], rng: np.random.Generator) -> Array:
    """Towards less of a resource that ran short. Settings and replicas may tilt them."""
    owners, resources = space.owners, space.resources
    tilts = ~np.isin(owners, resources.cpu + resources.memory) & (
        rng.random((_TRIED, len(owners))) < 0.3
    )
    directions = rng.normal(0, 0.4, tilts.shape) * tilts
    directions[owners == rng.choice(short, (_TRIED, 1))] = -1
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))


def _directions(space: SearchSpace, rng: np.random.Generator) -> Array:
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
    """Directions for one failure's planes, and how far beyond the last success they stand."""
    chosen = rng.choice(len(gap), _TRIED, p=gap / gap.sum())
    offsets = rng.random(_TRIED) * gap[chosen]
    explained = np.sum(gaps[:, chosen] >= offsets, axis=0)
    odds = _ODDS_PER_FAILURE ** np.maximum(explained - explained.max(), -20)
    kept = rng.choice(_TRIED, _KEPT, p=odds / odds.sum())
    return chosen[kept], offsets[kept]
