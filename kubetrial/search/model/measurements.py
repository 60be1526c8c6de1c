"""One metric's results, today's and an earlier experiment's, as arrays."""

from dataclasses import dataclass

import numpy as np

from kubetrial.search.axis import Array, Mask
from kubetrial.search.history import History
from kubetrial.spec import Metric

_DRIFT = 0.25
"""How far an earlier experiment lies from today's, in ranges of a parameter."""


@dataclass(frozen=True)
class Measurements:
    points: Array
    inputs: Array
    """The points' features, and a column that is nonzero for earlier results."""
    values: Array
    """NaN for a failed trial."""
    errors: Array

    @classmethod
    def of(cls, history: History, metric: Metric) -> "Measurements":
        trials = [*history.earlier, *history.observations]
        points = history.points(trials)
        drift = _DRIFT * (np.arange(len(trials)) < len(history.earlier))
        everything = cls(
            points,
            np.column_stack([history.space.features(points), drift]),
            np.array([trial.value(metric) for trial in trials]),
            np.array([trial.errors.get(metric.name, 0.0) for trial in trials]),
        )
        failed = np.array([trial.values is None for trial in trials], dtype=bool)
        return everything[failed | everything.measured]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> "Measurements":
        return Measurements(
            self.points[rows], self.inputs[rows], self.values[rows], self.errors[rows]
        )

    @property
    def measured(self) -> Mask:
        return np.isfinite(self.values)

    @property
    def earlier(self) -> Array:
        return self.inputs[:, -1] / _DRIFT

    def thinned(self, most: int) -> np.ndarray:
        """Up to `most` rows, evenly spread, to keep a costly fit's time bounded."""
        return np.linspace(0, len(self) - 1, min(most, len(self))).round().astype(int)


def as_inputs(features: Array) -> Array:
    """Features of today's points, in the form of `Measurements.inputs`."""
    return np.column_stack([features, np.zeros(len(features))])
