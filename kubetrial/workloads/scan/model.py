"""What a scan keeps of each workload."""

from dataclasses import dataclass, field

from kubetrial.spec.objects import Object, Ref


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
