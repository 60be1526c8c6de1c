"""Keeping scheduled runs from piling up.

Prefect creates a schedule's runs ahead of time, so all that fell due while nothing served them
would start at once. Only the last of each schedule is worth running.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas import FlowRun, State
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.context import FlowRunContext
from prefect.states import Completed

from kubetrial.errors import Skipped

_SUPERSEDED = "a later run of this schedule is already due"


def scheduled_run() -> FlowRun | None:
    """The current flow run, if a schedule started it."""
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    return run if run and run.auto_scheduled else None


def skipped(why: str) -> State[Any]:
    return Completed(name="Skipped", message=why)


def skip_if_superseded() -> None:
    if run := scheduled_run():
        due = _due({"deployment_id": {"any_": [run.deployment_id]}})
        if run.id in {superseded.id for superseded in _superseded([*due, run])}:
            raise Skipped(_SUPERSEDED)


def skip_backlog(deployments: list[UUID]) -> None:
    """End superseded runs without starting a process for each."""
    waiting = {"deployment_id": {"any_": deployments}, "state": {"type": {"any_": ["SCHEDULED"]}}}
    with get_client(sync_client=True) as client:
        while superseded := _superseded(_due(waiting)):
            for run in superseded:
                client.set_flow_run_state(run.id, skipped(_SUPERSEDED), force=True)


def _due(criteria: dict[str, object]) -> list[FlowRun]:
    """The latest page of the matching runs whose time has come."""
    wanted = criteria | {"expected_start_time": {"before_": datetime.now(UTC)}}
    with get_client(sync_client=True) as client:
        return client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(wanted),
            sort=FlowRunSort.EXPECTED_START_TIME_DESC,
        )


def _superseded(runs: Iterable[FlowRun]) -> list[FlowRun]:
    """The runs whose schedule has a later one among these."""
    timed = [
        (run.created_by.id, run.expected_start_time, run)
        for run in runs
        if run.auto_scheduled and run.created_by and run.expected_start_time
    ]
    latest = {schedule: time for schedule, time, _ in sorted(timed, key=lambda each: each[1])}
    return [run for schedule, time, run in timed if time < latest[schedule]]
