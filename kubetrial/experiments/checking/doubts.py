"""What is wrong with a change that no load test can show: lower caps, and less room for a peak."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kubetrial.experiments.checking.change import ProposedChange, holders
from kubetrial.experiments.tuning.evidence import WAYS_TO_A_LOWER_LIMIT
from kubetrial.kube.status.workloads import desired_pods
from kubetrial.spec.experiment import Floor
from kubetrial.spec.objects import Object
from kubetrial.workloads.containers import admitted_spec
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.production import floor_of
from kubetrial.workloads.reservation import (
    RESOURCES,
    SUFFIXES,
    Resource,
    limit_of,
    request_of,
    stages,
)
from kubetrial.workloads.runtimes import Amount, Tuning, find_tuning
from kubetrial.workloads.scaling import capacity_resources

_NODE_MIB = 2**20
"""Stands for the memory of the node, by which a runtime with no limit sizes its heap."""


def limit_doubts(change: ProposedChange, floors: Sequence[Floor]) -> list[str]:
    """A sentence on the limits and heaps that fall further than production's evidence supports."""
    lowered = [*_lowered_limits(change, floors), *_lowered_heaps(change, floors)]
    if not lowered:
        return []
    return [
        f"It lowers {', and '.join(lowered)}. Work that the load lacks may need more; "
        f"keep today's, {WAYS_TO_A_LOWER_LIMIT}."
    ]


def _lowered_limits(change: ProposedChange, floors: Sequence[Floor]) -> Iterator[str]:
    before = admitted_spec(change.found)
    today = dict(holders(before))
    for name, holder in holders(admitted_spec(change.after)):
        for resource in RESOURCES if name in today else ():
            limit, unit = limit_of(holder, resource), SUFFIXES[resource]
            floor = floor_of(floors, before, name, resource)
            supported = floor.limit if floor and floor.limit is not None else math.inf
            if 0 < limit < min(limit_of(today[name], resource) or math.inf, supported):
                whose = f"container {name}" if name else "the pod"
                evidence = f", where a week's evidence supports {supported}{unit}"
                lowered = f"the {resource} limit of {whose} to {limit}{unit}"
                yield lowered + (evidence if supported < math.inf else "")


def _lowered_heaps(change: ProposedChange, floors: Sequence[Floor]) -> Iterator[str]:
    spec = admitted_spec(change.found)
    for name, (before, after) in runtimes_of(change).items():
        floor = floor_of(floors, spec, name, "memory")
        supported = floor.used if floor and floor.limit is not None else math.inf
        if 0 < after.cap_mib < min(before.cap_mib or math.inf, supported):
            yield f"the cap on the {after.runtime} heap of container {name} to {after.cap_mib}Mi"


def runtimes_of(change: ProposedChange) -> dict[str, tuple[Tuning, Tuning]]:
    """By container, its runtime's settings before and after the change, where both are known."""
    config_maps = dict(change.found.config_maps)
    for obj in (*change.created, *(now for _, now in change.others)):
        if obj["kind"] == "ConfigMap":
            config_maps[obj["metadata"]["name"]] = obj.get("data") or {}
    before = _runtimes(change.found)
    after = _runtimes(replace(change.after, config_maps=config_maps))
    return {name: (before[name], after[name]) for name in before if name in after}


def _runtimes(workload: Workload) -> dict[str, Tuning]:
    spec, runtimes = admitted_spec(workload), {}
    for container in next(stages(spec)):
        memory = limit_of(container, "memory") or limit_of(spec, "memory") or _NODE_MIB
        # The live command line has today's flags, and would hide a change to them.
        process = workload.processes.get(container["name"])
        tuning = find_tuning(
            container,
            memory=Amount("", memory),
            cpu=Amount("", 1),
            config_maps=workload.config_maps,
            volumes=spec.get("volumes", ()),
            process=process and replace(process, command_line=()),
        )
        if tuning:
            runtimes[container["name"]] = tuning
    return runtimes


def capacity_doubts(change: ProposedChange) -> Iterator[str]:
    workload = change.found
    if workload.unshared_claims and desired_pods(change.workload) > desired_pods(workload.workload):
        yield (
            f"Only one node can mount claim {workload.unshared_claims[0]}, so a pod that is added "
            "may never start. Keep today's replicas."
        )
    today = workload.autoscaler
    if today is None:
        return
    most_today, most = today["spec"]["maxReplicas"], change.autoscaler["spec"]["maxReplicas"]
    needed = 0
    for resource in capacity_resources(today):
        was, now = (_requested(admitted_spec(each), resource) for each in (workload, change.after))
        needed = max(needed, math.ceil(most_today * was / now) if was and now else 0)
    if most < needed:
        yield (
            f"HPA {today['metadata']['name']} stops at {most} pods, which would have "
            f"{most / needed:.0%} of today's capacity for a peak. Add --set max_replicas={needed}."
        )


def _requested(pod_spec: Object, resource: Resource) -> int:
    serving = sum(request_of(container, resource) for container in next(stages(pod_spec)))
    return request_of(pod_spec, resource) or serving
