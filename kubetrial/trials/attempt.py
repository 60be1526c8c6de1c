"""One attempt at a trial: how its progress and its failure are stored, and how it is cancelled."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kubetrial.errors import Fault, InfrastructureFault, TrialFailure
from kubetrial.store import ConditionType, TrialPhase, TrialRecord
from kubetrial.trials import status
from kubetrial.trials.context import RunContext
from kubetrial.trials.events import TrialChanged
from kubetrial.waiting import Stop

_CHECK_EVERY = 0.25


class AttemptToken(Stop):
    """Lets the scheduler cancel one attempt at a trial.

    Cancelling ends the attempt's waits, as stopping the run does. If the attempt still hangs, it is
    abandoned, and can no longer write to the store.
    """

    def __init__(self, run: Stop) -> None:
        self._event, self._run = run._event, run
        self.fault: InfrastructureFault | None = None
        """Why it was cancelled, if it was."""
        self.abandoned = False
        self._writing = threading.Lock()

    def cancel(self, fault: InfrastructureFault) -> None:
        """Have the attempt end with this fault, and tear itself down."""
        self.fault = self.fault or fault

    def abandon(self) -> None:
        with self._writing:
            self.abandoned = True

    @contextmanager
    def unless_abandoned(self) -> Iterator[None]:
        with self._writing:
            if self.abandoned and self.fault:
                raise self.fault
            yield

    def check(self) -> None:
        self._run.check()
        if self.fault:
            raise self.fault

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._run.sleep(min(left, _CHECK_EVERY))
            self.check()
        self.check()


log = logging.getLogger(__name__)


class Attempt:
    """One attempt at a trial. The steps keep its record in the store up to date through this."""

    def __init__(self, run: RunContext, number: int, token: AttemptToken, *, alone: bool) -> None:
        self.run, self.token = run, token
        self.alone = alone
        """Whether it has its namespace to itself."""
        self.experiment = run.record.definition
        self.trial = run.trials.get(number)
        self.session = run.session(self.trial)

    @contextmanager
    def step(self) -> Iterator[None]:
        """Store the fault that ends a step. Any error that is not a fault ends the whole run."""
        with self.run.step():
            try:
                try:
                    yield
                except Fault as fault:
                    self.run.stop.check()  # a stopping run may be what caused it
                    log.debug("trial %d ends with %r", self.trial.number, fault)
                    if isinstance(fault, TrialFailure):
                        self.save(status.failed(self.trial, fault, "configuration"))
                    else:
                        self.save(status.retrying(self.trial, fault))
                    raise
            except Fault:
                raise
            except Exception as error:
                self.run.fail(error)
                raise

    def advance(
        self,
        phase: TrialPhase,
        *,
        done: ConditionType | None = None,
        doing: ConditionType | None = None,
        **fields: object,
    ) -> None:
        """Store the next phase, the conditions that change with it, and any other fields."""
        self.save(status.advanced(self.trial.but(**fields), phase, done, doing))

    def save(self, trial: TrialRecord) -> None:
        with self.token.unless_abandoned():
            self.run.save(trial, quietly=True)
        self.trial = trial
        self.run.events.emit(TrialChanged(trial))
