"""Keeps the trials of a batch in step, so that their loads run at the same time.

With `search.sideBySide`, trials start in batches, of which the first is the baseline: the control.
They may run in different processes, so they learn of each other only from the store.
"""

from collections.abc import Callable

from kubetrial.store import TrialPhase, TrialRecord, TrialRole
from kubetrial.trials.attempt import Attempt
from kubetrial.trials.events import TrialWaiting
from kubetrial.waiting import backoff

_LONGEST_WAIT = 60.0
"""Seconds. A trial that is later than that may be waiting for the room that the others hold."""
_STARTING = (TrialPhase.CREATED, TrialPhase.SETTING_UP, TrialPhase.PATCHING, TrialPhase.WAITING)
_MEASURING = (TrialPhase.RUNNING, TrialPhase.CAPTURING)


def await_the_others(attempt: Attempt) -> None:
    """Wait until the batch's other trials are ready too, so that the loads run at the same time."""
    _wait_while(attempt, lambda other: other.phase in _STARTING, "the trials beside it to be ready")


def await_their_loads(attempt: Attempt) -> None:
    """Wait until the other loads have ended, as measuring and teardown would slow them down.

    The baseline must also have its values, which set this trial's bounds.
    """
    baseline = attempt.experiment.baseline

    def is_awaited(other: TrialRecord) -> bool:
        is_control = other.assignments == baseline != attempt.trial.assignments
        return other.phase in (_MEASURING if is_control else (TrialPhase.RUNNING,))

    _wait_while(attempt, is_awaited, "the trials beside it to be measured")


def _wait_while(attempt: Attempt, is_awaited: Callable[[TrialRecord], bool], what: str) -> None:
    """The wait never fails. A trial that gives up on the others is compared as if in turns."""
    trial, experiment = attempt.trial, attempt.experiment
    if not experiment.spec.search.side_by_side or trial.requested or trial.role == TrialRole.SOAK:
        return
    announced = False
    for _ in backoff(attempt.token, _LONGEST_WAIT, first=0.1, longest=0.3):
        others = [t for t in attempt.run.trials.unfinished() if t.number != trial.number]
        if not any(is_awaited(other) for other in others if other.role != TrialRole.SOAK):
            return
        if not announced:
            attempt.run.events.emit(TrialWaiting(trial.number, what))
        announced = True
