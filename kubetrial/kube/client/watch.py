"""Shared watches, and waiting on them.

Each kind in each namespace is listed once and then followed by one thread, however many trials
look at it. A wait re-runs its check whenever anything changes, and so costs no requests.
"""

import json
import logging
import random
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import urllib3

from kubetrial.errors import InfrastructureFault, KubetrialError, Stopped, TrialFailure
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import NetworkError
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.reasons import Reason
from kubetrial.waiting import Stop

log = logging.getLogger(__name__)

_RECONNECT_EVERY = 30  # which bounds how long a connection that died silently goes unnoticed
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 10.0
_HEALTHY_AFTER = 5.0
_TICK = 0.25


@dataclass(frozen=True)
class Waiting:
    """Why a wait is not over."""

    what: str
    fault: str = ""
    """If the infrastructure is holding things up, the reason to give should the wait run out."""
    timeout: float | None = None
    """How long this fault may last, if that is less than the whole wait."""


class _Watch:
    """Keeps a copy of the objects of one kind in one namespace up to date, in a thread."""

    def __init__(self, api: Api, ref: Ref, notify: Callable[[], None]) -> None:
        self.objects: dict[str, Object] = {}
        self.departed: deque[Object] = deque(maxlen=1000)
        self._broken_at = 0.0
        self._api, self._ref, self._notify = api, ref, notify
        self._query = {"fieldSelector": "type=Warning" if ref.kind == "Event" else ""}
        self._response: urllib3.HTTPResponse | None = None
        self._version = ""

    @property
    def stale_until(self) -> float:
        """The last moment at which the copy may have been out of date."""
        return self._broken_at if self._version else time.monotonic()

    def start(self, caller: Api) -> None:
        self._list(caller)
        threading.Thread(target=self._follow, name=f"watch {self._ref}", daemon=True).start()

    def interrupt(self) -> None:
        with suppress(OSError, RuntimeError, ValueError):
            if self._response:
                self._response.shutdown()

    def _list(self, api: Api) -> None:
        pages = list(api.pages(self._ref, self._query))
        listed = {item["metadata"]["uid"]: item for page in pages for item in page["items"]}
        self.departed.extend(obj for uid, obj in self.objects.items() if uid not in listed)
        self.objects, self._version = listed, pages[-1]["metadata"]["resourceVersion"]
        self._notify()

    def _follow(self) -> None:
        """Lists are costly, so a server that keeps failing is asked ever less often."""
        pause = _FIRST_PAUSE
        with suppress(Stopped):
            while not self._api.stop.is_set():
                opened = None
                try:
                    if not self._version:
                        self._list(self._api)
                    opened = time.monotonic(), self._version
                    self._stream()
                    problem = None
                except (*NetworkError, KubetrialError, ValueError) as error:
                    problem = error
                worked = opened and (
                    self._version != opened[1] or time.monotonic() - opened[0] > _HEALTHY_AFTER
                )
                pause = _FIRST_PAUSE if worked else pause
                if problem or not worked:
                    log.debug("the watch of %s ended: %s", self._ref, problem or "at once")
                    self._version = ""
                    self._api.stop.sleep(pause * random.uniform(0.75, 1))
                    self._broken_at, pause = time.monotonic(), min(pause * 2, _LONGEST_PAUSE)

    def _stream(self) -> None:
        query = self._query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(_RECONNECT_EVERY),
        }
        path = self._api.path(self._ref)
        self._response = self._api.transport.open("GET", path, query, timeout=_RECONNECT_EVERY + 5)
        with self._response as response:
            if response.status != 200:
                raise ConnectionError(f"the watch was answered with {response.status}")
            for line in response:
                self._take(**json.loads(line))

    def _take(self, type: str, object: Object) -> None:
        if type == "ERROR":
            raise ConnectionError("the watch has expired")
        self._version = object["metadata"]["resourceVersion"]
        if type == "DELETED":
            self.departed.append(object)
            self.objects.pop(object["metadata"]["uid"], None)
        elif type != "BOOKMARK":
            self.objects[object["metadata"]["uid"]] = object
        self._notify()


class Watches:
    """Shares one watch of each kind and namespace among all who wait on it."""

    def __init__(self, api: Api) -> None:
        self._api = api.but(stop=Stop(), timeout=0)
        self._watches: dict[Ref, _Watch] = {}
        self._starting = threading.Lock()
        self._changed = threading.Condition()
        self._changes = 0

    def all(self, api: Api, ref: Ref) -> list[Object]:
        """The objects of that kind and namespace. They are shared, so do not change them."""
        return list(self._watch(api, ref).objects.copy().values())

    def one(self, api: Api, ref: Ref) -> Object | None:
        return next(
            (obj for obj in self.all(api, ref) if obj["metadata"]["name"] == ref.name), None
        )

    def departed(self, api: Api, ref: Ref) -> list[Object]:
        """The last state of objects that were deleted while being watched."""
        return list(self._watch(api, ref).departed.copy())

    def wait(
        self,
        stop: Stop,
        check: Callable[[], Waiting | None],
        seconds: float,
        reason: str,
        report: Callable[[str], None] = lambda what: None,
    ) -> None:
        """Wait until `check` gives None. If time runs out, fail for `reason` or blame the cause."""
        started = since = time.monotonic()
        last = Waiting("")
        while True:
            seen = self._changes
            if (waiting := check()) is None:
                return
            now = time.monotonic()
            since = since if waiting.fault == last.fault else now
            if waiting.what != last.what:
                log.debug("waiting for %s", waiting.what)
                report(f"waiting for {waiting.what}")
            last = waiting
            try:
                stop.check()
            except TrialFailure as timeout:
                self._give_up(waiting, started, timeout.reason)
            if now - started > seconds or now - since > (waiting.timeout or seconds):
                self._give_up(waiting, started, reason)
            with self._changed:
                if self._changes == seen:
                    self._changed.wait(_TICK)

    def close(self) -> None:
        self._api.stop.set()
        for watch in list(self._watches.values()):
            watch.interrupt()

    def _give_up(self, waiting: Waiting, started: float, reason: str) -> NoReturn:
        now = time.monotonic()
        message = f"gave up after {now - started:.0f} s of waiting for {waiting.what}"
        if waiting.fault:
            raise InfrastructureFault(waiting.fault, message)
        stale_until = max((w.stale_until for w in list(self._watches.values())), default=0)
        if stale_until > max(started, now - 10):
            raise InfrastructureFault(
                Reason.API_UNAVAILABLE, f"{message}, out of touch with the cluster"
            )
        raise TrialFailure(reason, message)

    def _watch(self, api: Api, ref: Ref) -> _Watch:
        key = ref.named("")
        if key not in self._watches:
            with self._starting:
                if key not in self._watches:
                    watch = _Watch(self._api, key, self._notify)
                    watch.start(api)
                    self._watches[key] = watch
        return self._watches[key]

    def _notify(self) -> None:
        with self._changed:
            self._changes += 1
            self._changed.notify_all()
