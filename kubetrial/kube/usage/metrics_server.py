"""Usage from the metrics API, which `kubectl top` shows.

It knows only the latest 15 s or so, and nothing of throttling. Its memory is the working set, which
includes page cache that was recently used.
"""

import logging
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

from kubetrial.errors import InfrastructureFault
from kubetrial.kube.client.api import Api, UnknownKind
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.usage.readings import ContainerKey, UsageReading, memory_growth
from kubetrial.spec.base import parse_duration
from kubetrial.spec.objects import Ref, parse_quantity, parse_time
from kubetrial.spec.usage import MIB

log = logging.getLogger(__name__)

GROUP = "metrics.k8s.io"


class Point(NamedTuple):
    """One answer about one container: its mean CPU between two times, and its memory at the end."""

    start: float
    end: float
    cpu_millicores: float
    memory_bytes: float


def read(api: Api, namespace: str) -> dict[ContainerKey, UsageReading]:
    """The latest figures in a namespace, or with none in all."""
    found = points(api, namespace)
    return {key: summarize([point], point.start, point.end) for key, point in found.items()}


def points(api: Api, namespace: str) -> dict[ContainerKey, Point]:
    """Empty if the API is not installed, is down or is forbidden."""
    try:
        listed = api.but(timeout=0).find(Ref(f"{GROUP}/v1beta1", "PodMetrics", namespace))
    except (UnknownKind, ApiError, InfrastructureFault) as error:
        log.debug("no usage from the metrics API: %s", error)
        return {}
    found = {}
    for pod in listed:
        end = parse_time(pod["timestamp"]).timestamp()
        for container in pod.get("containers") or ():
            if {"cpu", "memory"} <= (used := container.get("usage") or {}).keys():
                found[ContainerKey.of(pod, container["name"])] = Point(
                    end - parse_duration(pod["window"]),
                    end,
                    float(parse_quantity(used["cpu"]) * 1000),
                    float(parse_quantity(used["memory"])),
                )
    return found


def summarize(
    seen: Collection[Point], start: float, end: float, ready_at: float = 0
) -> UsageReading:
    """CPU comes only from points that lie mostly between the two times, once the pod was ready."""
    serving = [p for p in seen if p.start >= ready_at]
    cpu = [p.cpu_millicores for p in serving if start <= (p.start + p.end) / 2 <= end]
    memory = sorted((point.end, point.memory_bytes) for point in seen)
    # What it held before the load says nothing of its need.
    loaded = any(time >= start for time, _ in memory)
    peak = max(used for _, used in memory) / MIB if loaded else None
    growth = memory_growth(memory, start, end)
    return UsageReading(fmean(cpu) if cpu else None, peak, None, growth, peak_is_sampled=loaded)
