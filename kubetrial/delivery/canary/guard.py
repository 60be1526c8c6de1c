"""Watches pods that have new settings, and says within seconds when one is in trouble.

A canary's pod and the new pods of a rollout are guarded alike. The caller reads the pods about once
a second and asks for `Guard.harm`. It may add controls, which are pods with the old settings: what
they suffer too is not blamed on the change.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from kubetrial.kube.client.api import Api
from kubetrial.kube.status import pods
from kubetrial.kube.usage import ContainerKey, UsageReading, ephemeral
from kubetrial.kube.usage.cgroup import Sample, summarize
from kubetrial.kube.usage.counters import Access, CounterSampler, status_of
from kubetrial.spec.objects import Object, dig, lasting_containers
from kubetrial.spec.usage import MIB, UsageSource
from kubetrial.workloads.reservation import limit_of

HarmKind = Literal[
    "out of memory", "crash", "not ready", "memory", "throttling", "latency", "errors"
]

_NEARLY_FULL = 0.9
"""The share of its memory limit at which a container is stopped, before the kernel kills it."""
_FULLER = 0.03
"""By how much a container must be fuller than any control for that to be the change's doing."""
_STARVED, _MORE_STARVED = 0.5, 0.25
"""The share of the time for which a starved container is throttled, and its lead over controls."""
_SECONDS_UNDER_A_LOWER_LIMIT, _SECONDS_UNDER_THE_SAME_LIMIT = 5.0, 60.0
"""For how long throttling must last. Under an unchanged limit, one long job can explain it."""
_SCHEDULER_PERIOD = 0.1
_REOPEN_AFTER = 10.0


@dataclass(frozen=True)
class Harm:
    """A reason to take a pod out of service at once."""

    kind: HarmKind
    pod: str
    message: str
    """A clause that names the pod, such as `container web of pod web-1 ran out of memory`."""


@dataclass
class Strain:
    """The worst that the controls' containers of one name have been through."""

    cpu_limit: int = 0
    """In millicores, and 0 if they have none or there are no controls."""
    memory_share: float = 0
    throttled_share: dict[float, float] = field(default_factory=dict)
    """By the length of the stretch, in seconds."""

    def include(self, container: Object, samples: Sequence[Sample]) -> None:
        self.cpu_limit = limit_of(container, "cpu")
        self.memory_share = max(self.memory_share, _memory_share(container, samples))
        for seconds in (_SECONDS_UNDER_A_LOWER_LIMIT, _SECONDS_UNDER_THE_SAME_LIMIT):
            earlier = self.throttled_share.get(seconds, 0)
            self.throttled_share[seconds] = max(earlier, _throttled_share(samples, seconds))


def harm_in_status(pod: Object) -> Harm | None:
    """A container that was killed or has ended. An init container that is retried may recover."""
    name = pod["metadata"]["name"]
    lasting = {container["name"] for container in lasting_containers(pod["spec"])}
    has_failed = dig(pod, "status", "phase") == "Failed"
    for crash in pods.crashes(pod):
        if crash.out_of_memory:
            return Harm("out of memory", name, str(crash))
        if crash.container in lasting or has_failed:
            return Harm("crash", name, str(crash))
    for status in pods.statuses(pod):
        if status["name"] in lasting and dig(status, "state", "terminated"):
            return Harm("crash", name, f"container {status['name']} of pod {name} has ended")
    return None


def harm_in_counters(
    pod: str, container: Object, samples: Sequence[Sample], controls: Strain, ready_at: float | None
) -> Harm | None:
    """Memory that has run out or is about to, or lasting throttling since the pod was ready.

    Throttling at start-up is left out, as no user waits for it.
    """
    if not samples:
        return None
    subject = f"container {container['name']} of pod {pod}"
    memory_limit, cpu_limit = limit_of(container, "memory"), limit_of(container, "cpu")
    if samples[-1].oom_kills:
        message = f"a process in {subject} ran out of memory (limit {memory_limit}Mi)"
        return Harm("out of memory", pod, message)

    memory_share = _memory_share(container, samples)
    if memory_share >= max(_NEARLY_FULL, controls.memory_share + _FULLER):
        message = f"{subject} used {memory_share:.0%} of its memory limit of {memory_limit}Mi"
        return Harm("memory", pod, message)

    if ready_at is None:
        return None
    has_less_cpu = not controls.cpu_limit or cpu_limit < controls.cpu_limit
    seconds = _SECONDS_UNDER_A_LOWER_LIMIT if has_less_cpu else _SECONDS_UNDER_THE_SAME_LIMIT
    throttled = _throttled_share(samples, seconds, since=ready_at)
    if throttled >= max(_STARVED, controls.throttled_share.get(seconds, 0) + _MORE_STARVED):
        message = (
            f"{subject} was throttled at its CPU limit of {cpu_limit}m "
            f"for {throttled:.0%} of {seconds:g} s"
        )
        return Harm("throttling", pod, message)
    return None


def usage_between(samples: Sequence[Sample], start: float, end: float) -> UsageReading:
    """What a container used while it served. Its last sample may be from just before the end."""
    first = next((sample for sample in reversed(samples) if sample.time <= start), samples[0])
    received = None
    if first.received is not None and samples[-1].received is not None:
        received = samples[-1].received - first.received
    return replace(summarize(samples, start, end), received_bytes=received)


def bytes_a_second(samples: Sequence[Sample], since: float) -> float | None:
    """How fast a container's pod has received since then, if that is known."""
    first, last = next((s for s in samples if s.time >= since), samples[-1]), samples[-1]
    if first.received is None or last.received is None or last.uptime <= first.uptime:
        return None
    return (last.received - first.received) / (last.uptime - first.uptime)


def _memory_share(container: Object, samples: Sequence[Sample]) -> float:
    limit = limit_of(container, "memory")
    return samples[-1].memory / (limit * MIB) if limit and samples else 0


def _throttled_share(samples: Sequence[Sample], seconds: float, since: float = 0) -> float:
    """The share of the latest stretch of that length in which it was throttled, or 0 if unknown.

    It is a share of the time, and not of the periods in which the container ran. One that is nearly
    idle may be throttled in most of its few periods, and do no harm.
    """
    for earlier in reversed(samples):
        if earlier.time < since:
            break
        elapsed = samples[-1].uptime - earlier.uptime
        if elapsed >= seconds:
            periods = samples[-1].throttled_periods - earlier.throttled_periods
            return min(periods * _SCHEDULER_PERIOD / elapsed, 1)
    return 0


class Guard:
    """Keeps sampling the containers of the pods that it is shown, until it is closed."""

    def __init__(
        self, api: Api, sources: tuple[UsageSource, ...] = ("exec",), image: str = ""
    ) -> None:
        """With the source `ephemeral`, a container with no shell gets one of `image` beside it."""
        self._api = api
        self._access = Access(sources, image, ephemeral.ImageUsers(), steady=True)
        self._samplers: dict[ContainerKey, CounterSampler] = {}
        self._opened_at: dict[ContainerKey, float] = {}
        self._earlier_samples: dict[ContainerKey, list[Sample]] = defaultdict(list)
        self._strains: dict[str, Strain] = defaultdict(Strain)
        self._ready_at: dict[str, float] = {}

    def harm(self, changed: Sequence[Object], controls: Sequence[Object] = ()) -> Harm | None:
        """The first trouble of any changed pod. Pods that are being deleted are passed over."""
        for control in controls:
            if not pods.is_leaving(control):
                for container in self._sampled_containers(control):
                    samples = self.samples(control, container["name"])
                    self._strains[container["name"]].include(container, samples)
        for pod in changed:
            if not pods.is_leaving(pod) and (harm := self._harm_to(pod)):
                return harm
        return None

    def samples(self, pod: Object, container: str) -> list[Sample]:
        """Every sample of a container so far, oldest first."""
        key = ContainerKey.of(pod, container)
        sampler = self._samplers.get(key)
        return self._earlier_samples[key] + (sampler.samples if sampler else [])

    def problem(self, pod: Object, container: str) -> str:
        """Why a container cannot be sampled, if it cannot."""
        sampler = self._samplers.get(ContainerKey.of(pod, container))
        return sampler.problem if sampler else ""

    def close(self) -> None:
        CounterSampler.finish(list(self._samplers.values()))

    def _harm_to(self, pod: Object) -> Harm | None:
        name = pod["metadata"]["name"]
        if harm := harm_in_status(pod):
            return harm
        if pods.condition(pod, "ContainersReady").get("status") == "True":
            self._ready_at.setdefault(name, time.time())
        elif name in self._ready_at:
            return Harm("not ready", name, f"pod {name} failed its readiness probe")
        for container in self._sampled_containers(pod):
            samples, strain = self.samples(pod, container["name"]), self._strains[container["name"]]
            if harm := harm_in_counters(name, container, samples, strain, self._ready_at.get(name)):
                return harm
        return None

    def _sampled_containers(self, pod: Object) -> list[Object]:
        """The pod's running containers, each of which now has a sampler."""
        running = []
        for container in lasting_containers(pod["spec"]):
            if dig(status_of(pod, container), "state", "running"):
                self._keep_sampling(pod, container)
                running.append(container)
        return running

    def _keep_sampling(self, pod: Object, container: Object) -> None:
        """A stream through the API server does not last for ever, so one that ends is reopened."""
        key = ContainerKey.of(pod, container["name"])
        if sampler := self._samplers.get(key):
            is_hopeless = not (sampler.samples or self._earlier_samples[key])
            is_recent = time.monotonic() - self._opened_at[key] < _REOPEN_AFTER
            if sampler.is_running or is_hopeless or is_recent:
                return
            self._earlier_samples[key] += sampler.samples
        self._samplers[key] = CounterSampler(self._api, pod, container, self._access)
        self._opened_at[key] = time.monotonic()
