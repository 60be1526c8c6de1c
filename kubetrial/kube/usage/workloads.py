"""Pure sums over a workload's pods: their usage, their number over time, and their start-up."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from kubetrial.kube.labels import GATE
from kubetrial.kube.status import pods
from kubetrial.kube.usage.readings import UsageReading
from kubetrial.spec.objects import Object, Ref, dig, lasting_containers, parse_quantity, parse_time
from kubetrial.spec.usage import MIB, ContainerUsage, PodCount, UsageSource

_BYTES_OF_A_PROBE = 112
"""The kubelet's request line and headers, without the path."""


@dataclass
class Stay:
    """When a pod came, became ready and left. By default, it serves from first to last."""

    came_at: float = 0
    ready_at: float = 0
    left_at: float = math.inf

    def seconds_there(self, start: float, end: float) -> float:
        return max(min(self.left_at, end) - max(self.came_at, start), 0)

    def seconds_ready(self, start: float, end: float) -> float:
        return self.seconds_there(max(self.ready_at, start), end)


def weighted_by_stay(
    readings: Sequence[UsageReading], stays: Sequence[Stay], start: float, end: float
) -> list[UsageReading]:
    """Weights each pod's CPU, so that their mean times the mean number of pods is what all used.

    An HPA adds and removes pods under load. Like an HPA, this takes no start-up for load.
    """
    known = {
        index: stay
        for index, (reading, stay) in enumerate(zip(readings, stays, strict=True))
        if reading.cpu_millicores is not None or not stay.seconds_ready(start, end)
    }
    pod_seconds = sum(stay.seconds_there(start, end) for stay in known.values())
    weighted = list(readings)
    if pod_seconds and any(reading.cpu_millicores is not None for reading in readings):
        for index, stay in known.items():
            weight = stay.seconds_ready(start, end) * len(known) / pod_seconds
            cpu = (readings[index].cpu_millicores or 0) * weight
            weighted[index] = replace(readings[index], cpu_millicores=cpu)
    return weighted


def container_usage(
    workload: Ref,
    container: Object,
    readings: Sequence[UsageReading],
    source: UsageSource | None,
    *,
    oom_killed: bool,
) -> ContainerUsage:
    """One container's readings in several pods, as those of one pod."""

    def amount(field: str, resource: str, unit: float) -> float | None:
        given = dig(container, "resources", field, resource)
        return None if given is None else float(parse_quantity(given)) / unit

    peaks = [reading.peak_memory_mib for reading in readings]
    if oom_killed:  # it reached its limit, though hardly ever while being sampled
        peaks.append(amount("limits", "memory", MIB))
    return ContainerUsage(
        workload=workload.name,
        kind=workload.kind,
        container=container["name"],
        cpu_millicores=_known(fmean, (r.cpu_millicores for r in readings)),
        peak_memory_mib=_known(max, peaks),
        peak_is_sampled=any(reading.peak_is_sampled for reading in readings) and not oom_killed,
        throttled_share=_known(fmean, (r.throttled_share for r in readings), digits=3),
        memory_growth_mib_per_minute=_known(
            max, (r.memory_growth_mib_per_minute for r in readings)
        ),
        memory_creep_mib_per_minute=_known(max, (r.memory_creep_mib_per_minute for r in readings)),
        oom_killed=oom_killed,
        cpu_request_millicores=_known(max, [amount("requests", "cpu", 0.001)]),
        memory_request_mib=_known(max, [amount("requests", "memory", MIB)]),
        cpu_limit_millicores=_known(max, [amount("limits", "cpu", 0.001)]),
        memory_limit_mib=_known(max, [amount("limits", "memory", MIB)]),
        source=source,
    )


def received_bytes(
    all_pods: Sequence[Object], readings: Sequence[UsageReading], seconds: float
) -> float | None:
    """What a workload's pods received besides their probes. Not every pod need have a reading."""
    mean = _known(fmean, (reading.received_bytes for reading in readings))
    if mean is None:
        return None
    for container in lasting_containers(all_pods[0]["spec"]):
        for probe in filter(None, map(container.get, ("livenessProbe", "readinessProbe"))):
            if request := probe.get("httpGet") or probe.get("grpc"):
                size = _BYTES_OF_A_PROBE + len(request.get("path", ""))
                mean -= size * seconds / probe.get("periodSeconds", 10)
    return round(max(mean, 0) * len(all_pods))


def pod_count(
    workload: Ref, changes: Sequence[tuple[float, int]], start: float, end: float
) -> PodCount:
    """Sum up (time, pods from then on) between two times. The first count also holds before it."""
    at_start = next((n for time, n in reversed(changes) if time <= start), changes[0][1])
    steps = [(start, at_start), *((time, n) for time, n in changes if start < time < end)]
    seconds = sum(n * (until - time) for (time, n), (until, _) in pairwise([*steps, (end, 0)]))
    return PodCount(
        workload=workload.name,
        kind=workload.kind,
        mean=round(seconds / (end - start), 3) if end > start else at_start,
        min=min(n for _, n in steps),
        max=max(n for _, n in steps),
        pod_seconds=round(seconds, 1),
    )


def startup_seconds(pod: Object) -> float | None:
    """From the start of its first container until it was ready. Kubernetes keeps whole seconds."""
    starts = [
        parse_time(state["startedAt"])
        for status in pods.statuses(pod)
        if status["name"] != GATE
        for field in ("state", "lastState")
        for state in status.get(field, {}).values()
        if state.get("startedAt") and state.get("reason") != "StartError"
    ]
    if not (starts and pods.is_ready(pod)):
        return None
    ready = parse_time(pods.condition(pod, "Ready")["lastTransitionTime"])
    return max((ready - min(starts)).total_seconds(), 0)


def _known(
    combine: Callable[[list[float]], float], values: Iterable[float | None], digits: int = 2
) -> float | None:
    known = [value for value in values if value is not None]
    return round(combine(known), digits) if known else None
