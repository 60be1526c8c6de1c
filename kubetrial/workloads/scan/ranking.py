"""What each workload costs, what it might save and what puts it at risk. All of it is pure.

The estimate asks what the scheduler would reserve if each container requested its usage plus a
margin. Nobody has tried those figures: they only decide which workloads are worth tuning first.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass

from kubetrial.kube.usage.readings import UsageReading
from kubetrial.spec.objects import Object, Ref, dig, lasting_containers
from kubetrial.workloads.production import Production, Source
from kubetrial.workloads.reservation import (
    RESOURCES,
    SUFFIXES,
    Reservation,
    Resource,
    amount,
    request_of,
    reserved,
)
from kubetrial.workloads.scan.model import ListedWorkload
from kubetrial.workloads.scan.options import ScanOptions

_MARGIN = 1.15
_LEAST = {"cpu": 10, "memory": 16}
_THROTTLED = 0.25
_NEAR_LIMIT = 0.9


@dataclass(frozen=True)
class RankedWorkload:
    """One row of a scan: a workload's cost, its estimated saving, and whether it can be tuned."""

    ref: Ref
    monthly_cost: float
    estimated_saving: float
    risks: tuple[str, ...]
    reason: str | None
    """Why it cannot be tuned, if it cannot."""
    reserved: Reservation
    """For each pod."""
    usage: Production | None
    needs: str | None = None
    """What `tune` lacks for it, such as a load, if that has been looked into."""
    is_passed_over: bool = False
    """Whether it ranks too low for that to be looked into, and so gets no command."""

    @property
    def tunable(self) -> bool:
        return self.reason is None and self.needs is None

    @property
    def source(self) -> Source | None:
        return self.usage.source if self.usage else None

    @property
    def command(self) -> str | None:
        ref = self.ref
        command = f"kubetrial tune {ref.kind.lower()}/{ref.name} -n {ref.namespace}"
        return command if self.tunable and not self.is_passed_over else None

    def to_object(self) -> Object:
        return {
            "namespace": self.ref.namespace,
            "kind": self.ref.kind,
            "name": self.ref.name,
            "monthlyCost": round(self.monthly_cost, 2),
            "estimatedSaving": round(self.estimated_saving, 2),
            "risks": list(self.risks),
            "tunable": self.tunable,
            "reason": self.reason or self.needs,
            "command": self.command,
            "usageSource": self.source,
        }


def rank(
    workloads: Sequence[ListedWorkload], usage: Mapping[Ref, Production], options: ScanOptions
) -> list[RankedWorkload]:
    """Largest saving first, and then largest cost."""
    rows = (_row(workload, usage.get(workload.ref), options) for workload in workloads)
    return sorted(rows, key=lambda row: (-row.estimated_saving, -row.monthly_cost, row.ref))


def _row(
    workload: ListedWorkload, usage: Production | None, options: ScanOptions
) -> RankedWorkload:
    def cost(pod: Reservation) -> float:
        return workload.pods * options.prices.monthly(pod.cpu_millicores, pod.memory_mib)

    used = usage.containers if usage else {}
    today = reserved(workload.pod_spec)
    saving = cost(today) - cost(reserved(_fitted(workload, used)))
    risks = tuple(_risks(workload, used))
    return RankedWorkload(
        workload.ref, cost(today), max(saving, 0), risks, workload.obstacle, today, usage
    )


def _fitted(workload: ListedWorkload, used: Mapping[str, UsageReading]) -> Object:
    """The pod with its requests lowered to what it needs. Nothing is raised."""
    spec = deepcopy(workload.pod_spec)
    containers = lasting_containers(spec)
    for resource in RESOURCES:
        needs = [
            _need(resource, used.get(c["name"]), c["name"] in workload.oom_killed)
            for c in containers
        ]
        for holder, need in (*zip(containers, needs, strict=True), (spec, sum(needs))):
            if need < request_of(holder, resource):
                requests = holder["resources"].setdefault("requests", {})
                requests[resource] = f"{math.ceil(need)}{SUFFIXES[resource]}"
    return spec


def _need(resource: Resource, usage: UsageReading | None, oom_killed: bool) -> float:
    """Unbounded where it is unknown: a container that was held back wanted more than it used."""
    if usage is None:
        return math.inf
    if resource == "cpu":
        used, held_back = usage.cpu_millicores, _is_throttled(usage)
    else:
        used, held_back = usage.peak_memory_mib, oom_killed or usage.oom_killed
    return math.inf if held_back or used is None else max(used * _MARGIN, _LEAST[resource])


def _risks(workload: ListedWorkload, used: Mapping[str, UsageReading]) -> Iterator[str]:
    spec = workload.pod_spec
    containers = lasting_containers(spec)
    measured = [(each, used[each["name"]]) for each in containers if each["name"] in used]
    if workload.oom_killed or any(usage.oom_killed for _, usage in measured):
        yield "oom-killed"
    elif any(_near_limit(c, "memory", u.peak_memory_mib) for c, u in measured):
        yield "near-memory-limit"
    if any(
        _is_throttled(usage) or _near_limit(each, "cpu", usage.cpu_millicores)
        for each, usage in measured
    ):
        yield "throttled"
    if any(not (request_of(c, r) or request_of(spec, r)) for c in containers for r in RESOURCES):
        yield "no-requests"


def _is_throttled(usage: UsageReading) -> bool:
    return (usage.throttled_share or 0) >= _THROTTLED


def _near_limit(container: Object, resource: Resource, used: float | None) -> bool:
    limit = amount(resource, dig(container, "resources", "limits", resource))
    return 0 < limit * _NEAR_LIMIT < (used or 0)
