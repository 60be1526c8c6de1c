"""What a user asks for, and which stored experiment and which backend that means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from kubetrial.errors import InputError
from kubetrial.files import Source, check_assignments
from kubetrial.files.hosting import KIND as HOSTING
from kubetrial.files.scheduler import SchedulerFile, read_schedulers
from kubetrial.search.capacity.planning import with_plans
from kubetrial.spec import Assignments, Experiment
from kubetrial.spec.scheduling import Scheduling
from kubetrial.store import LOCAL, Database, ExperimentRecord, Experiments, Identity, RunSettings
from kubetrial.trials.backend import Backend
from kubetrial.trials.conventions import sample_trial


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How to run an experiment, whether it comes from a file or is written for a workload."""

    budget: int | None = None
    seed: int | None = None
    confirm: int | None = None
    new: bool = False
    context: str | None = None
    allow_cluster_roles: bool = False
    scheduler: Source | SchedulerFile | None = None
    """A scheduler file's path or text."""

    def __post_init__(self) -> None:
        for name, least in (("budget", 1), ("seed", 0), ("confirm", 0)):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, int) or value < least):
                raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")


@dataclass(frozen=True)
class Request(RunOptions):
    """An experiment and the options to run it with, as the user gave them."""

    experiment: Experiment
    local: bool = False
    namespace: str | None = None
    assignments: Sequence[Mapping[str, Any]] | None = ()
    """Trials to run in place of a search."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.local and (self.namespace or self.context):
            raise InputError("--local uses no cluster, so it takes no --namespace or --context")
        declared = self.experiment.metadata.namespace
        if self.namespace and declared and self.namespace != declared:
            raise InputError(
                f"the file puts {self.experiment.name} in namespace {declared}, not "
                f"{self.namespace}; drop -n, or metadata.namespace"
            )

    @classmethod
    def to_resume(cls, record: ExperimentRecord) -> "Request":
        local, settings = record.cluster == LOCAL, record.settings
        declared = settings.file_budget
        return cls(
            _with_budget(record.definition, declared),
            budget=declared and record.definition.budget,
            seed=settings.seed,
            confirm=settings.confirm,
            local=local,
            namespace=None if local else record.namespace,
            context=settings.context,
            allow_cluster_roles=settings.allow_cluster_roles,
            scheduler=SchedulerFile((settings.scheduler,), ()) if settings.scheduler else None,
        )

    @property
    def definition(self) -> Experiment:
        """The experiment with the requested budget, and with the plans for its week."""
        return with_plans(_with_budget(self.experiment, self.budget))

    def trials(self) -> list[Assignments]:
        """The requested trials, checked against the parameters and the constraints."""
        if isinstance(self.assignments, str | Mapping):
            raise InputError("assignments must be a list, with a mapping for each trial")
        return check_assignments(self.experiment, self.assignments or ())

    def scheduling(self) -> tuple[Scheduling | None, tuple[str, ...]]:
        """The scheduler to follow, if one was given, and the warnings about its file."""
        name, file = self.experiment.spec.placement.scheduler, self.scheduler
        if file is None:
            unused = f"spec.placement.scheduler names {name}, but no --scheduler was given"
            return None, (unused,) if name else ()
        if not isinstance(file, SchedulerFile):
            file = read_schedulers(file)
        chosen = file.named(name)
        which = f"using the first scheduler, {chosen.name}; spec.placement.scheduler picks another"
        return chosen, file.warnings + ((which,) if file.schedulers[1:] and not name else ())

    def locate(self) -> tuple[Identity, Backend, RunSettings]:
        name = self.experiment.name
        settings = RunSettings(
            seed=self.seed or 0,
            confirm=RunSettings().confirm if self.confirm is None else self.confirm,
            allow_cluster_roles=self.allow_cluster_roles,
        )
        # Each backend is slow to import, and a run needs only one.
        if self.local:
            from kubetrial.trials.local import LocalBackend

            return Identity(LOCAL, "", name), LocalBackend(), settings
        from kubetrial.kube.client.kubeconfig import Kubeconfig
        from kubetrial.trials.cluster.backend import ClusterBackend

        config = Kubeconfig.load(self.context)
        namespace = self.namespace or self.experiment.metadata.namespace or config.namespace
        backend: Backend = ClusterBackend(
            config, namespace, name, allow_cluster_roles=self.allow_cluster_roles
        )
        context = None if config.in_cluster else config.context
        identity = Identity(config.server, namespace, name)
        if any(p.target.kind == HOSTING for p in sample_trial(self.experiment, namespace).patches):
            from kubetrial.hosting.tuning.backend import HostingBackend

            backend = HostingBackend(backend, identity)
        return identity, backend, settings.but(context=context)


def _with_budget(experiment: Experiment, budget: int | None) -> Experiment:
    return experiment.with_spec(budget=budget or experiment.spec.budget)


def cluster_of(context: str | None, local: bool) -> str | None:
    """The cluster that these options narrow a search to, if any."""
    if local or not context:
        return LOCAL if local else None
    from kubetrial.kube.client.kubeconfig import Kubeconfig

    return Kubeconfig.load(context).server


def find(
    database: Database,
    name: str,
    *,
    namespace: str | None = None,
    context: str | None = None,
    local: bool = False,
    round_: int | None = None,
) -> ExperimentRecord:
    """The stored experiment that a name means. The rest is needed only to tell several apart."""
    experiments, cluster = Experiments(database), cluster_of(context, local)
    name = name.removeprefix("experiment/")
    rounds = experiments.matching(name=name, namespace=namespace, cluster=cluster)
    latest = {record.identity: record for record in rounds}
    if len(latest) > 1:
        listed = "".join(f"\n  {identity}" for identity in latest)
        raise InputError(f"{name} could be any of these; add -n, --context or --local:{listed}")
    if not latest:
        known = {f"{r.identity}, round {r.round}": r.name for r in experiments.matching()}
        close = get_close_matches(name, set(known.values()))
        similar = "; ".join(label for label, other in known.items() if other in close)
        hint = f"it has {similar}" if similar else "`kubetrial status` lists those that it has"
        raise InputError(f"the store {database} has no such experiment as {name}; {hint}")
    if round_ is None:
        return rounds[-1]
    if found := next((record for record in rounds if record.round == round_), None):
        return found
    raise InputError(f"{name} has no round {round_}; its last is {rounds[-1].round}")
