"""What a workload's live pods were seen to do, from which source, and for how long.

`observation.py` reads it from the cluster. A load test sees only the work that it sends, so this is
the evidence for everything else that the service does.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kubetrial.kube.usage import UsageReading

Source = Literal["prometheus", "metrics-server", "sample"]
"""A `sample` is a reading of the containers' own counters."""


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
    prometheus: str | None = None
    """The URL of the Prometheus that had its history, without credentials."""
    pods_running: int = 0
    pods_read: int = 0
    """How many of the running pods had their own counters read."""
    notes: tuple[str, ...] = ()
    """What could not be read, and why."""


UNOBSERVED = Production(None, {})
