"""One metric's results, today's and an earlier experiment's, as arrays with a row a trial."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kubetrial.search.axis import Array, Mask
from kubetrial.search.history import SearchHistory
from kubetrial.search.model.scales import Scale
from kubetrial.search.space import SearchSpace
from kubetrial.spec import Metric

_DRIFT = 0.25
"""How far an earlier experiment lies from today's, in ranges of a parameter."""
_COLUMNS = ("points", "inputs", "values", "errors")


@dataclass(frozen=True)
class TrainingData:
    """Holds the rows that one metric's model is fitted to."""

    points: Array
    inputs: Array
    """The points' features, and a column that is nonzero for earlier results."""
    values: Array
    """NaN for a trial that failed or has not ended."""
    errors: Array
    owners: NDArray[np.intp]
    """For each column of inputs, the parameter that it belongs to."""

    @classmethod
    def planned(cls, space: SearchSpace, points: Array) -> "TrainingData":
        """Today's points, with no values yet."""
        zeros = np.zeros(len(points))
        inputs = np.column_stack([space.features(points), zeros])
        return cls(points, inputs, zeros + np.nan, zeros, np.append(space.owners, len(space.axes)))

    @classmethod
    def of(cls, history: SearchHistory, metric: Metric) -> "TrainingData":
        trials = [*history.earlier, *history.observations]
        rows = cls.planned(history.space, history.points(trials))
        rows.inputs[: len(history.earlier), -1] = _DRIFT
        rows.values[:] = [trial.value(metric) for trial in trials]
        rows.errors[:] = [trial.errors.get(metric.name, 0.0) for trial in trials]
        # A failure for want of one resource is the failure model's to explain, not a metric's.
        unexplained = [trial.values is None and not history.shortages(trial) for trial in trials]
        return rows[rows.measured | np.array(unexplained, bool)]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: NDArray[Any]) -> "TrainingData":
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    def __add__(self, other: "TrainingData") -> "TrainingData":
        joined = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in _COLUMNS}
        return replace(self, **joined)

    @property
    def measured(self) -> Mask:
        return np.isfinite(self.values)

    @property
    def earlier(self) -> Array:
        """1 for an earlier experiment's result, and 0 for today's."""
        return self.inputs[:, -1] / _DRIFT

    def on(self, scale: Scale) -> "TrainingData":
        return replace(
            self, values=scale(self.values), errors=self.errors * scale.slope(self.values)
        )

    def less(self, predicted: Array) -> "TrainingData":
        return replace(self, values=self.values - predicted)

    def thinned(self, most: int) -> "TrainingData":
        """Up to `most` rows, evenly spread, to bound the time of a costly fit."""
        return self[np.linspace(0, len(self) - 1, min(most, len(self))).round().astype(int)]
