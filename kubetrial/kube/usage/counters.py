"""Sampling a container's own counters, without disturbing it.

Entering a container costs it about 10 ms of CPU and, for a moment, 2 MiB. So it is entered once,
and one idle shell then answers each request for about 2 ms. A container with a low CPU limit is
asked less often, and one with a very low memory limit is not entered at all.
"""

import logging
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from kubetrial.errors import KubetrialError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.exec import RemoteCommand
from kubetrial.kube.status import pods
from kubetrial.kube.usage import cgroup, ephemeral
from kubetrial.kube.usage.readings import (
    ContainerKey,
    UsageReading,
    UsageUnavailable,
)
from kubetrial.spec.objects import Object, dig, lasting_containers, parse_quantity, parse_time
from kubetrial.spec.usage import MIB, UsageSource

log = logging.getLogger(__name__)

_LEAST_MEMORY_LIMIT = 16 * MIB
_SAMPLE_CPU_SECONDS = 0.002
_SHARE_OF_CPU_LIMIT = 0.02
_SAMPLES_AT_FULL_RATE = 300
_OPEN_TIMEOUT = 5.0
_CLOSE_TIMEOUT = 1.0


@dataclass(frozen=True)
class Access:
    """The ways in which containers may be entered."""

    sources: tuple[UsageSource, ...]
    image: str
    """Of the ephemeral container."""
    users: ephemeral.ImageUsers
    process_peaks: bool = False
    """Whether to read each process's peak too, which is worth its cost after a long life."""
    steady: bool = False
    """Whether to keep the first rate of samples however long it takes, as a guard must."""


class CounterSampler:
    """Samples one container in a thread of its own, until told to finish or the container ends."""

    def __init__(self, api: Api, pod: Object, container: Object, access: Access) -> None:
        self.key = ContainerKey.of(pod, container["name"])
        self.samples: list[cgroup.Sample] = []
        self.source: UsageSource | None = None
        self.problem = ""
        """Why there are no samples."""
        self._api, self._pod, self._container, self._access = api, pod, container, access
        self._opened, self._finishing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"usage {self.key}", daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    @staticmethod
    def await_first_samples(samplers: Iterable["CounterSampler"]) -> None:
        deadline = time.monotonic() + _OPEN_TIMEOUT
        for sampler in samplers:
            sampler._opened.wait(max(deadline - time.monotonic(), 0))

    @staticmethod
    def finish(samplers: Collection["CounterSampler"]) -> None:
        """Have each take a last sample, and leave its container."""
        deadline = time.monotonic() + _CLOSE_TIMEOUT
        for sampler in samplers:
            sampler._finishing.set()
        for sampler in samplers:
            if sampler.samples:
                sampler._thread.join(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        try:
            for source, shell in self._shells():
                with closing(shell):
                    self._follow(source, shell)
                if self.samples or self._finishing.is_set():
                    return
            raise UsageUnavailable("no shell could read its counters")
        except KubetrialError as error:
            self.problem = str(error)
            log.debug("cannot sample %s: %s", self.key, error)
        finally:
            self._opened.set()

    def _shells(self) -> Iterator[tuple[UsageSource, RemoteCommand]]:
        """Ever more costly ways in. Each is asked for only if the one before gave nothing."""
        api, pod, container, access = self._api, self._pod, self._container, self._access
        if 0 < _limit(container, "memory") < _LEAST_MEMORY_LIMIT:
            raise UsageUnavailable("its memory limit leaves no room to enter it safely")
        script = ["sh", "-c", cgroup.SCRIPT, "kubetrial"]
        wanted = "process peaks" if access.process_peaks else ""
        if "exec" in access.sources:
            yield "exec", RemoteCommand(api, pod, container["name"], [*script, "", wanted])
        tried = set()
        while "ephemeral" in access.sources and (
            (user := access.users.guess(pod, container)) not in tried
        ):
            tried.add(user)
            beside = ephemeral.manifest(container, access.image, user)
            ephemeral.start(api, pod, beside)
            target = status_of(pod, container)["containerID"].rpartition("/")[2]
            yield "ephemeral", RemoteCommand(api, pod, beside["name"], [*script, target, wanted])

    def _follow(self, source: UsageSource, shell: RemoteCommand) -> None:
        while not self._api.stop.is_set():
            last = self._finishing.is_set()
            lines = shell.ask(cgroup.END)
            if user := cgroup.owner(lines):
                self._access.users.learn(self._container, user)
            sample = cgroup.parse(lines, time.time(), from_inside=source == "exec")
            if sample is None:
                return
            self.source = source
            self.samples.append(sample)
            self._opened.set()
            if last:
                return
            taken = 0 if self._access.steady else len(self.samples)
            self._finishing.wait(sample_interval(self._container, taken))


def sample_interval(container: Object, taken: int) -> float:
    """Seconds to the next sample: 1, up to 5 under a low CPU limit, and more in long trials."""
    allowed = _limit(container, "cpu") * _SHARE_OF_CPU_LIMIT
    seconds = min(max(_SAMPLE_CPU_SECONDS / allowed, 1), 5) if allowed else 1
    return seconds * (1 + taken // _SAMPLES_AT_FULL_RATE)


def status_of(pod: Object, container: Object) -> Object:
    return next((s for s in pods.statuses(pod) if s["name"] == container["name"]), {})


def seconds_running(status: Object, now: datetime) -> float:
    """The age of a running container, which is all that its counters cover."""
    started = dig(status, "state", "running", "startedAt")
    return max((now - parse_time(started)).total_seconds(), 0) if started else 0


def sample(api: Api, running: Iterable[Object], seconds: float) -> dict[ContainerKey, UsageReading]:
    """Watch live pods' containers for a while, changing nothing. It needs their shells."""
    access = Access(("exec",), "", ephemeral.ImageUsers(), process_peaks=True)
    now, ages = api.clock(), {}
    for pod in running:
        for container in lasting_containers(pod["spec"]):
            status = status_of(pod, container)
            if dig(status, "state", "running"):
                ages[CounterSampler(api, pod, container, access)] = seconds_running(status, now)
    samplers = list(ages)
    try:
        CounterSampler.await_first_samples(samplers)
        api.stop.sleep(seconds if any(not sampler.problem for sampler in samplers) else 0)
    finally:
        CounterSampler.finish(samplers)
    return {
        sampler.key: cgroup.summarize_life(list(sampler.samples), ages[sampler])
        for sampler in samplers
        if sampler.samples
    }


def _limit(container: Object, resource: str) -> float:
    """In cores or bytes, and 0 if there is none."""
    return float(parse_quantity(dig(container, "resources", "limits", resource, default=0)))
