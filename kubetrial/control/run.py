"""One run of an experiment: its claim on the store, its hold on a site, and its end.

Creating a `Run` checks everything and changes nothing. Entering it begins the run, and leaving it
restores the site whatever has happened, unless the user has asked to keep things as they are.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from types import TracebackType
from typing import Self

from kubetrial.control.compatibility import refuse_if_invalidating
from kubetrial.control.events import Event, PhaseChanged, Planned, Sink, TrialChanged, Warned
from kubetrial.control.request import Request, find
from kubetrial.control.status import interrupted
from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.metrics import check_sources
from kubetrial.redaction import redact
from kubetrial.report import Result, observation_of
from kubetrial.search import Observation
from kubetrial.site import Tenancy, no_blocks
from kubetrial.store import (
    Claim,
    Database,
    ExperimentRecord,
    Experiments,
    Journal,
    StoreError,
    TrialRecord,
    Trials,
    heartbeat,
    holder_of,
    refuse_if_claimed,
)
from kubetrial.waiting import Stop, backoff

_STORE_PATIENCE = 20.0

current_run: ContextVar["Run"] = ContextVar("current_run")
"""Flows and tasks pass only references to one another, and find the run itself here."""


class Run:
    def __init__(self, request: Request, stop: Stop | None = None) -> None:
        self.request, self.experiment = request, request.definition
        self.requested = request.trials()
        self.stop = stop or Stop()
        self.sinks: list[Sink] = []
        self.read_block: Callable[[str], str] = no_blocks
        self.error: BaseException | None = None
        self.identity, self.site, self.settings = request.locate()
        self.database = Database()
        self._experiments = Experiments(self.database)
        live = holder_of(self.database, self.identity.subject) is not None
        self._previous = self._compatible_round(live=live)
        self.earlier = self._earlier_results()
        check_sources(self.experiment)
        self.plan = self.site.plan(self.experiment)
        self._steps = 0
        self._idle = threading.Condition()
        self._exit = ExitStack()
        self._restored = False

    def refuse_if_live(self) -> None:
        refuse_if_claimed(self.database, self.identity.subject, self.experiment.name)

    def hand_to_live_run(self) -> bool:
        """If the experiment is being run, have that run follow this request instead."""
        if self._previous is None or not holder_of(self.database, self.identity.subject):
            return False
        self._redefine(self._previous)
        return True

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.claim = Claim(self.database, self.identity.subject, self.experiment.name)
            stack.callback(self.claim.release)
            self.record = self._open_round()
            self.trials = Trials(self.database, self.record.id)
            self.journal = Journal(self.claim)
            stack.enter_context(heartbeat(self.claim, self.stop, self.refresh))
            stack.callback(current_run.reset, current_run.set(self))
            self.emit(Planned(self.plan))
            stack.callback(self.site.leave)
            self.site.enter(
                Tenancy(self.claim, self.journal, self.stop, self.warn, self.read_block)
            )
            if self._previous is None and self.journal.entries():
                self.site.restore()  # an earlier round's trials would pass for this one's
            self._exit = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        with self._exit:
            try:
                self.restore()
            finally:
                if error is not None:
                    self._report_ending(error)

    def restore(self) -> None:
        """Stop every trial, and put the site back. Only the first call does anything."""
        self.stop.set()
        if self._restored:
            return
        self._restored = True
        with self._idle:
            self._idle.wait_for(lambda: not self._steps, timeout=25)
        if self.record.wanted == "free":
            return
        if self.journal.entries():
            self.emit(PhaseChanged("Restoring", "putting everything back"))
        try:
            self.site.restore()
        except Stopped:
            raise
        except KubetrialError as error:
            again = f"`kubetrial destroy {self.record.name}` tries again, and keeps the results"
            raise KubetrialError(f"{error}\n{again}") from error

    @contextmanager
    def step(self) -> Iterator[None]:
        """Brackets a trial's work on the site, which must have ended before `restore` begins."""
        with self._idle:
            self.stop.check()
            self._steps += 1
        try:
            yield
        finally:
            with self._idle:
                self._steps -= 1
                self._idle.notify_all()

    def fail(self, error: BaseException) -> None:
        """End the run from a trial's thread."""
        self.error = self.error or error
        self.stop.set(str(error))

    def save(self, trial: TrialRecord, *, quietly: bool = False) -> None:
        """Store a trial. A result cost minutes, so a failing store is given time to recover."""
        for _ in backoff(Stop(), 0 if self.stop.is_set() else _STORE_PATIENCE):
            try:
                self.trials.save(self.claim, trial)
            except StoreError as error:
                problem = error
            else:
                if not quietly:
                    self.emit(TrialChanged(trial))
                return
        raise problem

    def set_phase(self, phase: str, message: str = "", **more: object) -> None:
        self._experiments.report(self.claim, self.record.id, phase=phase, message=message, **more)
        self.emit(PhaseChanged(phase, message))

    def result(self) -> Result:
        return Result(self._experiments.get(self.record.id), self.trials.all())

    def emit(self, event: Event) -> None:
        for sink in self.sinks:
            sink(event)

    def warn(self, message: str) -> None:
        self.emit(Warned(redact(message)))

    def _compatible_round(self, *, live: bool = False) -> ExperimentRecord | None:
        """The round to carry on with. One that has no results yet is simply replaced by another."""
        previous = None if self.request.new else self._experiments.latest(self.identity)
        if previous is None:
            return None
        trials = Trials(self.database, previous.id).all()
        try:
            refuse_if_invalidating(previous.definition, self.experiment)
        except InputError:
            if live or any(trial.values for trial in trials):
                raise
            return None
        return previous

    def _earlier_results(self) -> list[Observation]:
        """What `warmStart` names: another experiment, or this one's previous round."""
        if not (name := self.experiment.spec.search.warm_start):
            return []
        if name == self.identity.name:
            rounds = self._experiments.matching(**self.identity._asdict())
            sources = [r for r in rounds if not self._previous or r.id != self._previous.id][-1:]
        else:
            nearby = self._experiments.latest(self.identity._replace(name=name))
            sources = [nearby or find(self.database, name)]
        trials = (trial for source in sources for trial in Trials(self.database, source.id).all())
        return [observation_of(trial) for trial in trials if trial.counts]

    def _redefine(self, record: ExperimentRecord) -> None:
        seed = record.settings.seed if self.request.seed is None else self.request.seed
        experiment, settings = self.experiment, self.settings.but(seed=seed)
        if self.requested:  # the search is later resumed on its own terms
            budget = self.request.budget or record.definition.spec.budget
            experiment = replace(self.request, budget=budget).definition
            settings = settings.but(confirm=record.settings.confirm)
        self._experiments.redefine(record.id, experiment, settings)

    def _open_round(self) -> ExperimentRecord:
        self._previous = self._compatible_round()  # again, now that nobody else can change it
        if self._previous is None:
            return self._experiments.add_round(
                self.claim, self.identity, self.experiment, self.settings
            )
        self._redefine(self._previous)
        self._experiments.want(self._previous.id, "run")
        return self._experiments.get(self._previous.id)

    def refresh(self) -> None:
        """Notice what other terminals have asked for."""
        if self._experiments.generation(self.record.id) != self.record.generation:
            self.record = self._experiments.get(self.record.id)
            if self.record.wanted in ("free", "destroy"):
                self.stop.set(f"stopped by `kubetrial {self.record.wanted}`")

    def _report_ending(self, error: BaseException) -> None:
        failed = isinstance(error, Exception) and not isinstance(error, Stopped)
        with suppress(KubetrialError):  # the store may be the very thing that failed
            for trial in self.trials.all():
                if trial.finished_at is None:
                    self.save(interrupted(trial, restored=not self.journal.entries()))
            self.set_phase("Failed" if failed else "Stopped", redact(str(error)))
