"""What the trials of one run share: the store, the backends, the listeners and the stop signal."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from kubetrial.errors import Stopped
from kubetrial.store import ExperimentRecord, RunLock, StoreError, TrialRecord, Trials
from kubetrial.trials.events import Events, TrialChanged
from kubetrial.trials.sessions import HOME, BackendSession
from kubetrial.waiting import Stop, backoff

_STORE_RECOVERY_TIMEOUT = 20.0


class RunContext:
    """Gives a run's trials their store and their backends, in the run's process or on a worker."""

    def __init__(
        self,
        lock: RunLock,
        record: ExperimentRecord,
        sessions: Mapping[str, BackendSession],
        stop: Stop,
        events: Events,
    ) -> None:
        self.lock, self.record, self.sessions = lock, record, sessions
        self.stop, self.events = stop, events
        self.trials = Trials(lock.database, record.id)
        self.error: BaseException | None = None
        """What a trial's thread ended the run with, if one did."""
        self._steps = 0
        self._idle = threading.Condition()

    @property
    def was_stopped(self) -> bool:
        """Whether the run is ending because it was told to, and not because of an error."""
        return self.stop.is_set() and isinstance(self.error, Stopped | None)

    def session(self, trial: TrialRecord) -> BackendSession:
        """Where the trial runs. A context that is out of reach has nothing left to tear down."""
        return self.sessions.get(trial.context) or self.sessions[HOME]

    @contextmanager
    def step(self) -> Iterator[None]:
        """Marks work on a backend, so that restoring can wait until all of it has ended."""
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
        for _ in backoff(Stop(), 0 if self.stop.is_set() else _STORE_RECOVERY_TIMEOUT):
            try:
                self.trials.save(self.lock, trial)
            except StoreError as error:
                problem = error
            else:
                if not quietly:
                    self.events.emit(TrialChanged(trial))
                return
        raise problem
