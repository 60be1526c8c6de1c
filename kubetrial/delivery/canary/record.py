"""Stores a canary as a round of the experiment `NAME-canary`, with one trial for each pod.

It has the form of a `check`, so `list`, `report`, `promote` and `verify` read it like one.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from kubetrial.delivery.canary.guard import HarmKind
from kubetrial.delivery.canary.judgement import Judgement, Observed
from kubetrial.delivery.canary.traffic import Figure
from kubetrial.experiments.checking.change import ProposedChange, holders
from kubetrial.experiments.checking.experiment import PROPOSED, TODAY, comparison_of
from kubetrial.kube.usage.readings import UsageReading
from kubetrial.search import Estimate, Recommendation
from kubetrial.spec import Assignments, Experiment, Metric
from kubetrial.spec.base import Metadata
from kubetrial.spec.experiment import CanaryScope, Scope
from kubetrial.spec.objects import Object, Ref, lasting_containers
from kubetrial.spec.reasons import Reason
from kubetrial.spec.usage import ContainerUsage, PodCount, TrialUsage
from kubetrial.store import (
    ExperimentPhase,
    ExperimentRecord,
    Experiments,
    RunLock,
    TrialPhase,
    TrialRecord,
    TrialRole,
    Trials,
    TrialValue,
    now,
)
from kubetrial.workloads.options import PriceOptions, WorkloadOptions
from kubetrial.workloads.reservation import request_of

_CONFIDENCE = 0.95
_UNITS: dict[Figure, str] = {"p95_ms": "ms", "mean_ms": "ms", "errors_percent": "%"}
_REASONS: dict[HarmKind, Reason] = {
    "out of memory": Reason.OOM_KILLED,
    "crash": Reason.CRASHED,
    "not ready": Reason.NOT_READY,
}
"""Any other harm is that of a bound."""


def definition(
    change: ProposedChange, options: PriceOptions, name: str, scope: Scope
) -> Experiment:
    prices = WorkloadOptions(
        cpu_price=options.cpu_price, memory_price=options.memory_price, currency=options.currency
    )
    experiment = Experiment(
        metadata=Metadata(name=name, namespace=change.found.ref.namespace),
        spec=comparison_of(change, prices),
        resources=tuple(change.created),
    )
    return experiment.with_spec(scope=scope.but(canary=CanaryScope()))


def save(
    lock: RunLock,
    record: ExperimentRecord,
    change: ProposedChange,
    observed: Observed,
    judgement: Judgement,
) -> None:
    experiments, experiment = Experiments(lock.database), record.definition
    holds = judgement.outcome == "holds"
    control, candidate = _trials(experiment, change, observed, judgement)
    scope = experiment.spec.scope
    scope = scope.but(
        evidence=(*judgement.evidence, *scope.evidence),
        gaps=(*judgement.gaps, *scope.gaps),
        canary=CanaryScope(passed_with=_resources_alone(change) if holds else None),
    )
    metrics = list(experiment.spec.metrics)
    for name, unit in _UNITS.items():
        if name in control.measured:
            metrics.append(
                Metric(name=name, minimize=True, optimize=False, unit=unit, role="other")
            )
    experiments.redefine(
        record.id, experiment.with_spec(scope=scope, metrics=tuple(metrics)), record.settings
    )
    for trial in (control, candidate):
        Trials(lock.database, record.id).save(lock, trial)
    best = _recommendation(control, candidate, judgement) if holds else None
    experiments.report(
        lock,
        record.id,
        phase=ExperimentPhase.COMPLETED,
        message="" if holds else judgement.summary,
        recommendation=best.model_dump(mode="json") if best else None,
    )


def _trials(
    experiment: Experiment, change: ProposedChange, observed: Observed, judgement: Judgement
) -> tuple[TrialRecord, TrialRecord]:
    ended, ref = now(), change.found.ref
    began = ended - timedelta(seconds=observed.seconds)
    sides = (
        (TrialRole.BASELINE, TODAY, _usage(ref, observed.today, observed.control)),
        (TrialRole.SEARCH, PROPOSED, _usage(ref, observed.proposed, observed.candidate)),
    )
    trials = []
    for index, (role, assignments, usage) in enumerate(sides):
        values = {"cost": _cost(experiment, assignments, ref, usage, observed.replicas)}
        if observed.traffic:
            for name, value in observed.traffic.figures(observed.traffic.total[index]).items():
                values[name] = value
        trials.append(
            TrialRecord(
                number=index + 1,
                role=role,
                assignments=assignments,
                namespace=ref.namespace,
                phase=TrialPhase.COMPLETED,
                values=tuple(TrialValue(name=name, value=value) for name, value in values.items()),
                usage=usage,
                start_time=began,
                completion_time=ended,
                finished_at=ended,
            )
        )
    control, candidate = trials
    if judgement.outcome == "does not hold":
        reason = _REASONS.get(observed.harm.kind) if observed.harm else None
        candidate = candidate.but(
            phase=TrialPhase.FAILED,
            fault="configuration",
            reason=reason or Reason.METRIC_BOUND,
            message=judgement.summary,
        )
    elif observed.interruption:
        candidate = candidate.but(phase=TrialPhase.INTERRUPTED, message=judgement.summary)
    return control, candidate


def _usage(
    workload: Ref, pod_spec: Object, readings: Mapping[str, UsageReading]
) -> tuple[ContainerUsage, ...]:
    usage = []
    for name, reading in readings.items():
        container = dict(holders(pod_spec)).get(name, {})
        usage.append(
            ContainerUsage(
                workload=workload.name,
                kind=workload.kind,
                container=name,
                cpu_millicores=reading.cpu_millicores,
                peak_memory_mib=reading.peak_memory_mib,
                peak_is_sampled=reading.peak_is_sampled,
                throttled_share=reading.throttled_share,
                memory_growth_mib_per_minute=reading.memory_growth_mib_per_minute,
                received_bytes=reading.received_bytes,
                cpu_request_millicores=request_of(container, "cpu") or None,
                memory_request_mib=request_of(container, "memory") or None,
            )
        )
    return tuple(usage)


def _cost(
    experiment: Experiment,
    assignments: Assignments,
    workload: Ref,
    usage: Sequence[ContainerUsage],
    replicas: int,
) -> float:
    """Under an HPA, that of today's number of pods, or of more if their CPU calls for it."""
    cost = experiment.spec.metrics[0].cost
    assert cost, "the first metric of a comparison is its cost"
    of_a_real_pod = []
    for used in usage:
        millicores = (used.cpu_millicores or 0) * (replicas + 2) / replicas
        of_a_real_pod.append(used.model_copy(update={"cpu_millicores": millicores}))
    count = PodCount(
        workload=workload.name,
        kind=workload.kind,
        mean=replicas,
        min=replicas,
        max=replicas,
        pod_seconds=0,
    )
    return cost.of(assignments, TrialUsage(tuple(of_a_real_pod), (count,)), seconds=0) or 0


def _recommendation(
    control: TrialRecord, candidate: TrialRecord, judgement: Judgement
) -> Recommendation:
    def estimates(trial: TrialRecord) -> dict[str, Estimate]:
        measured = trial.measured.items()
        return {name: Estimate(mean=value, low=None, high=None, runs=1) for name, value in measured}

    is_cheaper = candidate.measured["cost"] < control.measured["cost"]
    return Recommendation(
        assignments=PROPOSED,
        values=estimates(candidate),
        baseline=estimates(control),
        confirmed=True,
        verdict="proven gain" if is_cheaper else "no proven gain",
        summary=judgement.summary,
        confidence=_CONFIDENCE,
    )


def _resources_alone(change: ProposedChange) -> Object | None:
    """The candidate's resources as a pod spec, unless its passing may rest on something else."""
    if not change.is_resources_alone:
        return None
    containers = []
    for container in lasting_containers(change.after.template["spec"]):
        containers.append({"name": container["name"], "resources": container.get("resources", {})})
    return {"containers": containers}
