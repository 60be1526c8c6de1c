"""What the application used during a trial, as the store, templates and reports all see it.

`kubetrial.kube.usage` measures them. A figure that could not be measured is None, never 0.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from kubetrial.spec.sandbox import SandboxReport

UsageSource = Literal["exec", "ephemeral", "prometheus", "metrics-server"]

MIB = 2**20
IDLE_MILLICORES = 20
"""A container may use this much CPU with no load at all."""


class WorkloadFigures(BaseModel):
    """The base of the measured figures about one workload. Their JSON form is stored."""

    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, defer_build=True
    )

    workload: str
    kind: str


class ContainerUsage(WorkloadFigures):
    """What one container used and requested, in one pod of its workload."""

    container: str
    cpu_millicores: float | None = None
    """The mean under load, over the pods."""
    peak_memory_mib: Annotated[float | None, Field(alias="peakMemoryMiB")] = None
    """The most that any pod needed since it started, without reclaimable page cache."""
    peak_is_sampled: bool = False
    """Whether that is only the highest of some samples, between which it may have been more."""
    throttled_share: float | None = None
    """Of the scheduler periods in which it ran under load, those in which it hit its CPU limit."""
    memory_growth_mib_per_minute: Annotated[
        float | None, Field(alias="memoryGrowthMiBPerMinute")
    ] = None
    """How fast memory was climbing when the load ended, or 0 if it had levelled off."""
    memory_creep_mib_per_minute: Annotated[float | None, Field(alias="memoryCreepMiBPerMinute")] = (
        None
    )
    """The same for any rise towards the end, even a slow or a halting one, if the load was long."""
    oom_killed: bool = False
    received_bytes: float | None = None
    """What all the pods together received under load, without packets' headers and probes."""
    cpu_request_millicores: float | None = None
    memory_request_mib: Annotated[float | None, Field(alias="memoryRequestMiB")] = None
    cpu_limit_millicores: float | None = None
    memory_limit_mib: Annotated[float | None, Field(alias="memoryLimitMiB")] = None
    source: UsageSource | None = None

    @property
    def late_growth(self) -> float:
        """MiB a minute by which memory still rose at the end, by the finer figure that there is."""
        creep = self.memory_creep_mib_per_minute
        return (self.memory_growth_mib_per_minute or 0) if creep is None else creep


class PodCount(WorkloadFigures):
    """How many pods a workload ran during the window, which varies under an autoscaler."""

    mean: float
    min: int
    max: int
    pod_seconds: float


@dataclass(frozen=True)
class TrialUsage:
    """Everything that was measured of the application in one trial."""

    containers: tuple[ContainerUsage, ...] = ()
    pod_counts: tuple[PodCount, ...] = ()
    startup_seconds: float | None = None
    """From its first container's start until it was ready, for the slowest pod."""
    sandbox: SandboxReport | None = None


UNMEASURED = TrialUsage()
