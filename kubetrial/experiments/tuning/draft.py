"""Puts the choices for a workload together as an experiment, with notes on those to check."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubetrial.errors import InputError
from kubetrial.experiments.tuning import file
from kubetrial.experiments.tuning.evidence import NO_EVIDENCE, WAYS_TO_A_LOWER_LIMIT, Evidence
from kubetrial.experiments.tuning.load_path import DIRECT, LoadPath
from kubetrial.experiments.tuning.metrics import (
    bounded_metrics,
    cost_metric,
    seconds_to_start,
    week_metrics,
)
from kubetrial.experiments.tuning.patches import patches_for
from kubetrial.files import read_experiment
from kubetrial.kube.status.workloads import desired_pods, obstacle
from kubetrial.loads import queue
from kubetrial.loads.choice import choose_load
from kubetrial.loads.model import Load
from kubetrial.loads.replay.source import Replay
from kubetrial.redaction import shown_change
from kubetrial.spec import Experiment, Parameter, Reference
from kubetrial.spec.cost import ReservedPods
from kubetrial.spec.objects import Object, Ref, dig, labels_of
from kubetrial.spec.sandbox import Sandbox
from kubetrial.spec.trial import LoadSummary
from kubetrial.spec.week import PEAK_PODS
from kubetrial.trials.cluster.copies import labels
from kubetrial.workloads.containers import main_container
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.endpoint import endpoint_of
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.reservation import reserved
from kubetrial.workloads.scaling import Scaling, scaling_of, simulable_autoscaler
from kubetrial.workloads.settings import RuntimeSettings
from kubetrial.workloads.sizing import PodSizing

BUDGET = 25
"""Only a cap. Where usage is measured, the search ends by itself when no saving is left."""
AT_ONCE = 6
"""Today's settings, four pods of a candidate and a soak, or as many as the cluster has room for."""
_BUDGET_FOR_JOBS = 12
_IDLE_SECONDS = 120
_WORTH_MENTIONING = 0.02
_SECONDS_TO_SCHEDULE = 120
_NOTHING_REACHED = Sandbox()


@dataclass(frozen=True)
class Draft:
    """The text of an experiment for a workload, and what to tell the user about it."""

    text: str
    summary: str
    warnings: list[str]
    load_seconds: int | None
    """How long each trial's load runs, if that is known."""
    notes: list[str]
    """What is done with each runtime's settings."""
    uploads: str = ""
    """A sentence on the user's files that go into the cluster, with which `summary` also ends."""

    def experiment(self) -> Experiment:
        return read_experiment(self.text).experiment


def compose(
    workload: Workload,
    options: WorkloadOptions,
    *,
    copy: bool,
    evidence: Evidence = NO_EVIDENCE,
    sandbox: Sandbox = _NOTHING_REACHED,
    replay: Replay | None = None,
    path: LoadPath = DIRECT,
    scaling: Scaling | None = None,
) -> Draft:
    """With `copy`, trials run on copies in such a `sandbox`. `scaling` replaces the usual one."""
    ref, main = workload.ref, main_container(workload, options.container)
    is_job = ref.kind in BATCH_KINDS
    if (options.parallel or 1) > 1 and not (copy or is_job):
        raise InputError("only copies can be tried side by side; drop --parallel, or use a copy")
    sizing = PodSizing(workload, main["name"], options, evidence.floors)
    settings = RuntimeSettings(workload, sizing)
    scaling = scaling or scaling_of(workload, options.min_replicas)
    if path.application:  # A data store's clone is one pod, however many production has.
        scaling = Scaling(
            ReservedPods(count=desired_pods(workload.workload)), keeps_cpu=bool(workload.autoscaler)
        )
    load, documents = (
        (_own_run(workload, options), [])
        if is_job
        else _load(workload, path, scaling, options, copy, replay)
    )
    _raise_to_floors(sizing, settings, scaling)
    parameters = [*sizing.parameters(scaling.replicas_parameter), *scaling.parameters]
    if evidence.lacks_comparison:
        parameters = [_not_lowered(p) if p.role == "replicas" else p for p in parameters]
    if not load:
        parameters = [p if p.role == "memory" else _held(p) for p in parameters]
    amounts = {"cpu": sizing.reserved("cpu"), "memory": sizing.reserved("memory")}
    cost = cost_metric(workload, (scaling.pods.model_copy(update=amounts),), options)
    warnings = [*sizing.warnings, *settings.warnings, *scaling.warnings]
    warnings += _warnings(workload, load, copy)
    seconds = load.seconds if load else options.duration or _IDLE_SECONDS
    summary = _summary(workload, load, options, copy or is_job)
    seen = evidence.scope(options, has_load=load is not None and not is_job)
    scope = seen.but(
        workload=Reference(api_version=ref.api_version, kind=ref.kind, name=ref.name),
        digest=workload.digest,
        traffic=replay.logged if replay else None,
        conditions=(
            f"It was tried on {summary}",
            *_variables(options),
            *_week_conditions(scaling),
        ),
        gaps=(*map(as_sentence, warnings), *seen.gaps, *_week_gaps(workload, scaling)),
        further=_further_saving(workload, sizing, scaling, options, evidence),
    )
    notes = list(settings.notes)
    if replay:  # The verdict has its own word on what is missing, from what the trials measured.
        scope = scope.but(evidence=(*scope.evidence, replay.account))
        notes.append(replay.account)
        warnings += replay.warnings
    # Each copy would add its load to that of any real host which it may reach.
    is_harmless = copy and not is_job and not sandbox.allow
    text = file.render(
        ref=ref,
        name=experiment_name(ref),
        scope=scope,
        copy=copy or is_job,
        sandbox=sandbox.to_object(),
        budget=_BUDGET_FOR_JOBS if is_job else BUDGET,
        at_once=options.parallel or (AT_ONCE if is_harmless else 1),
        options=options,
        memory_headroom=max(options.headroom, scaling.memory_headroom),
        ready_timeout=seconds_to_start(workload) + _SECONDS_TO_SCHEDULE,
        parameters=[*parameters, *settings.parameters],
        descriptions=settings.descriptions,
        metrics=[
            cost,
            *bounded_metrics(workload, main, load, options, scaling.longest_start),
            *week_metrics(scaling.week, parameters),
        ],
        notes=settings.notes,
        patches=list(patches_for(workload, sizing, settings, scaling)),
        job=load and load.job,
        load=_load_summary(load, options, path),
        week=scaling.week,
        seconds=seconds,
        documents=documents,
        warnings=warnings,
    )
    files = ", ".join(load.files) if load else ""
    uploads = f"The load takes these files into the cluster: {files}." if files else ""
    return Draft(text, f"Tunes {summary} {uploads}".rstrip(), warnings, seconds, notes, uploads)


def experiment_name(ref: Ref) -> str:
    return ref.name[:63].rstrip("-.")


def _load(
    workload: Workload,
    path: LoadPath,
    scaling: Scaling,
    options: WorkloadOptions,
    copy: bool,
    replay: Replay | None,
) -> tuple[Load | None, list[Object]]:
    """The load, and the objects that must exist for it."""
    loaded, options = path.entrance(workload, options)
    main = main_container(loaded, options.container)
    endpoint = None if options.job else endpoint_of(loaded, main, options)
    plan = replay.plan if replay else None
    load = choose_load(loaded, endpoint, options, autoscaled=scaling.varies, replay=plan)
    if path.queue:
        if load:
            load = queue.watched(load, path.queue, workload, options)
        else:
            load = queue.backlog_load(path.queue, workload, options)
    elif load and path.application:
        load = replace(load, description=f"{load.description}, through a clone of {loaded.ref}")
    if load is None and (copy or options.load_options):
        raise InputError(
            f"found no HTTP port of {workload.ref} to send load to; name one with --service, "
            "or give a Job for your protocol with --job"
        )
    services = [endpoint.service] if endpoint and not endpoint.exists else []
    return load, [*services, *(load.documents if load else ())]


def _own_run(workload: Workload, options: WorkloadOptions) -> Load:
    """A Job's load is its own work, so each trial runs a copy of it."""
    extras = {
        "--env": options.env,
        "--duration": options.duration,
        "--max-latency": options.max_latency,
    }
    if given := [*options.load_options, *(flag for flag, value in extras.items() if value)]:
        raise InputError(
            f"each trial runs {workload.ref} itself, with no other load; drop {given[0]}"
        )
    metadata: Object = {"labels": labels.without_controllers_labels(labels_of(workload.template))}
    if annotations := dig(workload.template, "metadata", "annotations"):
        metadata["annotations"] = annotations
    template = {"metadata": metadata, "spec": workload.template["spec"]}
    kept = ("parallelism", "completions", "completionMode", "activeDeadlineSeconds")
    spec = {key: value for key, value in workload.controller_spec.items() if key in kept}
    return Load("its own work", {"spec": spec | {"template": template}}, ())


def as_sentence(remark: str) -> str:
    """A warning, which starts in lower case, as a whole sentence."""
    first, _, rest = remark.partition(" ")
    return f"{first.capitalize() if first.isalpha() and first.islower() else first} {rest}."


def _variables(options: WorkloadOptions) -> list[str]:
    """A script may do quite other work with other variables, so a verdict names them."""
    shown = []
    for name, value in options.variables.items():
        shown.append(f"{name}={shown_change(name, '', value)[1]}")
    return [f"The load had the variables {', '.join(shown)}."] if shown else []


def _week_conditions(scaling: Scaling) -> list[str]:
    if scaling.week is None:
        return []
    return [
        f"The cost is the mean over {scaling.week.source}, with the HPA simulated. Each trial had "
        f"that traffic's peak, with the HPA held at {PEAK_PODS}."
    ]


def _week_gaps(workload: Workload, scaling: Scaling) -> list[str]:
    if scaling.week:
        return [
            "The simulation takes it that a node has room for each new pod, and that the pod gets "
            "its share of the requests, which connections that stay open may prevent."
        ]
    if scaling.varies and simulable_autoscaler(workload):
        return [
            "The number of pods is that under the load, and not under a week of real traffic. "
            "`kubetrial tune` sizes for that, given a day or more in --prometheus or --replay."
        ]
    return []


def _held(parameter: Parameter) -> Parameter:
    today = parameter.baseline
    return parameter.model_copy(update={"min": today, "max": today, "step": None})


def _not_lowered(parameter: Parameter) -> Parameter:
    return parameter.model_copy(update={"min": parameter.baseline})


def _raise_to_floors(sizing: PodSizing, settings: RuntimeSettings, scaling: Scaling) -> None:
    sizing.keep_above_live_use(settings.unneeded_mib, cpu_is_shared_out=scaling.is_pinned)
    if scaling.keeps_cpu:
        sizing.keep_at_least_today("cpu")


def _further_saving(
    workload: Workload,
    sizing: PodSizing,
    scaling: Scaling,
    options: WorkloadOptions,
    evidence: Evidence,
) -> tuple[str, ...]:
    """Says how much lower the ranges would reach if limits and heaps could fall too."""
    main = main_container(workload, options.container)["name"]
    freed = PodSizing(workload, main, replace(options, lower_limits=True), evidence.floors)
    _raise_to_floors(freed, RuntimeSettings(workload, freed), scaling)
    today, least, least_if_freed = (
        options.prices.monthly(*reservation)
        for reservation in (reserved(sizing.spec), sizing.least_reserved(), freed.least_reserved())
    )
    share = (least - least_if_freed) / max(today, least)
    if share < _WORTH_MENTIONING:
        return ()
    if sizing.guaranteed:
        why = "Its pods are Guaranteed, so their requests fall only with their limits"
        how = WAYS_TO_A_LOWER_LIMIT
    else:
        why = "A heap fills what it is given, and each worker holds a copy of the application"
        how = "state with --lower-limits that the load covers all that the service does"
    return (
        f"{why}. With lower limits and runtime settings, each pod might cost up to "
        f"{share:.0%} less on top. To prove that, {how}.",
    )


def _load_summary(
    load: Load | None, options: WorkloadOptions, path: LoadPath
) -> LoadSummary | None:
    if load is None or not load.metrics:
        return None
    return LoadSummary(
        description=load.description,
        percent=options.load_percent,
        seconds=load.seconds,
        is_indirect=path.application is not None,
    )


def _warnings(workload: Workload, load: Load | None, copy: bool) -> Iterator[str]:
    if not copy and (problem := obstacle(workload.workload)):
        yield f"{workload.ref} {problem}"
    for owned in filter(None, (workload.workload, workload.autoscaler)):
        for owner in dig(owned, "metadata", "ownerReferences", default=()):
            yield (
                f"{owner['kind']} {owner['name']} owns the {owned['kind']}, and may undo a change "
                "to it; make the change in that object"
            )
    yield from (
        load.warnings
        if load
        else (
            "found no HTTP port to send load to, so only memory is tuned, under whatever traffic "
            "there is; name one with --service, or give a Job for your protocol with --job",
        )
    )


def _summary(workload: Workload, load: Load | None, options: WorkloadOptions, copy: bool) -> str:
    """What is tried, under which load and within which bounds, to follow a verb."""
    summary = f"copies of {workload.ref}" if copy else str(workload.ref)
    if load is None:
        return f"{summary}."
    more = f", plus {options.headroom:g}%" if options.headroom and load.metrics else ""
    bounds = [f"{options.slowdown:g}% of today's"] if options.slowdown is not None else []
    bounds += [f"{options.max_latency:g} ms"] if options.max_latency else []
    bounded = "p95 latency" if load.metrics else "its run time"
    if any(metric.name == queue.WAITING for _, metric in load.metrics):
        bounded = "the jobs' waiting time"
    return (
        f"{summary} under {load.description}{more}, with {bounded} within {' and '.join(bounds)}."
    )
