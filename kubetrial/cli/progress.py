"""A run's progress on standard error: a line for each result and, on a terminal, a live footer."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import indent

from rich.live import Live
from rich.text import Text

from kubetrial.cli.output import console, plain, say, warn
from kubetrial.experiments.plan import RunPlan
from kubetrial.flows.tune import Watcher
from kubetrial.report import summarize
from kubetrial.report.summary import span
from kubetrial.store import ExperimentPhase, TrialPhase, TrialRecord
from kubetrial.trials import events

_HEADLINE_EVERY = 10
"""The fewest seconds between lines on how the run stands, where there is no footer to show that."""


class ProgressPrinter:
    """Prints a run's events as they happen, with how many trials are done and the time left."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[int, TrialRecord] = {}
        self._waiting: dict[int, str] = {}
        self._standing: events.Progressed | None = None
        self._as_of = self._said_at = time.monotonic()

    @contextmanager
    def showing(self) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        with Live(
            console=console(), get_renderable=self._footer, transient=True, refresh_per_second=2
        ):
            yield

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Planned(plan):
                say("\n  ".join([f"Running on {plan.where}", *plan.in_brief()]))
                for warning in plan.warnings:
                    warn(warning)
            case events.Warned(message):
                warn(message)
            case events.PhaseChanged(
                ExperimentPhase.PAUSING
                | ExperimentPhase.PAUSED
                | ExperimentPhase.RESTORING as phase,
                message,
            ):
                say(f"{phase}{message and ': '}{message}")
            case events.TrialChanged(trial):
                self._trial_changed(trial)
            case events.TrialWaiting(number, what):
                self._waiting[number] = what
            case events.Progressed():
                self._standing, self._as_of = event, time.monotonic()
                due = self._as_of - self._said_at >= _HEADLINE_EVERY
                if due and event.done and not sys.stderr.isatty():
                    self._said_at = self._as_of
                    say(f"  {self._headline()}")

    def _trial_changed(self, trial: TrialRecord) -> None:
        with self._lock:
            before = self._running.pop(trial.number, None)
            self._waiting.pop(trial.number, None)
            if trial.finished_at is None and trial.phase != TrialPhase.INTERRUPTED:
                self._running[trial.number] = trial
        if before and before.phase != trial.phase and (trial.decided or trial.reason):
            say(summarize(trial), "yellow" if trial.reason else None)
            if trial.logs:
                say(indent("\n".join(trial.logs.splitlines()[-5:]), "  | "), "dim")

    def _headline(self) -> str:
        if (standing := self._standing) is None:
            return "starting"
        parts = [f"{standing.done} of {standing.total} done"]
        parts += [f"{len(self._running)} running"] if self._running else []
        parts += [f"best so far trial {standing.best.number}"] if standing.best else []
        if standing.seconds_left:
            left = standing.seconds_left - (time.monotonic() - self._as_of)
            parts.append(f"about {span(left)} left" if left >= 1 else "taking longer than expected")
        return ", ".join(parts)

    def _footer(self) -> Text:
        with self._lock:
            lines = [
                f"  trial {number} in {trial.namespace}: {self._waiting.get(number, trial.phase)}"
                for number, trial in sorted(self._running.items())
            ]
        return Text(
            plain("\n".join((self._headline(), *lines))), "cyan", no_wrap=True, overflow="ellipsis"
        )


class TerminalWatcher(Watcher):
    """Prints what a tune or check flow reports, over all of its experiments."""

    def __init__(self, progress: ProgressPrinter) -> None:
        self._progress = progress

    def say(self, line: str) -> None:
        say(line)

    def heard(self, plan: RunPlan, event: events.Event) -> None:
        self._progress(event)
