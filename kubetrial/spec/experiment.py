"""The one model of an experiment, to which every accepted API version is converted."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field

from kubetrial.spec.base import ApiType, Assignments, Metadata, Model, Reference, Selector, Value
from kubetrial.spec.logged_traffic import LoggedTraffic
from kubetrial.spec.metric import Metric
from kubetrial.spec.objects import Object
from kubetrial.spec.space import Constraint, Parameter, Search
from kubetrial.spec.trial import Patch, TrialSpec, TrialTemplate
from kubetrial.spec.week import Week

API_VERSION = "kubetrial.dev/v1"


class NamespaceTemplate(Model):
    """Describes the namespaces that are created for trials to run in."""

    metadata: Metadata = Metadata()
    """The namespaces' labels and annotations, and a name or a prefix for their names."""
    spec: Annotated[Object, ApiType("NamespaceSpec")] = {}
    """The namespaces' spec."""


class Placement(Model):
    """Says which workers may run a trial, and which waiting trials go first."""

    properties: dict[str, Value] = {}
    """What a trial needs of its [worker](placement.md). Each value is a template."""
    priority: int | str = 0
    """Waiting trials with a higher number go first. It may be a template."""
    scheduler: str = ""
    """Which of a scheduler file's schedulers to use, by default its first."""


class Floor(Model):
    """Says how far production's evidence lets a container's CPU or memory fall."""

    container: str
    """The container's name."""
    resource: Literal["cpu", "memory"]
    """Amounts of `cpu` are in millicores, and of `memory` in MiB."""
    used: int = Field(0, ge=0)
    """The busiest live pod's CPU in its busy hours, or its peak memory."""
    limit: int | None = Field(None, ge=0)
    """The lowest limit that the evidence supports. By default it supports no lower one."""
    exhausted: bool = False
    """Whether a live container ran out of it, and so needed more than it used."""


class CanaryScope(Model):
    """Marks the record of a canary, whose two trials were pods that served real traffic."""

    passed_with: Object | None = None
    """The containers' resources, as a pod spec, if it passed and nothing else had changed."""


class Scope(Model):
    """Says which version of which workload a result is for, and how far the result reaches.

    `tune`, `check` and `init` write it. Each entry of its lists is a whole sentence.
    """

    workload: Reference | None = None
    """The workload that the experiment was written for."""
    digest: str = ""
    """Identifies the images, settings and ConfigMaps that its pods had then."""
    conditions: tuple[str, ...] = ()
    """The load, the bounds and the surroundings under which the trials run."""
    evidence: tuple[str, ...] = ()
    """What was seen of production, and taken into account."""
    gaps: tuple[str, ...] = ()
    """What a result does not cover."""
    doubts: tuple[str, ...] = ()
    """Reasons why no result can count as proven, however well the trials go."""
    limit_doubts: tuple[str, ...] = ()
    """Those of the doubts that are of a lower limit, and that a passed canary would answer."""
    further: tuple[str, ...] = ()
    """What more could be saved, and how to prove it."""
    floors: tuple[Floor, ...] = ()
    """The figures of that evidence. A later `tune` keeps them while they still cover production."""
    busy_cpu: int = Field(0, ge=0)
    """The millicores of the main container in all the live pods, which the load has to match."""
    traffic: LoggedTraffic | None = None
    """For a [replay](replay.md), the log's routes. Too few of them reproduced is a doubt."""
    canary: CanaryScope | None = None
    """Set by `canary`. Such an experiment is a record, and cannot be run."""

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class ExperimentSpec(Model):
    """The parameters to search, the metrics to measure, and what each trial does."""

    replicas: int = Field(1, ge=0)
    """How many trials run at once. 0 pauses the experiment."""
    parallelism: int | None = Field(None, ge=1)
    """A limit on trials at once across all clusters."""
    budget: int | None = Field(None, ge=1)
    """How many trials to run: by default 20 a parameter, and at most 400."""
    burn_in: int | None = Field(None, ge=0)
    """How many trials are spread over the space before a model guides the search."""
    search: Search = Search()
    """How to search, and when to stop early."""
    parameters: tuple[Parameter, ...]
    """The settings to tune."""
    constraints: tuple[Constraint, ...] = ()
    """Rules between parameters that no trial breaks."""
    metrics: tuple[Metric, ...]
    """What to measure."""
    patches: tuple[Patch, ...] = ()
    """How a trial's assignments reach the application."""
    namespace_selector: Selector | None = None
    """The namespaces in which trials run, one at a time in each."""
    namespace_template: NamespaceTemplate | None = None
    """A template for namespaces to create when there are fewer than `replicas`."""
    placement: Placement = Placement()
    """Which workers suit a trial."""
    selector: Selector | None = None
    """Labels that the experiment's trials must match."""
    trial_template: TrialTemplate = TrialTemplate()
    """What each trial does."""
    week: Week | None = None
    """The traffic for which an HPA is [sized](autoscaling.md)."""
    scope: Scope = Scope()
    """What a result is for, and what it covers."""


class Experiment(Model):
    """A whole experiment file: the experiment, and the Kubernetes objects that came with it."""

    api_version: str = API_VERSION
    """The file's version, which chooses between Jinja2 and Go templates."""
    kind: Literal["Experiment"] = "Experiment"
    """Always `Experiment`."""
    metadata: Metadata
    """The experiment's name and namespace."""
    spec: ExperimentSpec
    """What to tune, and how."""
    resources: tuple[Object, ...] = Field((), repr=False)
    """The file's other documents, which are created before the first trial where missing."""
    directory: str = ""
    """The folder of the file, from which relative paths start."""

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def trial(self) -> TrialSpec:
        return self.spec.trial_template.spec

    @property
    def dialect(self) -> Literal["jinja", "go"]:
        return "jinja" if self.api_version == API_VERSION else "go"

    @property
    def label_prefixes(self) -> tuple[str, ...]:
        """Prefixes of the labels on what a trial creates: ours, and the one the file expects."""
        if self.dialect == "jinja":
            return ("kubetrial.dev",)
        legacy = "stormforge.io" if "stormforge" in self.api_version else "redskyops.dev"
        return ("kubetrial.dev", legacy)

    @property
    def budget(self) -> int:
        return self.spec.budget or min(20 * len(self.spec.parameters), 400)

    @property
    def at_once(self) -> int:
        return min(self.spec.replicas, self.spec.parallelism or self.spec.replicas)

    @property
    def objectives(self) -> tuple[Metric, ...]:
        return tuple(metric for metric in self.spec.metrics if metric.optimize)

    def with_spec(self, **changes: object) -> Self:
        """A copy with these fields of its spec replaced."""
        return self.model_copy(update={"spec": self.spec.model_copy(update=changes)})

    def with_trial(self, **changes: object) -> Self:
        """A copy with these fields of its trials' spec replaced."""
        trial = self.trial.model_copy(update=changes)
        return self.with_spec(
            trial_template=self.spec.trial_template.model_copy(update={"spec": trial})
        )

    def named(self, name: str) -> Self:
        return self.model_copy(update={"metadata": self.metadata.model_copy(update={"name": name})})

    def values_for(self, assignments: Mapping[str, Value]) -> Assignments:
        """What a trial's templates and costs may refer to: its settings, and what a week adds."""
        week, today = self.spec.week, self.baseline or assignments
        return dict(assignments) | (week.derived_values(assignments, today) if week else {})

    def admits(self, assignments: Assignments) -> bool:
        """Whether a trial's assignments are within the ranges and constraints as they are now."""
        in_range = all(p.admits(assignments[p.name]) for p in self.spec.parameters)
        return in_range and all(rule.holds(assignments) for rule in self.spec.constraints)

    @property
    def baseline(self) -> Assignments | None:
        """Today's settings, if the file gives them. Constants need no baseline of their own."""
        parameters = self.spec.parameters
        if all(parameter.baseline is None for parameter in parameters):
            return None
        return {p.name: p.lowest if p.baseline is None else p.baseline for p in parameters}
