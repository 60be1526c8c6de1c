"""What a run shows in Prefect's UI besides its log.

The store has the results whatever Prefect's server is doing, so a failure here is never an error.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from itertools import takewhile
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.runtime import flow_run

from kubetrial.blocks.loading import with_connections
from kubetrial.errors import KubetrialError
from kubetrial.experiments.operations.results import latest_findings
from kubetrial.experiments.run import ExperimentRun
from kubetrial.report import Findings, Verdict, as_markdown, describe, trial_table
from kubetrial.report.units import with_unit
from kubetrial.spec import Assignments
from kubetrial.store import ExperimentPhase, TrialRecord, TrialRole
from kubetrial.trials import events

_EVERY = 3.0
_PER_ROW = 0.05  # the whole table is sent each time, so a long one is sent less often


class Artifact:
    """Keeps one artifact of the current flow run up to date, creating it when first shown."""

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


def show_verdict(
    answer: Verdict, notes: Sequence[str], commands: Sequence[str], title: str
) -> None:
    """The top of the report, and the commands that go on from it."""
    code = "\n".join(f"    {with_connections(command)}" for command in commands)
    parts = [answer.as_markdown(), *(as_markdown([[note]]) for note in notes), "Next:", code]
    Artifact("markdown").show("\n\n".join(parts), title)


def run_findings(run: ExperimentRun) -> Findings:
    findings = latest_findings(run.plan.database, run.plan.identity)
    return replace(findings, requested=len(run.plan.requested))


@contextmanager
def showing_progress(run: ExperimentRun) -> Iterator[None]:
    """Keep a progress bar and a table of trials current, from a thread that no trial waits for."""
    bar, table = Artifact("progress"), Artifact("table")
    latest: list[events.Progressed] = []
    changed, over = threading.Event(), threading.Event()

    def listen(event: events.Event) -> None:
        if isinstance(event, events.Progressed):
            latest[:] = [event]
        if isinstance(event, events.Progressed | events.TrialChanged | events.PhaseChanged):
            changed.set()

    def show() -> None:
        if not (changed.is_set() and latest):
            return
        changed.clear()
        with suppress(KubetrialError):
            progress, findings = latest[0], run_findings(run)
            ended = findings.record.phase in (ExperimentPhase.COMPLETED, ExperimentPhase.FAILED)
            percent = 100 if ended else round(100 * progress.done / max(progress.total, 1))
            bar.show(
                percent, progress_card(findings, progress.best, progress.total - progress.done)
            )
            header, *rows = trial_table(run.record.definition, findings.trials)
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


def progress_card(findings: Findings, best_so_far: TrialRecord | None, runs_left: int = 0) -> str:
    """The progress bar's caption, in short lines because Prefect's card cuts long ones off.

    The best single trial may have been lucky, so the recommendation replaces it at the end.
    """
    searched = sum(trial.decided for trial in findings.spent)
    # The confirmation runs of an earlier, smaller budget are no part of this proof.
    proof = takewhile(lambda trial: not trial.in_search, reversed(findings.trials))
    repeats = sum(trial.counts and trial.role == TrialRole.CONFIRM for trial in proof)
    lines = [f"{searched} of {findings.experiment.budget} search trials"]
    if repeats:
        lines.append("1 confirmation run" if repeats == 1 else f"{repeats} confirmation runs")
    if findings.record.phase == ExperimentPhase.FAILED:
        lines.append("The run has failed")
    elif findings.provisional and runs_left > 0:
        lines.append(f"About {runs_left} more to run")
    settings: Assignments = {}
    if not findings.provisional and (best := findings.recommendation):
        settings = best.assignments
        unchanged = settings == findings.experiment.baseline
        lines.append("Keep the baseline:" if unchanged else "Recommended:")
    elif not findings.provisional:
        lines.append("No recommendation")
    elif best_so_far:
        settings = best_so_far.assignments
        lines.append(f"Best so far, trial {best_so_far.number}:")
    units = findings.units.parameters
    lines += [with_unit(describe({name: value}), units[name]) for name, value in settings.items()]
    return "\n\n".join(as_markdown([[line]]) for line in lines)
