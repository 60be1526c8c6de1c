"""The trial subflow: setup, patch, run, collect, and whatever became of those, teardown."""

from typing import Any

from prefect import allow_failure, flow
from prefect.client.schemas import State
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed

from kubetrial.blocks import read_secret
from kubetrial.blocks.loading import using
from kubetrial.control.errand import Errand
from kubetrial.control.stage import Stage, current_stage
from kubetrial.control.steps import Steps
from kubetrial.errors import KubetrialError, Stopped
from kubetrial.redaction import redact
from kubetrial.report import describe, summarize
from kubetrial.store import TrialRecord
from kubetrial.tasks import trial as tasks


def name_of(experiment: str, trial: TrialRecord) -> str:
    role = "" if trial.role == "search" else f" {trial.role}"
    return f"{experiment}-{trial.number:03}{role} ({describe(trial.assignments)})"[:200]


def _run_name() -> str:
    stage = current_stage.get()
    return name_of(stage.record.name, stage.trials.get(flow_run.parameters["number"]))


# Validating parameters would build a pydantic model for every trial.
@flow(
    name="trial",
    flow_run_name=_run_name,
    validate_parameters=False,
    persist_result=False,
    retries=0,
)
def run_trial(experiment: str, number: int) -> State[Any]:
    """One attempt at one trial of the named experiment. Its outcome is in the store."""
    return _attempt(current_stage.get(), experiment, number)


@flow(name="trial", persist_result=False, retries=0)
def run_forwarded_trial(
    experiment: str, number: int, warrant: str, blocks: list[str] | None = None
) -> State[Any]:
    """One attempt at one trial, for an experiment's run that forwards its trials here.

    Args:
        experiment: The experiment's name.
        number: The trial's number.
        warrant: The run's leave to make this one attempt, which only that run can give.
        blocks: The saved connections that the run was given.
    """
    errand = Errand(warrant)
    errand.read_block = read_secret
    errand.sinks.append(tasks.log_warnings)
    try:
        with using(blocks), errand:
            return _attempt(errand, experiment, errand.number)
    except KubetrialError as error:
        ending = Cancelled if isinstance(error, Stopped) else Failed
        return ending(message=redact(str(error)))


def _attempt(stage: Stage, experiment: str, number: int) -> State[Any]:
    assert stage.record.name == experiment, "a trial runs for its own experiment"
    steps = Steps(stage, number)
    upstream: list[Any] = []
    # A run that died after the verdict has left only the teardown to do.
    for task in () if steps.trial.decided else (tasks.setup, tasks.patch, tasks.run, tasks.collect):
        state = task(steps, return_state=True, wait_for=upstream)
        upstream = [allow_failure(state)]
        if not state.is_completed():
            break
    tasks.teardown(steps, return_state=True, wait_for=upstream)
    ending = Completed if steps.trial.phase == "Completed" else Failed
    return ending(message=summarize(steps.trial))
