"""What a run shows in Prefect's UI besides its log.

The store has the results whatever Prefect's server is doing, so a failure here is never an error.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.runtime import flow_run

from kubetrial.errors import KubetrialError
from kubetrial.experiments.run import ExperimentRun
from kubetrial.report import as_markdown, describe, trial_table
from kubetrial.store import TrialRecord
from kubetrial.trials import events

_EVERY = 3.0
_PER_ROW = 0.05  # the whole table is sent each time, so a long one is sent less often


class Artifact:
    """One artifact of the current flow run, created when it is first shown."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._id: UUID | None = None
        self._shown: tuple[Any, str] | None = None

    def show(self, data: Any, description: str) -> None:
        if self._shown == (data, description):
            return
        with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
            if self._id:
                client.update_artifact(self._id, ArtifactUpdate(data=data, description=description))
            else:
                created = ArtifactCreate(
                    type=self._kind, data=data, description=description, flow_run_id=flow_run.id
                )
                self._id = client.create_artifact(created).id
            self._shown = data, description


def show_markdown(title: str, tables: Sequence[Sequence[Sequence[str]]], code: str = "") -> None:
    parts = [*map(as_markdown, tables), "\n".join(f"    {line}" for line in code.splitlines())]
    Artifact("markdown").show("\n\n".join(filter(None, parts)), title)


def show_failure(trial: TrialRecord) -> None:
    show_markdown("Why it failed", [[[f"{trial.reason}: {trial.message}"]]], trial.logs)


@contextmanager
def showing_progress(run: ExperimentRun) -> Iterator[None]:
    """Keep a progress bar and a table of trials current, from a thread that no trial waits for."""
    bar, table = Artifact("progress"), Artifact("table")
    latest: list[events.Progressed] = []
    changed, over = threading.Event(), threading.Event()

    def listen(event: events.Event) -> None:
        if isinstance(event, events.Progressed):
            latest[:] = [event]
        if isinstance(event, events.Progressed | events.TrialChanged):
            changed.set()

    def show() -> None:
        if not (changed.is_set() and latest):
            return
        changed.clear()
        progress = latest[0]
        bar.show(round(100 * progress.done / max(progress.total, 1)), _caption(progress))
        with suppress(KubetrialError):
            header, *rows = trial_table(run.record.definition, run.context.trials.all())
            table.show([dict(zip(header, row, strict=True)) for row in rows], "Trials")

    def keep_showing() -> None:
        while not over.wait(max(_EVERY, latest[0].done * _PER_ROW if latest else 0)):
            show()
        show()

    run.events.listeners.append(listen)
    thread = threading.Thread(target=copy_context().run, args=(keep_showing,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(timeout=10)


def _caption(progress: events.Progressed) -> str:
    best = f"; best so far: {describe(progress.best.assignments)}" if progress.best else ""
    return as_markdown([[f"{progress.done} of {progress.total} trials{best}"]])
