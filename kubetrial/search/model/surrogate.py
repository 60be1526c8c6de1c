"""Combines the models of every metric, of failures and of usage into one prediction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kubetrial.search.axis import Array, Mask
from kubetrial.search.history import SearchHistory
from kubetrial.search.model.failures import FailureModel
from kubetrial.search.model.fitting import fit_metric
from kubetrial.search.model.training_data import TrainingData
from kubetrial.search.model.usage import fit_usage
from kubetrial.search.observations import is_needed
from kubetrial.spec import Metric

PROOF_MARGIN, PROVABLE = 1.2, 0.7
"""A configuration is worth confirming if it has this chance of being so many deviations of the
noise inside every bound. Any closer, and a few runs could not prove that it holds."""
_PAIRED_NOISE = 1.4
"""How much noisier a comparison with the baseline is than one with a fixed bound."""
_IMPOSSIBLE = -1e30


@dataclass(frozen=True)
class Prediction:
    """Holds what the models expect of some points, with a row for each."""

    losses: Array
    """A column for each objective, on a scale where lower is better and 0.01 is a small change."""
    deviations: Array
    log_within: Array
    """The logarithm of the chance that the true values keep within every bound."""
    log_survival: Array
    """The logarithm of the chance that a trial produces values, and has room for its use."""


class Surrogate:
    """Predicts the outcome of a trial at any point, from the trials so far."""

    def __init__(self, history: SearchHistory, rng: np.random.Generator) -> None:
        self._space = history.space
        self._relative = {m.name for m in history.definition.spec.metrics if m.has_relative_bound}
        self.usage = fit_usage(history)
        needed = list(filter(is_needed, history.experiment.spec.metrics))
        counts = [metric for metric in needed if self.usage and _counts_faults(history, metric)]
        self._models = [
            (metric, model)
            for metric in needed
            if metric not in counts and (model := fit_metric(history, metric, self.usage, rng))
        ]
        self._failures = FailureModel(history, counts, rng)

    @cached_property
    def exact(self) -> frozenset[str]:
        """The names of the metrics that are computed, not estimated."""
        return frozenset(metric.name for metric, model in self._models if model.exact)

    def keeps_computed_bounds(self, points: Array) -> Mask:
        """Which points keep the bounds of the metrics that are known before a trial."""
        inputs = TrainingData.planned(self._space, points).inputs
        keeps = np.ones(len(points), bool)
        for metric, model in self._models:
            if model.exact:
                keeps &= np.exp(model.log_within(metric, *model.predict(points, inputs), 0)) > 0.5
        return keeps

    def with_room(self, points: Array) -> Array:
        """The points, with each resource raised to the least that its use allows."""
        for usage in self.usage:
            points = usage.with_room(points)
        return points

    def predict(self, points: Array, margin: float = 0.0) -> Prediction:
        """`margin` tightens every bound by that many deviations of its metric's noise."""
        inputs = TrainingData.planned(self._space, points).inputs
        losses, deviations, log_within = [], [], np.zeros(len(points))
        for metric, model in self._models:
            means, variance = model.predict(points, inputs)
            log_within += np.where(np.isnan(means[0]), _IMPOSSIBLE, 0)
            means = np.nan_to_num(means)
            room = margin * (_PAIRED_NOISE if metric.name in self._relative else 1)
            log_within += model.log_within(metric, means, variance, room)
            if metric.optimize:
                losses.append(means.mean(axis=0))
                deviations.append(np.sqrt(variance + means.var(axis=0)))
        log_survival = np.log(np.maximum(self._failures.survival(inputs[:, :-1]), 1e-300))
        for usage in self.usage:
            log_survival += usage.log_chance_of_room(points)
        shape = (len(losses), len(points))
        return Prediction(
            np.reshape(losses, shape).T, np.reshape(deviations, shape).T, log_within, log_survival
        )


def _counts_faults(history: SearchHistory, metric: Metric) -> bool:
    """Whether it is 0 in a healthy trial, as errors are, so that a breach is a kind of failure."""
    values = [trial.value(metric) for trial in history.observations]
    return not metric.optimize and metric.min is None and 0 in values
