"""One attempt at a trial, and how its progress and its failure are stored."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from kubetrial.errors import Fault, TrialFailure
from kubetrial.store import ConditionType, TrialPhase, TrialRecord
from kubetrial.trials import status
from kubetrial.trials.context import RunContext
from kubetrial.trials.events import TrialChanged
from kubetrial.trials.token import AttemptToken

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
