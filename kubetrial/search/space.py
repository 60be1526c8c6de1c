"""An experiment's parameters and constraints, as arrays that the samplers can work on.

A point is a row of coordinates, one for each parameter that is not a constant. The points that
this module samples satisfy the constraints, so no sampler has to think about them.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from kubetrial.search.axis import Array, Axis
from kubetrial.search.constraints import IntegerConstraints
from kubetrial.search.resources import ResourceAxes
from kubetrial.spec import Assignments, Experiment, Value


class SearchSpace:
    """Converts between assignments and points, and makes points that satisfy the constraints."""

    def __init__(self, experiment: Experiment) -> None:
        self._parameters = experiment.spec.parameters
        self._constraints = experiment.spec.constraints
        self.axes = [Axis(parameter) for parameter in self._parameters if not parameter.constant]
        self.resources = ResourceAxes.among(self.axes, {})
        self._integer_constraints = self._in_levels()

    def point(self, assignments: Mapping[str, Value]) -> Array:
        return np.array([axis.coordinate(assignments[axis.parameter.name]) for axis in self.axes])

    def assignments(self, point: Array) -> Assignments:
        pairs = zip(self.axes, point.tolist(), strict=True)
        chosen = {axis.parameter.name: axis.value(coordinate) for axis, coordinate in pairs}
        return {p.name: chosen.get(p.name, p.lowest) for p in self._parameters}

    def allows(self, point: Array) -> bool:
        """The last word on the constraints, without the tolerance of `IntegerConstraints`."""
        assignments = self.assignments(point)
        return all(constraint.holds(assignments) for constraint in self._constraints)

    def allowed(self, points: Array) -> Array:
        """Those of the points that satisfy the constraints."""
        return points[self._integer_constraints.contains(self._by_axis(Axis.nearest_level, points))]

    def to_unit(self, points: Array) -> Array:
        """Positions in the unit cube, on each parameter's own scale."""
        return self._by_axis(Axis.to_unit, points)

    def nearest(self, unit: Array) -> Array:
        """The points at positions in the unit cube, which may break the constraints."""
        return self._by_axis(Axis.from_unit, unit)

    def from_unit(self, unit: Array, rng: np.random.Generator) -> Array:
        """Allowed points near to positions in the unit cube. A position may yield none."""
        points = self.nearest(unit)
        if not self._constraints:
            return points
        levels = self._by_axis(Axis.nearest_level, points)
        broken = ~self._integer_constraints.contains(levels)
        levels[broken] = self._integer_constraints.repair(levels[broken], rng, scatter=False)
        return self._by_axis(Axis.at_level, levels[self._integer_constraints.contains(levels)])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Up to `count` random points: first those that needed no repair, which are unbiased."""
        points = self._by_axis(Axis.from_unit, rng.random((count, len(self.axes))))
        if not self._constraints:
            return points
        levels = self._by_axis(Axis.nearest_level, points)
        valid = self._integer_constraints.contains(levels)
        repaired = self._integer_constraints.repair(levels[~valid], rng, scatter=True)
        repaired = repaired[self._integer_constraints.contains(repaired)]
        return np.vstack([points[valid], self._by_axis(Axis.at_level, repaired)])

    def every_point(self) -> Iterator[Array]:
        for block in self._integer_constraints.blocks():
            if len(block):
                yield from self._by_axis(Axis.at_level, block)

    def features(self, points: Array) -> Array:
        """The points as a model sees them, with a column for each category."""
        return np.hstack(
            [a.features(column) for a, column in zip(self.axes, points.T, strict=True)]
        )

    def logs(self, points: Array) -> Array:
        """The same columns, with each amount as its logarithm."""
        return np.hstack([a.logs(column) for a, column in zip(self.axes, points.T, strict=True)])

    @property
    def owners(self) -> NDArray[np.intp]:
        """For each column of features, the index of its axis."""
        widths = [1 if axis.ordered else axis.levels for axis in self.axes]
        return np.repeat(np.arange(len(self.axes)), widths)

    def _by_axis(self, convert: Callable[[Axis, Array], Array], rows: Array) -> Array:
        result = np.empty(rows.shape)
        for column, axis in enumerate(self.axes):
            result[:, column] = convert(axis, rows[:, column])
        return result

    def _in_levels(self) -> IntegerConstraints:
        """Restate the constraints in steps above each parameter's lowest value."""
        lowest = {parameter.name: parameter.lowest for parameter in self._parameters}
        weights = np.zeros((len(self._constraints), len(self.axes)))
        limits = np.zeros(len(self._constraints))
        for row, constraint in enumerate(self._constraints):
            terms, limit = constraint.inequality
            weights[row] = [terms.get(axis.parameter.name, 0) * axis.step for axis in self.axes]
            limits[row] = limit - sum(w * float(lowest[name]) for name, w in terms.items())
        return IntegerConstraints(
            np.array([axis.levels - 1.0 for axis in self.axes]), weights, limits
        )
