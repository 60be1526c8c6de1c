"""The scheduler's hold on one attempt at a trial."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kubetrial.errors import InfrastructureFault
from kubetrial.waiting import Stop

SILENT = "WorkerSilent"
"""The reason for taking a trial from a cluster that does not answer."""
_TICK = 0.25

current_leash: ContextVar["Leash"] = ContextVar("current_leash")


class Leash(Stop):
    """The run's switch as one attempt sees it: its waits also end when the leash is pulled."""

    def __init__(self, run: Stop, *, alone: bool) -> None:
        self._event, self._run = run._event, run
        self.alone = alone
        """Whether the attempt has its place to itself."""
        self.fault: InfrastructureFault | None = None
        self.is_cut = False
        self._writing = threading.Lock()

    def pull(self, fault: InfrastructureFault) -> None:
        """Have the attempt end with this fault, and tear itself down."""
        self.fault = self.fault or fault

    def cut(self) -> None:
        """Go on without an attempt that has ignored the pull. It stores nothing after this."""
        with self._writing:
            self.is_cut = True

    @contextmanager
    def unless_cut(self) -> Iterator[None]:
        with self._writing:
            if self.is_cut and self.fault:
                raise self.fault
            yield

    def check(self) -> None:
        self._run.check()
        if self.fault:
            raise self.fault

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._run.sleep(min(left, _TICK))
            self.check()
        self.check()
