"""Running counts of an experiment's trials, from which its progress is shown."""

from collections import deque

from kubetrial import search
from kubetrial.report import observation_of
from kubetrial.report.timing import seconds_a_trial
from kubetrial.spec import Experiment
from kubetrial.store import TrialPhase, TrialRecord, TrialRole

_RECENT = 20


class TrialTotals:
    """Counts an experiment's trials by outcome, and is updated as each one finishes."""

    def __init__(self, experiment: Experiment) -> None:
        self._is_side_by_side = experiment.spec.search.side_by_side
        self._experiment = _judged_already(experiment) if self._is_side_by_side else experiment
        self.live = 0
        """The trials that have not been lost to the infrastructure."""
        self.spent = 0
        """Those of them that the budget pays for."""
        self.done = 0
        self.last_searched = 0
        """The number of the last trial of the search, or of a control for it."""
        self._recent: deque[TrialRecord] = deque(maxlen=_RECENT)
        self._baseline: list[TrialRecord] = []
        self._front: list[TrialRecord] = []

    def add(self, trial: TrialRecord) -> None:
        self._count(trial, 1)
        if trial.in_search or trial.role == TrialRole.CONTROL:
            self.last_searched = trial.number

    def decide(self, trial: TrialRecord) -> None:
        """Once for each trial that was added, when it has its verdict."""
        if not trial.counts:
            return self._count(trial, -1)
        self.done += 1
        if trial.role != TrialRole.SOAK:  # whose length says nothing of the others'
            self._recent.append(trial)
        if self._is_side_by_side and trial.phase == TrialPhase.FAILED:
            return None
        if trial.values and trial.in_search and self._experiment.admits(trial.assignments):
            self._compare(trial)
        return None

    @property
    def best(self) -> TrialRecord | None:
        """Only the front can hold it, and only the baseline bears on which of those it is."""
        trials = sorted((*self._baseline, *self._front), key=lambda trial: trial.number)
        index = search.best_observed(self._experiment, list(map(observation_of, trials)))
        return None if index is None else trials[index]

    @property
    def seconds_a_trial(self) -> float | None:
        return seconds_a_trial(self._recent)

    def _count(self, trial: TrialRecord, change: int) -> None:
        self.live += change
        if trial.in_search and not trial.requested:
            self.spent += change

    def _compare(self, trial: TrialRecord) -> None:
        if not self._baseline and trial.assignments == self._experiment.baseline:
            self._baseline.append(trial)
        trials = [*self._baseline, *self._front, trial]  # relative bounds need the baseline
        front = search.pareto_front(self._experiment, list(map(observation_of, trials)))
        distinct: dict[tuple[float, ...], TrialRecord] = {}
        for each in (trials[index] for index in front):
            distinct.setdefault(
                tuple(each.measured[m.name] for m in self._experiment.objectives), each
            )
        self._front = list(distinct.values())


def _judged_already(experiment: Experiment) -> Experiment:
    """With no relative bounds, as a trial that broke one beside its own control has failed."""
    unbounded = {"max_increase": None, "max_decrease": None}
    metrics = tuple(metric.model_copy(update=unbounded) for metric in experiment.spec.metrics)
    return experiment.with_spec(metrics=metrics)
