"""Finds the run of the baseline that a trial is judged by, which is its control."""

from collections.abc import Sequence

from kubetrial.report import observation_of
from kubetrial.spec import Experiment
from kubetrial.store import TrialRecord, TrialRole


def control_of(
    experiment: Experiment, trial: TrialRecord, trials: Sequence[TrialRecord]
) -> TrialRecord | None:
    """The baseline's run that best shows how fast the machine was during the trial.

    That is the one beside it. In turns, it is the one that was run to check a broken bound, or else
    the last before it. There is none while the baseline beside it has yet to be measured.
    """
    baseline = experiment.baseline
    today = [t for t in trials if t.assignments == baseline and t.role != TrialRole.SOAK]
    measured = [other for other in today if other.counts and other.values]
    for other in measured:
        if other.number == trial.number or observation_of(trial).ran_beside(observation_of(other)):
            return other
    for other in measured:
        if trial.broken_metric and other.number == trial.number + 1:
            return other
    earlier = [other for other in today if other.number < trial.number]
    if earlier and not earlier[-1].decided and not trial.completion_time:
        return None
    return next((other for other in reversed(measured) if other.number < trial.number), None)


def most_together(trials: Sequence[TrialRecord]) -> int:
    """How many of the trials had room at the same time. Those that failed early count as such."""
    had_room = [observation_of(trial) for trial in trials if not trial.lacked_room]
    loaded = [run for run in had_room if run.span]
    groups = [1 + sum(one.ran_beside(o) for o in loaded if o is not one) for one in loaded]
    together = max(groups, default=0) + len(had_room) - len(loaded)
    return max(together, min(len(trials), 1))
