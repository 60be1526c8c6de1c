"""What each trial does: its setup tasks, patches, readiness gates and Job."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, model_validator

from kubetrial.spec.base import ApiType, Metadata, Model, Named, Reference, Seconds, Selector
from kubetrial.spec.objects import Object, PatchType
from kubetrial.spec.sandbox import Sandbox
from kubetrial.spec.usage import UsageSource


class PatchGate(Model):
    """A condition that a patched object must report before the trial goes on."""

    condition_type: str
    """The condition that must be true of the patched object."""


class Patch(Model):
    """A change that each trial makes to an object, as a template of the trial's assignments."""

    type: PatchType = "strategic"
    """How the patch is applied."""
    patch: str = ""
    """A template for the patch, in YAML or JSON."""
    target_ref: Reference | None = None
    """What to patch. By default a strategic patch names its own target."""
    selector: Selector | None = None
    """With a `targetRef` that has no name: patch every object that matches."""
    readiness_gates: tuple[PatchGate, ...] | None = None
    """Conditions to wait for in place of the usual check. An empty list waits for none."""
    trial_only: bool = False
    """It serves the measurement alone, so `promote` leaves it out."""


class ReadinessGate(Model):
    """Objects, and conditions that they must report before the trial's Job starts."""

    api_version: str = ""
    """The API version of the objects to check."""
    kind: str = ""
    """Their kind, by default Pod if there is a `selector`. With neither, the gate is a delay."""
    name: str = ""
    """The object to check."""
    selector: Selector | None = None
    """In place of `name`: check every object that matches."""
    condition_types: tuple[str, ...] = ()
    """Conditions that must all be true. With none, the object need only exist."""
    initial_delay_seconds: int = Field(0, ge=0)
    """How long after patching the gate opens, at the earliest."""
    period_seconds: int = Field(10, ge=0)
    """Multiplied by `failureThreshold`, how long to wait after the delay."""
    failure_threshold: int = Field(3, ge=0)
    """Multiplied by `periodSeconds`, how long to wait after the delay."""

    @model_validator(mode="before")
    @classmethod
    def _pods_by_default(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("kind") or given.get("selector") is None:
            return given
        return given | {"kind": "Pod"}


class HelmValueSource(Model):
    """Takes a Helm value from a parameter."""

    parameter_ref: Named
    """The parameter whose assignment is the value."""


class HelmValue(Model):
    """One value that a setup task passes to its Helm chart."""

    name: str
    """The value's path, as for `helm --set`."""
    value: str = ""
    """A template for the value."""
    value_from: HelmValueSource | None = None
    """Where to take the value from, in place of `value`."""
    force_string: bool = False
    """Pass it as `helm --set-string` does."""


class HelmValuesSource(Model):
    """Takes whole files of Helm values from a ConfigMap."""

    config_map: Named
    """A ConfigMap whose keys ending in `values.yaml` are files of values."""


class SetupTask(Model):
    """A Helm chart or a Job that prepares each trial, and is undone after it."""

    name: str
    """The task's name, which is also its Helm release's."""
    image: str = ""
    """An image to run as a Job before and after the trial."""
    command: tuple[str, ...] = ()
    """The command to run."""
    args: tuple[str, ...] = ()
    """Its arguments. By default the mode, `create` or `delete`."""
    env: tuple[Annotated[Object, ApiType("EnvVar")], ...] = ()
    """More environment variables for the command."""
    labels: dict[str, str] = {}
    """Labels for what the task creates."""
    skip_create: bool = False
    """Do nothing before the trial."""
    skip_delete: bool = False
    """Do nothing after the trial."""
    volume_mounts: tuple[Annotated[Object, ApiType("VolumeMount")], ...] = ()
    """Mounts of `setupVolumes`. With no image, the manifests in them are created."""
    helm_chart: str = ""
    """A chart to install: a name, an `oci://` address, or a path from the experiment's file."""
    helm_chart_version: str = ""
    """The chart's version."""
    helm_repository: str = ""
    """The address of the chart's repository."""
    helm_values: tuple[HelmValue, ...] = ()
    """Values for the chart."""
    helm_values_from: tuple[HelmValuesSource, ...] = ()
    """Files of values for the chart, which `helmValues` override."""

    @property
    def builtin_prometheus(self) -> bool:
        """Whether this asks for the built-in Prometheus, under any of its spellings."""
        charts = ("../prometheus", "oci://registry.stormforge.io/optimize-pro/prometheus")
        by_args = self.args[:1] == ("prometheus",) and not (self.image or self.command)
        return by_args or self.helm_chart in charts


class UsageSettings(Model):
    """How the CPU and memory that the application uses are measured."""

    sources: tuple[UsageSource, ...] = get_args(UsageSource)
    """The ways that may be used, of which the best that works is taken. An empty list is none."""
    image: str = "busybox:1.36"
    """The image of the ephemeral container that measures a container with no shell."""
    prometheus_url: str = ""
    """A Prometheus that scrapes cAdvisor, for containers that cannot be entered."""


class LoadSummary(Model):
    """Says what load a trial's Job sends. Every trial records it beside its values."""

    description: str
    """The load in words, such as `50 requests a second to /orders`."""
    percent: int = Field(100, ge=1)
    """How heavy it is, in percent of the load as it was written."""
    seconds: int | None = None
    """How long it lasts without its warm-up, if that is known."""
    is_indirect: bool = False
    """Whether it goes to another workload, which in turn uses the one on trial."""


class TrialSpec(Model):
    """What each trial does besides its patches: setup tasks, readiness gates and the Job."""

    target_namespace: str = ""
    """Where patches and setup tasks act, by default the trial's namespace."""
    run_on: Literal["live", "copy"] = "live"
    """Whether a trial patches the objects themselves, or copies in a [sandbox](sandbox.md)."""
    sandbox: Sandbox = Sandbox()
    """With `runOn: copy`, what is cloned and what may be reached. By default nothing is."""
    selector: Selector | None = None
    """Labels that the trial's Job must match."""
    job_template: Annotated[Object, ApiType("JobTemplateSpec")] = {}
    """The Job that puts load on the application: `metadata` and `spec`."""
    load: LoadSummary | None = None
    """What that Job sends, for the reports."""
    initial_delay_seconds: int = Field(0, ge=0)
    """How long to wait between readiness and the Job."""
    start_time_offset: Seconds = 0
    """Warm-up at the start of the Job that metrics leave out."""
    approximate_runtime: Seconds = 0
    """With no Job, how long to measure for: by default 2 minutes."""
    timeout: Seconds | None = None
    """A trial fails if it has no values this long after its setup began."""
    ready_timeout: Seconds = 300
    """How long setup tasks may take, and then how long patched objects may take to be ready."""
    stop_old_pods_first: bool = False
    """If a Deployment's new pods find no room, stop its old ones, which interrupts the service."""
    ttl_seconds_after_finished: int | None = None
    """Keep the Job this long after the trial, though not past the end of the run."""
    ttl_seconds_after_failure: int | None = None
    """The same for a failed trial, by default `ttlSecondsAfterFinished`."""
    readiness_gates: tuple[ReadinessGate, ...] = ()
    """More to wait for before the Job starts."""
    usage: UsageSettings = UsageSettings()
    """How the application's usage is measured."""
    setup_tasks: tuple[SetupTask, ...] = ()
    """What to create before each trial and delete after it. The tasks run side by side."""
    setup_volumes: tuple[Annotated[Object, ApiType("Volume")], ...] = ()
    """Volumes that setup tasks can mount."""
    setup_service_account_name: str = ""
    """The service account of setup Jobs."""
    setup_default_cluster_role: str = ""
    """A ClusterRole to bind to that account in namespaces made from `namespaceTemplate`."""
    setup_default_rules: tuple[Annotated[Object, ApiType("PolicyRule")], ...] = ()
    """Rules to grant that account in namespaces made from `namespaceTemplate`."""


class TrialTemplate(Model):
    """The metadata and the spec from which every trial is made."""

    metadata: Metadata = Metadata()
    """The trials' namespace, labels and annotations, and a prefix for their names."""
    spec: TrialSpec = TrialSpec()
    """What each trial does."""
