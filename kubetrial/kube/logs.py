"""Collecting a Job's output while the Job runs.

The kubelet rotates a container's log at 10 MiB by default, and the API serves only the newest
file, which may be empty. A request that follows the log is carried from one file to the next.
"""

import logging
import threading
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import urllib3

from kubetrial.errors import KubetrialError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import NetworkError
from kubetrial.metrics import PartialOutput
from kubetrial.spec.objects import Object, Ref, dig

log = logging.getLogger(__name__)

KEPT_BYTES = 16 * 2**20
_CHUNK_BYTES = 2**16
_SILENCE_TIMEOUT = 300  # after which the connection may have died, so a new one is made
_CATCH_UP_TIMEOUT = 60


class Tail:
    """Holds the last `limit` bytes of a stream."""

    def __init__(self, limit: int = KEPT_BYTES) -> None:
        self._limit = limit
        self._chunks: deque[bytes] = deque()
        self._size = 0

    @property
    def overflowed(self) -> bool:
        return self._size > self._limit

    def add(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._size += len(chunk)
        while self._size - len(self._chunks[0]) > self._limit:
            self._size -= len(self._chunks.popleft())

    def content(self) -> bytes:
        """What is kept, from its first whole line, as a part of a line could be misread."""
        data = b"".join(self._chunks.copy())
        return data[-self._limit - 1 :].partition(b"\n")[2] if self.overflowed else data


class _LogFollower(threading.Thread):
    """Copies one container's log into a `Tail` until the container ends."""

    def __init__(self, api: Api, pod: Object, container: str, closed: threading.Event) -> None:
        super().__init__(name=f"log of {Ref.of(pod)}", daemon=True)
        self.tail = Tail()
        self.interrupted = False
        self._api, self._pod, self._container, self._closed = api, pod, container, closed

    def run(self) -> None:
        while True:
            with suppress(*NetworkError, KubetrialError):
                reply = _copy(self._api, self._pod, self._container, self.tail, follow=True)
                reply.close()
                if reply.status == 200:
                    return
            log.debug("lost the log of %s; following it again", Ref.of(self._pod))
            self.interrupted = True
            self.tail.add(b"\n")  # the newest file comes again from its start
            if self._closed.wait(1):
                return


@dataclass
class JobLogs:
    """Follows the logs of a Job's containers, and keeps the end of each."""

    api: Api
    containers: Collection[str]
    """The containers to follow. An empty name stands for all."""
    late: bool = False
    """Whether the Job has been running with nobody following it."""
    _followers: dict[str, _LogFollower] = field(default_factory=dict)
    _closed: threading.Event = field(default_factory=threading.Event)

    def follow(self, pods: Iterable[Object]) -> None:
        """Begin to follow the containers that have started since the last call."""
        for pod in pods:
            for status in dig(pod, "status", "containerStatuses", default=()):
                wanted = "" in self.containers or status["name"] in self.containers
                key = status.get("containerID")
                if wanted and "running" in status["state"] and key not in self._followers:
                    self._followers[key] = _LogFollower(self.api, pod, status["name"], self._closed)
                    self._followers[key].start()

    def close(self) -> None:
        """Make no more connections. Those that are open end with their containers."""
        self._closed.set()

    def output(self, pod: Object, container: str) -> str:
        """What one container printed, or with no name all of them. Raises `ApiError`."""
        statuses = {status["name"]: status for status in pod["status"]["containerStatuses"]}
        names = [container] if container else [c["name"] for c in pod["spec"]["containers"]]
        parts = [self._output(pod, name, statuses.get(name, {})) for name in names]
        text = "\n".join(parts)
        # One container's silence beside another's output is no sign of a loss.
        gaps = any(isinstance(part, PartialOutput) for part in (list(filter(None, parts)) or parts))
        return PartialOutput(text) if gaps else text

    def _output(self, pod: Object, container: str, status: Object) -> str:
        followed, gaps = b"", self.late
        if follower := self._followers.get(status.get("containerID", "")):
            if "terminated" in status["state"]:
                follower.join(_CATCH_UP_TIMEOUT)
                gaps |= follower.is_alive()
            followed = follower.tail.content()
            gaps |= follower.interrupted or follower.tail.overflowed
        # The newest file has the true ending even if following began late or was cut short, as
        # kubelets before 1.29 do at a rotation.
        newest = self._newest_file(pod, container)
        content = newest.content()
        if not content.startswith(followed):
            content = followed if followed.endswith(content) else followed + b"\n" + content
        text = content.decode(errors="replace")
        gaps |= newest.overflowed or bool(follower and not text)  # rotated as we began to follow
        return PartialOutput(text) if gaps else text

    def _newest_file(self, pod: Object, container: str) -> Tail:
        tail, api = Tail(), self.api
        attempt = partial(_copy, api, pod, container, tail, follow=False)
        api.transport.request(api.stop, api.timeout, attempt)
        return tail


def _copy(api: Api, pod: Object, name: str, tail: Tail, *, follow: bool) -> urllib3.HTTPResponse:
    """One request for a container's log, which goes into `tail` if the request is granted."""
    path, query = f"{api.path(Ref.of(pod))}/log", {"container": name, "follow": str(follow).lower()}
    response = api.transport.open("GET", path, query, timeout=_SILENCE_TIMEOUT if follow else 20)
    if response.status == 200:
        for chunk in response.stream(_CHUNK_BYTES):
            tail.add(chunk)
    return response
