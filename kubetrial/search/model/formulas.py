"""Metrics that need no model, because their query is a formula of the assignments."""

import math
from collections.abc import Sequence

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.history import History
from kubetrial.search.observations import Observation
from kubetrial.spec import Metric
from kubetrial.templates import exact_value, is_exact

_AGREEMENT = 0.02
_CHECKED = 50


class Formula:
    def __init__(self, history: History, metric: Metric) -> None:
        self._experiment, self._space, self._metric = history.experiment, history.space, metric
        self.typical = np.empty(0)
        """Some of the values that it takes."""

    @classmethod
    def trusted(cls, history: History, metric: Metric) -> "Formula | None":
        """The metric's formula, unless it is a placeholder such as `0` or the trials belie it."""
        if not is_exact(history.experiment, metric):
            return None
        formula = cls(history, metric)
        if not formula._agrees(history.observations[-_CHECKED:]):
            return None
        values = formula(history.space.sample(24, np.random.default_rng(0)))
        formula.typical = values[np.isfinite(values)]
        return formula if len(set(formula.typical)) > 1 else None

    def __call__(self, points: Array) -> Array:
        """NaN where the formula has no value, as when it divides by zero."""
        assignments = map(self._space.assignments, points)
        values = [exact_value(self._experiment, self._metric, each) for each in assignments]
        return np.array(values, dtype=float)

    def _agrees(self, observations: Sequence[Observation]) -> bool:
        for observation in observations:
            if math.isfinite(told := observation.value(self._metric)):
                value = exact_value(self._experiment, self._metric, dict(observation.assignments))
                if value is None or not math.isclose(value, told, rel_tol=_AGREEMENT):
                    return False
        return True
