"""The trial subflow: setup → patch → run → collect, and then teardown, even after a failure."""

from contextlib import suppress
from typing import Any

from prefect import flow
from prefect.client.schemas import State
from prefect.states import Cancelled, Completed, Failed

from kubetrial.blocks import read_secret
from kubetrial.errors import KubetrialError
from kubetrial.flows.public import as_state
from kubetrial.report import describe, summarize
from kubetrial.store import TrialPhase, TrialRecord, TrialRole
from kubetrial.tasks.reporting import log_warnings
from kubetrial.tasks.trial import collect, patch, run, setup, teardown
from kubetrial.trials.attempt import Attempt
from kubetrial.trials.events import Events
from kubetrial.trials.scheduling.forwarded import forwarded_attempt


def trial_steps(attempt: Attempt) -> State[Any]:
    """Make one attempt at a trial. A step that fails has stored why, so its error ends here."""
    place = rollout = window = values = None
    with suppress(KubetrialError):
        if not attempt.trial.decided:  # or a run that died has left only the teardown to do
            place = setup(attempt)
            rollout = patch(attempt, place)
            window = run(attempt, rollout)
            values = collect(attempt, place, window)
    with suppress(KubetrialError):
        teardown.after(values or window or rollout or place, attempt)
    if attempt.run.was_stopped and not attempt.trial.decided:
        return Cancelled(message=summarize(attempt.trial.but(phase=TrialPhase.INTERRUPTED)))
    ending = Completed if attempt.trial.phase == TrialPhase.COMPLETED else Failed
    return ending(message=summarize(attempt.trial))


def run_trial(attempt: Attempt) -> None:
    """Make the attempt as a subflow of the experiment's flow, in this process."""
    name = attempt.experiment.name

    # Prefect stores a flow's parameters, so the attempt, which holds Secrets, is not one of them.
    @flow(
        name="trial",
        flow_run_name=lambda: run_name(name, attempt.trial),
        validate_parameters=False,
        persist_result=False,
        retries=0,
    )
    def subflow(experiment: str, number: int) -> State[Any]:
        """One attempt at one trial of the named experiment. Its outcome is in the store."""
        return trial_steps(attempt)

    subflow(name, attempt.trial.number, return_state=True)


@flow(name="trial", persist_result=False, retries=0)
def run_forwarded_trial(
    experiment: str, number: int, delegation: str, blocks: list[str] | None = None
) -> State[Any]:
    """One attempt at one trial, for an experiment's run that forwards its trials to a work pool.

    Args:
        experiment: The experiment's name.
        number: The trial's number.
        delegation: The id under which the run has delegated this one attempt.
        blocks: The saved connections that the run was given.
    """

    def work() -> State[Any]:
        with forwarded_attempt(delegation, Events(log_warnings), read_secret) as attempt:
            assert (attempt.experiment.name, attempt.trial.number) == (experiment, number)
            return trial_steps(attempt)

    return as_state(work, blocks)


def run_name(experiment: str, trial: TrialRecord) -> str:
    role = "" if trial.role == TrialRole.SEARCH else f" {trial.role}"
    return f"{experiment}-{trial.number:03}{role} ({describe(trial.assignments)})"[:200]
