"""The trial subflow: setup, patch, run, collect, and whatever became of those, teardown."""

from typing import Any

from prefect import allow_failure, flow
from prefect.client.schemas import State
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from kubetrial.control.stage import current_stage
from kubetrial.control.steps import Steps
from kubetrial.report import describe, summarize
from kubetrial.tasks import trial as tasks


def _run_name() -> str:
    run = current_stage.get()
    trial = run.trials.get(flow_run.parameters["number"])
    role = "" if trial.role == "search" else f" {trial.role}"
    return f"{run.record.name}-{trial.number:03}{role} ({describe(trial.assignments)})"[:200]


@flow(name="trial", flow_run_name=_run_name, persist_result=False, retries=0)
def run_trial(experiment: str, number: int) -> State[Any]:
    """One attempt at one trial of the named experiment. Its outcome is in the store."""
    run = current_stage.get()
    assert run.record.name == experiment, "a trial runs within its own experiment's flow"
    steps = Steps(run, number)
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
