"""What running an experiment returns."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kubetrial.report.observations import observation_of
from kubetrial.report.tables import columns_of, row_of
from kubetrial.search import Recommendation, best_observed, pareto_front
from kubetrial.store import ExperimentRecord, TrialRecord

if TYPE_CHECKING:
    import pandas as pd


class Result:
    """An experiment's trials, and what follows from them."""

    def __init__(self, record: ExperimentRecord, trials: Sequence[TrialRecord]) -> None:
        self._experiment, self._trials = record.definition, list(trials)
        self.name = record.name
        self.phase = str(record.phase)
        """`Completed`, `Paused`, or `Failed` if the search gave up for want of values."""
        self.message = record.message
        self.recommendation = (
            Recommendation.model_validate(record.recommendation) if record.recommendation else None
        )
        """The settings to use, with their means and intervals beside the baseline's."""

    @cached_property
    def trials(self) -> "pd.DataFrame":
        """A row for each trial, with a column for each parameter and each metric."""
        import pandas as pd  # slow to load, and the command line does without

        rows = [row_of(self._experiment, trial) for trial in self._trials]
        frame = pd.DataFrame(rows, columns=columns_of(self._experiment))
        metrics = frame.columns[-2 - len(self._experiment.spec.metrics) : -2]
        return frame.astype(dict.fromkeys(metrics, float))

    @property
    def best(self) -> "pd.Series[Any] | None":
        """The row of the first trial with the recommended settings, or None if none qualifies."""
        observations = [observation_of(trial) for trial in self._trials]
        index = best_observed(self._experiment, observations)
        if chosen := self.recommendation:
            same = (
                i
                for i, o in enumerate(observations)
                if o.values and o.assignments == chosen.assignments
            )
            index = next(same, index)
        return None if index is None else self.trials.iloc[index]

    @property
    def pareto(self) -> "pd.DataFrame":
        """The rows of the search's trials within bounds that no other beats on every objective."""
        searched = [i for i, trial in enumerate(self._trials) if trial.in_search]
        front = pareto_front(self._experiment, [observation_of(self._trials[i]) for i in searched])
        return self.trials.iloc[[searched[index] for index in front]]

    def __repr__(self) -> str:
        return f"<Result of {self.name}: {self.phase}, {len(self._trials)} trials>"
