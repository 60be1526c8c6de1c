"""Every metric's model and the model of failure, asked as one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.history import History
from kubetrial.search.model.fitting import fit_surrogate
from kubetrial.search.model.measurements import Measurements
from kubetrial.search.model.walls import Walls
from kubetrial.search.observations import is_needed

SURE = 0.95
"""The chance of keeping within bounds from which a configuration is fit to recommend."""
_NEVER = -1e30


@dataclass(frozen=True)
class Forecast:
    """A row for each point."""

    losses: Array
    """A column for each objective, on a scale where lower is better and 0.01 is a small change."""
    deviations: Array
    log_within: Array
    """The logarithm of the chance that the true values keep within every bound."""
    log_survival: Array
    """The logarithm of the chance that a trial produces values."""


class Belief:
    def __init__(self, history: History, rng: np.random.Generator) -> None:
        self._space = history.space
        needed = filter(is_needed, history.experiment.spec.metrics)
        self._surrogates = [
            (metric, surrogate)
            for metric in needed
            if (surrogate := fit_surrogate(history, metric, rng))
        ]
        trials = [*history.earlier, *history.observations]
        features = self._space.features(history.points(trials))
        failed = np.array([trial.values is None for trial in trials], dtype=bool)
        self._walls = Walls(self._space, features[~failed], features[failed], rng)

    @cached_property
    def exact(self) -> frozenset[str]:
        """The names of the metrics that are computed, not estimated."""
        return frozenset(metric.name for metric, surrogate in self._surrogates if surrogate.exact)

    def forecast(self, points: Array) -> Forecast:
        inputs = Measurements.planned(self._space, points).inputs
        losses, deviations, log_within = [], [], np.zeros(len(points))
        for metric, surrogate in self._surrogates:
            means, variance = surrogate.predict(points, inputs)
            log_within += np.where(np.isnan(means[0]), _NEVER, 0)
            means = np.nan_to_num(means)
            log_within += surrogate.log_within(metric, means, variance)
            if metric.optimize:
                losses.append(means.mean(axis=0))
                deviations.append(np.sqrt(variance + means.var(axis=0)))
        shape = (len(losses), len(points))
        log_survival = np.log(np.maximum(self._walls.survival(inputs[:, :-1]), 1e-300))
        return Forecast(
            np.reshape(losses, shape).T, np.reshape(deviations, shape).T, log_within, log_survival
        )
