"""What a scan keeps of each workload, and what it learns of each container's usage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kubetrial.spec.objects import Object, Ref

Source = Literal["prometheus", "metrics-server", "sample"]
BATCH_KINDS = ("Job", "CronJob")


@dataclass
class ListedWorkload:
    """The little that a scan keeps of a workload and its pods, so that thousands fit in memory."""

    ref: Ref
    pod_spec: Object
    """Just the resources. Those of a live pod if there is one, as admission may have added some."""
    pods: float
    """How many run at once on average over a month. For Jobs this is a fraction."""
    obstacle: str | None = None
    """Why `tune` cannot take it."""
    running: list[str] = field(default_factory=list)
    """The names of its running pods."""
    oom_killed: set[str] = field(default_factory=set)
    """The containers whose status shows that they ran out of memory."""


@dataclass(frozen=True)
class ContainerNeed:
    """What one container of a workload uses, in whichever of its pods uses most."""

    cpu_millicores: float
    """From history, the level that it passes only in its busiest 5% of the time."""
    memory_mib: float
    """The highest working set that was seen."""
    throttled: float = 0
    """The share of scheduling periods in which it reached its CPU limit."""
    oom_killed: bool = False


@dataclass(frozen=True)
class WorkloadUsage:
    """The usage of a workload's containers by name, and where the figures come from."""

    source: Source
    containers: Mapping[str, ContainerNeed]
    hours: float = 0
    """For how long Prometheus saw it running. The other sources see only a moment."""
