"""Finds the points that score best within a trust region: boxes around the best points so far.

Models of a few trials are only right near them. The score is maximised by a short evolution, not
by gradients, because it is then judged at points that can really be run: whole numbers and
categories that satisfy the constraints.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from kubetrial.search.axis import Array, Axis
from kubetrial.search.space import SearchSpace

_POPULATION, _PARENTS = 128, 8
_NEW_CATEGORY = 0.15
_WIDE_FACTOR = 4
"""How many times further than a resource a setting may move in a wide region."""


class TrustRegion:
    """Searches boxes around some centres for the points that score best.

    `radius` is a share of each parameter's range, so 1 is the whole space.

    `wide` reaches what small steps do not: settings whose effect shows above the noise only when
    they change a lot, and other numbers of pods.
    """

    def __init__(self, space: SearchSpace, centres: Array, radius: float, *, wide: bool) -> None:
        self._space = space
        self._radius = radius
        radii = np.full(len(space.axes), _WIDE_FACTOR * radius if wide else radius)
        radii[space.resources.all] = radius
        self._radii = np.maximum(radii, [_widest_step(axis) for axis in space.axes])
        others = _with_other_replicas(space, centres) if wide else centres[:0]
        self._centres = space.to_unit(np.vstack([centres, others]))
        self._given = self._centres[: len(centres)]
        self._categorical = np.array([axis.categorical for axis in space.axes])

    def best(self, score: Callable[[Array], Array], rounds: int, rng: np.random.Generator) -> Array:
        """Every point looked at, best first."""
        points, scores = np.empty((0, len(self._radii))), np.empty(0)
        unit = self._first_generation(rng)
        for generation in range(rounds):
            new = np.unique(self._space.from_unit(unit, rng), axis=0)
            if len(new):
                points, scores = np.vstack([points, new]), np.append(scores, score(new))
            if len(points):
                parents = self._space.to_unit(points[np.argsort(-scores)[:_PARENTS]])
                unit = self._offspring(parents, min(self._radius, 0.2) * 0.7**generation, rng)
        return points[np.argsort(-scores)]

    def _first_generation(self, rng: np.random.Generator) -> Array:
        parents = np.vstack([rng.choice(c, _POPULATION) for c in (self._centres, self._given)])
        moved = rng.random(parents.shape) < rng.uniform(0.2, 1, (len(parents), 1))
        reach = np.minimum(self._radii, 0.5) * rng.choice([1, 1, 1, 0.3, 0.05], (len(parents), 1))
        unit = self._moved(parents, moved * reach * rng.uniform(-1, 1, parents.shape), rng)
        if self._radius >= 1:
            unit[:_POPULATION] = rng.random((_POPULATION, unit.shape[1]))
        return unit

    def _offspring(self, parents: Array, reach: float, rng: np.random.Generator) -> Array:
        parents = rng.choice(parents, _POPULATION)
        moved = rng.random(parents.shape) < max(0.4, 1.5 / parents.shape[1])
        steps = reach * 10 ** rng.uniform(-0.8, 0, (len(parents), 1)) * self._radii / self._radius
        return self._moved(parents, moved * steps * rng.normal(size=parents.shape), rng)

    def _moved(self, parents: Array, steps: Array, rng: np.random.Generator) -> Array:
        """Step, but stay in the box of the nearest centre. Categories change at random."""
        offsets = np.abs(parents[:, None] - self._centres[None]) / self._radii
        centres = self._centres[np.argmin(np.max(offsets * ~self._categorical, axis=2), axis=1)]
        numbers = np.clip(parents + steps, centres - self._radii, centres + self._radii)
        changed = rng.random(parents.shape) < _NEW_CATEGORY
        categories = np.where(changed, rng.random(parents.shape), parents)
        return np.where(self._categorical, categories, numbers)


def _with_other_replicas(space: SearchSpace, points: Array) -> Array:
    """The same CPU in all, in one pod fewer or one more. Memory only grows, to be safe.

    Such a point may be the better one, although all on the way to it are too costly or too slow.
    """
    resources, moved = space.resources, [points[:0]]
    for owner, change in product(sorted(set(resources.replicas_of.values())), (-1, 1)):
        replicas, new = space.axes[owner], points.copy()
        new[:, owner] = replicas.at_level(replicas.nearest_level(points[:, owner]) + change)
        before, after = (np.maximum(replicas.amounts(each[:, owner]), 1) for each in (points, new))
        for index in (index for index, of in resources.replicas_of.items() if of == owner):
            axis = space.axes[index]
            factor = np.maximum(before / after, 0 if index in resources.cpu else 1)
            new[:, index] = axis.nearest(axis.amounts(points[:, index]) * factor)
        moved.append(new[before != after])
    return np.vstack(moved)


def _widest_step(axis: Axis) -> float:
    """No box is so small that a parameter with few levels cannot move."""
    first, second = axis.to_unit(np.array([axis.low, axis.low + axis.step]))
    return float(1.01 * (second - first))
