"""Cancelling one attempt at a trial without stopping the rest of the run."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kubetrial.errors import InfrastructureFault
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
