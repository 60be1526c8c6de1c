"""Waits that end: each has a deadline, and each notices when the run is told to stop."""

import threading
import time
from collections.abc import Iterator

from kubetrial.errors import Stopped


class Stop:
    """A one-way switch shared by every thread of a run."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._why = "the run was stopped"

    def set(self, why: str | None = None) -> None:
        if why and not self._event.is_set():
            self._why = why
        self._event.set()

    def is_set(self) -> bool:
        return self._event.is_set()

    def check(self) -> None:
        if self._event.is_set():
            raise Stopped(self._why)

    def sleep(self, seconds: float) -> None:
        self._event.wait(max(seconds, 0))
        self.check()


def backoff(stop: Stop, seconds: float, first: float = 0.2, longest: float = 5.0) -> Iterator[int]:
    """Yield attempt numbers, the first at once and the rest ever further apart, for `seconds`."""
    end = time.monotonic() + seconds
    attempt, pause = 1, first
    while True:
        yield attempt
        left = end - time.monotonic()
        if left <= 0:
            return
        stop.sleep(min(pause, left))
        attempt, pause = attempt + 1, min(pause * 2, longest)
