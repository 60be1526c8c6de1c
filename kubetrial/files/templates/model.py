"""What goes into templates, and what comes out of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from kubetrial.spec import Assignments, Selector, SetupTask
from kubetrial.spec.objects import Object, PatchType, Ref
from kubetrial.spec.usage import UNMEASURED, TrialUsage

LabelRole = Literal["trialRun", "trialSetup", "trialResource"]


@dataclass(frozen=True)
class RenderedPatch:
    """A patch with one trial's assignments filled in, and the object that it applies to."""

    target: Ref
    """Complete but for the name if there is a selector, and the version if the kind is unknown."""
    selector: Selector | None
    type: PatchType
    data: Any
    """The parsed patch, or None if the template produced nothing."""
    conditions: tuple[str, ...] | None
    """The patch's own readiness gates, or None for the usual check."""
    for_job: bool = False
    """Whether the target is the trial's Job, into which the patch is already merged."""
    trial_only: bool = False

    @property
    def shown(self) -> Any:
        """The data as it may be shown and stored: a Secret's is masked."""
        return "***" if self.target.kind == "Secret" else self.data


@dataclass(frozen=True)
class HelmSetting:
    """One rendered value for `helm --set` or `--set-string`."""

    name: str
    value: str
    force_string: bool


@dataclass(frozen=True)
class RenderedSetup:
    """A setup task with its Helm values rendered for one trial."""

    task: SetupTask
    helm_values: tuple[HelmSetting, ...]


@dataclass(frozen=True)
class RenderedTrial:
    """One trial with its assignments filled in: all that a cluster or a local machine needs."""

    name: str
    namespace: str
    target_namespace: str
    assignments: Assignments
    environment: dict[str, str]
    """The assignments as environment variables."""
    labels: dict[LabelRole, dict[str, str]]
    """The labels for each sort of thing that the trial creates."""
    setup: tuple[RenderedSetup, ...]
    patches: tuple[RenderedPatch, ...]
    """In the order in which they are applied: ConfigMaps and Secrets first."""
    job: Object
    idle_seconds: float | None
    """If the experiment has no Job, how long to wait instead; `job` then only shows the same."""


@dataclass(frozen=True)
class Window:
    """The stretch of a trial that metrics describe."""

    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return max((self.end - self.start).total_seconds(), 0)


@dataclass(frozen=True)
class PodSpan:
    """A pod of the trial's namespace, and the share of the window for which it ran, 0 to 1."""

    pod: Object
    share: float


@dataclass(frozen=True)
class QueryContext:
    """Everything about a finished trial that a metric's query can refer to."""

    trial: RenderedTrial
    window: Window
    target: Object | None
    """The metric's target: an object, a list with `items`, or None for the trial itself."""
    pods: Callable[[], Sequence[PodSpan]]
    """Called only by the helpers that need it."""
    usage: TrialUsage | None = UNMEASURED
    """None for a made-up trial."""
