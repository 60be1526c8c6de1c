"""Waiting with a deadline, stopping, and running work in threads."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from kubetrial.errors import Stopped, TrialFailure
from kubetrial.spec.reasons import Reason


class Stop:
    """Tells every thread of a run to stop. Once set it stays set, and it ends their waits."""

    _children: tuple["Stop", ...] = ()
    _adopting = threading.Lock()

    def __init__(self) -> None:
        self._event = threading.Event()
        self._why = "the run was stopped"

    def set(self, why: str | None = None) -> None:
        if why and not self._event.is_set():
            self._why = why
        self._event.set()
        for child in self._children:
            child.set(why)

    def child(self) -> "Stop":
        """A switch that is set whenever this one is, and can also be set by itself."""
        child = Stop()
        with self._adopting:
            self._children = (*self._children, child)
        if self.is_set():
            child.set(self._why)
        return child

    def is_set(self) -> bool:
        return self._event.is_set()

    def check(self) -> None:
        if self._event.is_set():
            raise Stopped(self._why)

    def sleep(self, seconds: float) -> None:
        self._event.wait(max(seconds, 0))
        self.check()


class TrialClock(Stop):
    """A `Stop` for one trial: its waits also end when the trial's deadline passes."""

    def __init__(self, run: Stop, seconds: float) -> None:
        self._event = run._event
        self._run = run
        self._seconds = seconds
        self._end = time.monotonic() + seconds

    def check(self) -> None:
        self._run.check()
        if time.monotonic() >= self._end:
            raise TrialFailure(
                Reason.TRIAL_TIMEOUT, f"no result within the timeout of {self._seconds:g} s"
            )

    def sleep(self, seconds: float) -> None:
        self._run.sleep(min(seconds, self._end - time.monotonic()))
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


T = TypeVar("T")
R = TypeVar("R")


def in_parallel(work: Callable[[T], R], items: Iterable[T], limit: int | None = None) -> list[R]:
    """Do the work on every item, by default on all at once, and return the results in order.

    An error is raised only when the work under way has ended. With a `limit`, it also keeps the
    remaining items from starting.
    """
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(limit or len(items))
    try:
        futures = [pool.submit(copy_context().run, work, item) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=limit is not None)
