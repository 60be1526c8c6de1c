"""What a trial's steps need of the process that they run in: the run's own, or a worker's."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kubetrial.control.events import Event, Sink, TrialChanged, Warned
from kubetrial.control.stations import Station
from kubetrial.redaction import redact
from kubetrial.site import no_blocks
from kubetrial.store import Claim, ExperimentRecord, StoreError, TrialRecord, Trials
from kubetrial.waiting import Stop, backoff

_STORE_PATIENCE = 20.0

current_stage: ContextVar["Stage"] = ContextVar("current_stage")
"""Flows and tasks pass only references to one another, and find the rest here."""


class Stage(ABC):
    claim: Claim
    record: ExperimentRecord
    trials: Trials

    def __init__(self, stop: Stop | None = None) -> None:
        self.stop = stop or Stop()
        self.sinks: list[Sink] = []
        self.read_block: Callable[[str], str] = no_blocks
        self.error: BaseException | None = None
        self._steps = 0
        self._idle = threading.Condition()

    @abstractmethod
    def station(self, trial: TrialRecord) -> Station:
        """Where the trial has been placed."""

    @contextmanager
    def step(self) -> Iterator[None]:
        """Brackets a trial's work on a site, which must have ended before restoring begins."""
        with self._idle:
            self.stop.check()
            self._steps += 1
        try:
            yield
        finally:
            with self._idle:
                self._steps -= 1
                self._idle.notify_all()

    def await_steps(self, seconds: float) -> None:
        with self._idle:
            self._idle.wait_for(lambda: not self._steps, timeout=seconds)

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

    def emit(self, event: Event) -> None:
        for sink in self.sinks:
            sink(event)

    def warn(self, message: str) -> None:
        self.emit(Warned(redact(message)))
