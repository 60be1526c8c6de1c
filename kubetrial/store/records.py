"""What the store holds, as frozen values. Their JSON forms are part of the stored format."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from kubetrial.files.inference import with_meaning
from kubetrial.redaction import redact_data
from kubetrial.spec import Assignments, Experiment
from kubetrial.spec.load_report import LoadReport
from kubetrial.spec.objects import Object, PatchType
from kubetrial.spec.reasons import Reason
from kubetrial.spec.sandbox import SandboxReport
from kubetrial.spec.scheduling import Scheduling
from kubetrial.spec.trial import LoadSummary
from kubetrial.spec.usage import ContainerUsage, PodCount


class TrialRole(StrEnum):
    """Why a trial is run."""

    BASELINE = "baseline"
    SEARCH = "search"
    CONFIRM = "confirm"
    CONTROL = "control"
    """The baseline again, for the search's trials beside it to be judged by."""
    SOAK = "soak"
    """One long run, which shows whether memory levels off."""


class TrialPhase(StrEnum):
    """How far a trial has come."""

    CREATED = "Created"
    SETTING_UP = "Setting up"
    PATCHING = "Patching"
    WAITING = "Waiting"
    RUNNING = "Running"
    CAPTURING = "Capturing"
    COMPLETED = "Completed"
    FAILED = "Failed"
    RETRYING = "Retrying"
    INTERRUPTED = "Interrupted"


class ExperimentPhase(StrEnum):
    """How far an experiment has come. `RESTORING` is announced, but never stored."""

    CREATED = "Created"
    RUNNING = "Running"
    PAUSING = "Pausing"
    PAUSED = "Paused"
    RESTORING = "Restoring"
    COMPLETED = "Completed"
    FAILED = "Failed"
    STOPPED = "Stopped"
    FREED = "Freed"
    DESTROYED = "Destroyed"


class HostingPhase(StrEnum):
    """What is happening to a hosting deployment."""

    CREATED = "Created"
    RECONCILING = "Reconciling"
    IN_SERVICE = "InService"
    UNDER_EXPERIMENT = "UnderExperiment"
    PAUSED = "Paused"
    DELETING = "Deleting"
    FAILED = "Failed"
    STOPPED = "Stopped"
    FREED = "Freed"
    DESTROYED = "Destroyed"


LOCAL = "local"

Wanted = Literal["run", "pause", "free", "destroy"]
ConditionType = Literal[
    "SetupCreated", "Patched", "Stable", "Observed", "Complete", "Failed", "SetupDeleted"
]


def now() -> datetime:
    return datetime.now(UTC)


class Record(BaseModel):
    """The base of stored values, which are frozen and have camel-case keys in JSON."""

    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, defer_build=True
    )

    def to_object(self) -> Object:
        return self.model_dump(mode="json", by_alias=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Identity(NamedTuple):
    """What makes an experiment the same one from run to run."""

    cluster: str
    """The API server's address, or `LOCAL`."""
    namespace: str
    name: str

    @property
    def subject(self) -> str:
        """The key of its lock and its journal."""
        return f"experiment {self.cluster} {self.namespace} {self.name}"

    def __str__(self) -> str:
        if self.cluster == LOCAL:
            return f"{self.name} (local)"
        return f"{self.namespace}/{self.name} on {self.cluster}"


class RunSettings(Record):
    """How an experiment is run, beyond what its file says."""

    seed: int = 0
    confirm: int = 3
    context: str | None = None
    allow_cluster_roles: bool = False
    scheduler: Scheduling | None = None
    file_budget: int | None = None
    """The file's own budget, if the run was given another."""


class ExperimentRecord(Record):
    """One round of an experiment, as stored."""

    id: int
    uid: str
    cluster: str
    namespace: str
    name: str
    round: int
    """Counts from 1. Starting afresh adds a round and keeps the earlier ones."""
    definition: Annotated[Experiment, AfterValidator(with_meaning)]
    settings: RunSettings
    generation: int
    """Rises whenever the definition, the settings or `wanted` change."""
    wanted: Wanted
    phase: ExperimentPhase
    message: str
    recommendation: Object | None
    obstacle: str = ""
    """What kept its last run from a proof, as one of `search.recommendation.Obstacle`."""
    created_at: datetime

    @property
    def identity(self) -> Identity:
        return Identity(self.cluster, self.namespace, self.name)


class Condition(Record):
    """Says whether one step of a trial is planned, under way or done."""

    type: ConditionType
    status: Literal["Unknown", "False", "True"]
    """Planned, under way, or done."""
    last_probe_time: datetime
    last_transition_time: datetime
    reason: str = ""
    message: str = ""


class PatchOperation(Record):
    """One patch as a trial applied it, kept to be shown."""

    target_ref: dict[str, str]
    patch_type: PatchType
    data: Annotated[Any, AfterValidator(redact_data)]
    attempts_remaining: int
    wait: bool


class TrialValue(Record):
    """What one metric measured in one trial."""

    name: str
    value: float
    error: float | None = None
    attempts_remaining: int = 0
    note: str = ""
    """What is behind the number, such as the routes that it counts."""


class TrialRecord(Record):
    """One trial as stored: its settings, its progress and its result."""

    number: int
    role: TrialRole
    assignments: Assignments
    requested: bool = False
    """A user gave its assignments, so it comes on top of the budget."""
    attempt: int = 0
    namespace: str = ""
    context: str = ""
    """Its worker's kubeconfig context, if that is not the experiment's own."""
    phase: TrialPhase = TrialPhase.CREATED
    fault: Literal["configuration", "infrastructure"] | None = None
    """Whose fault a failure is."""
    reason: str = ""
    message: str = ""
    logs: str = ""
    values: tuple[TrialValue, ...] = ()
    conditions: tuple[Condition, ...] = ()
    patch_operations: tuple[PatchOperation, ...] = ()
    started_at: datetime | None = None
    """When setup began."""
    finished_at: datetime | None = None
    """When teardown ended."""
    start_time: datetime | None = None
    """The start of the window that the values describe."""
    completion_time: datetime | None = None
    usage: tuple[ContainerUsage, ...] | None = None
    pod_counts: tuple[PodCount, ...] | None = None
    startup_seconds: float | None = None
    load: LoadSummary | None = None
    """The load that it bore, if the experiment says."""
    load_report: LoadReport | None = None
    """What the load saw, if a metric compares that with the baseline."""
    sandbox: SandboxReport | None = None
    """What its sandbox was seen to block, if it ran in one."""
    broken_metric: str = ""
    """The metric whose bound it broke, if that is why it failed."""

    @property
    def decided(self) -> bool:
        return self.phase in (TrialPhase.COMPLETED, TrialPhase.FAILED)

    @property
    def in_search(self) -> bool:
        """Whether it is one of the search's own trials, and no repeat of one."""
        return self.role in (TrialRole.BASELINE, TrialRole.SEARCH)

    @property
    def counts(self) -> bool:
        """Whether the trial's outcome is due to its assignments, so that the search may use it."""
        return self.decided and self.fault != "infrastructure"

    @property
    def lacked_room(self) -> bool:
        """Whether it was lost because the cluster was too busy to start it, or to keep it."""
        return self.fault == "infrastructure" and self.reason in (
            Reason.CLUSTER_FULL,
            Reason.EVICTED,
        )

    @property
    def measured(self) -> dict[str, float]:
        return {value.name: value.value for value in self.values}

    def passed(self, condition_type: ConditionType) -> bool:
        return any(c.type == condition_type and c.status == "True" for c in self.conditions)
