"""What a workload's live pods were seen to do, from which source, and for how long.

`observation.py` reads it from the cluster. A load test sees only the work that it sends, so this is
the evidence for everything else that the service does. The functions here turn it into floors:

- A request never falls below what the live pods used, plus headroom.
- A limit falls only as far as a week of evidence or a passed canary supports.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from kubetrial.kube.usage import UsageReading
from kubetrial.spec.experiment import Floor
from kubetrial.spec.objects import Object, lasting_containers
from kubetrial.workloads.reservation import RESOURCES, Resource, limit_of

Source = Literal["prometheus", "metrics-server", "sample"]
"""A `sample` is a reading of the containers' own counters."""

LEAST_HEADROOM = 15
"""The percentage by which a floor lies above what was seen, unless the user asks for more."""
CPU_TOLERANCE = 0.15
"""The share within which two figures of CPU count as the same."""

_WEEK_HOURS = 0.98 * 7 * 24  # a Prometheus that restarts misses a few scrapes
_THROTTLED = 0.25
_SLACK = {"cpu": (CPU_TOLERANCE, 15), "memory": (0.05, 4)}
"""The share, or else the amount, by which use may grow before a floor is raised."""
_FALLEN = 0.7
"""The share of an earlier figure below which history shows that less is needed now."""


@dataclass(frozen=True)
class Production:
    """The usage of a workload's live containers, and where the figures come from."""

    source: Source | None
    """The one that saw the most, or None if nothing could be read."""
    containers: Mapping[str, UsageReading]
    """By name, each in whichever pod used most. From history, CPU is that of the busy hours."""
    hours: float = 0
    """How long the source has watched. A container's counters cover only its own life."""
    total_cpu_millicores: Mapping[str, float] = field(default_factory=dict)
    """By container, the CPU of all the pods together."""
    highest_cpu_millicores: Mapping[str, float] = field(default_factory=dict)
    """By container, the most that any pod used over five minutes. Only history knows it."""
    prometheus: str | None = None
    """The URL of the Prometheus that had its history, without credentials."""
    pods_running: int = 0
    pods_read: int = 0
    """How many of the running pods had their own counters read."""
    notes: tuple[str, ...] = ()
    """What could not be read, and why."""

    @property
    def has_a_week(self) -> bool:
        return self.hours >= _WEEK_HOURS

    @property
    def watched(self) -> str:
        """How long it was watched, in words."""
        if self.hours >= 48:
            return f"{self.hours / 24:.1f} days"
        if self.hours >= 2:
            return f"{self.hours:.0f} hours"
        return f"{self.hours * 60:.0f} min" if self.hours * 60 >= 1 else "under a minute"


UNOBSERVED = Production(None, {})


def floors_of(production: Production, headroom: float) -> tuple[Floor, ...]:
    """A floor for each figure that is known. `headroom` is the percentage to keep above it."""
    floors = []
    for name, reading in sorted(production.containers.items()):
        if reading.cpu_millicores is not None:
            throttled = (reading.throttled_share or 0) >= _THROTTLED
            highest = production.highest_cpu_millicores.get(name)
            floors.append(
                Floor(
                    container=name,
                    resource="cpu",
                    used=math.ceil(round(reading.cpu_millicores, 3)),
                    limit=None if throttled else _supported_limit(production, highest, headroom),
                )
            )
        if reading.peak_memory_mib is not None or reading.oom_killed:
            # Counters alone do not say how much of their peak was cache, so a limit covers it all.
            from_history = production.source == "prometheus"
            peak = reading.peak_memory_mib if from_history else reading.peak_with_cache_mib
            supported = _supported_limit(production, peak, headroom)
            floors.append(
                Floor(
                    container=name,
                    resource="memory",
                    used=math.ceil(reading.peak_memory_mib or 0),
                    limit=None if reading.oom_killed else supported,
                    exhausted=reading.oom_killed,
                )
            )
    return tuple(floors)


def floor_of(
    floors: Sequence[Floor], pod_spec: Object, container: str, resource: Resource
) -> Floor | None:
    """A container's floor. For the empty name it is the pod's own: the sum of its containers'."""
    names = [container] if container else [each["name"] for each in lasting_containers(pod_spec)]
    known = [floor for floor in floors if floor.resource == resource and floor.container in names]
    if not known:
        return None
    supported = [floor.limit for floor in known if floor.limit is not None]
    return Floor(
        container=container,
        resource=resource,
        used=sum(floor.used for floor in known),
        limit=sum(supported) if len(supported) == len(names) else None,
        exhausted=any(floor.exhausted for floor in known),
    )


def _supported_limit(production: Production, peak: float | None, headroom: float) -> int | None:
    if peak is None or not production.has_a_week:
        return None
    return with_headroom(peak, headroom)


def with_headroom(used: float, headroom: float) -> int:
    return math.ceil(round(used * (1 + max(headroom, LEAST_HEADROOM) / 100), 3))


def after_canary(floors: Sequence[Floor], pod_spec: Object) -> tuple[Floor, ...]:
    """The floors, given that a canary with this spec has passed on production's own traffic.

    Its limits are then supported, however little else is known. No request's floor moves.
    """
    known = {(floor.container, floor.resource): floor for floor in floors}
    for container in lasting_containers(pod_spec):
        for resource in RESOURCES:
            if limit := limit_of(container, resource):
                key = container["name"], resource
                floor = known.get(key, Floor(container=container["name"], resource=resource))
                known[key] = floor.model_copy(update={"limit": min(limit, floor.limit or limit)})
    return tuple(known[key] for key in sorted(known))


def steadied(
    floors: Sequence[Floor], earlier: Sequence[Floor], production: Production
) -> tuple[Floor, ...]:
    """The floors, with each earlier one in its place for as long as it still covers production.

    Live figures move all the time, and every change to a floor would start a new round. Earlier
    floors must be for the same version of the workload. They also remember a peak that a restart
    has since wiped from the counters.
    """
    result = {(floor.container, floor.resource): floor for floor in floors}
    for old in earlier:
        key = old.container, old.resource
        new = result.get(key, Floor(container=old.container, resource=old.resource))
        newly_killed = new.exhausted and not old.exhausted
        if newly_killed or not still_covers(old.used, new.used, old.resource, production):
            continue
        exhausted = new.exhausted or (old.exhausted and not production.has_a_week)
        limit = None if exhausted else new.limit
        if limit and old.limit and still_covers(old.limit, limit, old.resource, production):
            limit = old.limit
        result[key] = old.model_copy(update={"limit": limit, "exhausted": exhausted})
    return tuple(result.values())


def still_covers(earlier: float, now: float, resource: Resource, production: Production) -> bool:
    """Only a week of evidence can show that less is needed than was once seen."""
    share, least = _SLACK[resource]
    has_grown = now > earlier + max(share * earlier, least)
    has_fallen = production.has_a_week and now < _FALLEN * earlier - least
    return not (has_grown or has_fallen)
