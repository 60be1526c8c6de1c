"""Metrics that need no model, because the settings alone decide them.

A cost is worked out from its prices. A query that a user wrote as a formula is slower to evaluate,
and several hundred candidates would take most of a suggestion's time. Most such formulas are sums
of products, so where such a sum reproduces one to rounding error, it is used in its place.
"""

from functools import lru_cache

import numpy as np

from kubetrial.files.templates import exact_value, is_exact
from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory
from kubetrial.search.model.cost import CostTerms
from kubetrial.spec import Metric

_AGREEMENT = 0.02
_CHECKED = 50
_SPARE_SAMPLES = 100


class FormulaMetric:
    """Computes a metric for many points at once."""

    def __init__(self, history: SearchHistory, metric: Metric) -> None:
        self._experiment, self._space, self._metric = history.experiment, history.space, metric
        self._terms = CostTerms(self._space)
        count = len(self._terms.expected_shares) + _SPARE_SAMPLES
        points = self._space.sample(count, np.random.default_rng(0))
        values = self._evaluate(points)
        self.typical = values[np.isfinite(values)]
        """Some of the values that it takes."""
        self._weights = None
        if metric.cost is None and len(self.typical) == count:
            self._weights = _weights(self._terms(points), values)

    def __call__(self, points: Array) -> Array:
        """NaN where the formula has no value, as when it divides by zero."""
        if self._weights is None:
            return self._evaluate(points)
        return np.asarray(self._terms(points) @ self._weights)

    def _evaluate(self, points: Array) -> Array:
        assignments = map(self._space.assignments, points)
        values = [exact_value(self._experiment, self._metric, each) for each in assignments]
        return np.array(values, dtype=float)


def trusted_formula(history: SearchHistory, metric: Metric) -> FormulaMetric | None:
    """The metric's formula, unless it is a placeholder such as `0` or the trials contradict it."""
    formula = _formula(history, history.experiment.spec.metrics.index(metric))
    if formula is None:
        return None
    trials = [trial for trial in history.observations if np.isfinite(trial.value(metric))]
    told = [trial.value(metric) for trial in trials[-_CHECKED:]]
    computed = formula(history.points(trials[-_CHECKED:]))
    rounding = 1e-9 * np.abs(formula.typical).max()
    return formula if np.allclose(computed, told, rtol=_AGREEMENT, atol=rounding) else None


@lru_cache(maxsize=16)
def _formula(history: SearchHistory, position: int) -> FormulaMetric | None:
    metric = history.experiment.spec.metrics[position]
    if not is_exact(history.experiment, metric):
        return None
    formula = FormulaMetric(history, metric)
    return formula if len(set(formula.typical)) > 1 else None


def _weights(terms: Array, values: Array) -> Array | None:
    sizes = np.maximum(terms.max(axis=0), 1e-300)
    weights = np.linalg.lstsq(terms / sizes, values)[0] / sizes
    exact = np.allclose(terms @ weights, values, rtol=0, atol=1e-10 * np.abs(values).max())
    return np.asarray(weights) if exact else None
