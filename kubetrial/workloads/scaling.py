"""The parameters for the number of pods: the workload's replicas, or its HPA's floor and target."""

import math
from copy import deepcopy
from dataclasses import dataclass, replace

from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import desired_pods
from kubetrial.spec import Parameter
from kubetrial.spec.cost import ReservedPods
from kubetrial.spec.objects import Object, dig, parse_quantity
from kubetrial.spec.week import PEAK_PODS, Autoscaler, Week
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.reservation import Resource
from kubetrial.workloads.sizing import PodSizing, Range


@dataclass(frozen=True)
class Scaling:
    """How many pods a trial has, and the parameters that decide it."""

    pods: ReservedPods
    """Their number, as a cost counts it."""
    parameters: tuple[Parameter, ...] = ()
    autoscaler_spec: Object | None = None
    """The patch for an HPA that is tuned, with templates in it."""
    warnings: tuple[str, ...] = ()
    memory_headroom: int = 0
    """The percentage over peak memory under which an HPA would add pods."""
    keeps_cpu: bool = False
    """Whether no pod may request less CPU, as its HPA's `maxReplicas` is not ours to raise."""
    is_pinned: bool = False
    """Whether each trial holds its HPA at the number of pods in the parameter `PEAK_PODS`."""
    week: Week | None = None
    """What then decides the HPA's settings, and the number of pods that the cost counts."""
    longest_start: int | None = None
    """The seconds within which the week's simulation takes a pod to be ready."""

    @property
    def varies(self) -> bool:
        """Whether the number of pods follows the load within a trial."""
        return bool(self.autoscaler_spec) and not self.is_pinned

    @property
    def replicas_parameter(self) -> str:
        return next((p.name for p in self.parameters if p.role == "replicas"), "")

    def untuned(self) -> "Scaling":
        """The same with today's values in place of the parameters."""
        today = {parameter.name: parameter.baseline for parameter in self.parameters}
        count, target = self.pods.count, self.pods.target_utilization
        amounts = {
            "count": today.get(str(count), count),
            "target_utilization": today.get(str(target), target),
        }
        return replace(self, pods=self.pods.model_copy(update=amounts), parameters=())


def scaling_of(workload: Workload, fewest: int | None) -> Scaling:
    """`fewest` is the user's floor."""
    kind, today = workload.ref.kind, desired_pods(workload.workload)
    if kind in BATCH_KINDS:
        return Scaling(ReservedPods(count=workload.controller_spec.get("parallelism", 1)))
    if kind == "DaemonSet":
        return Scaling(ReservedPods(count=today))

    floor = fewest_pods(workload, fewest)
    if workload.autoscaler is None:
        replicas = _around(workload, today, floor)
        if workload.workload["spec"].get("volumeClaimTemplates"):
            replicas = replicas.held()  # Each pod has data of its own.
        parameter = replicas.as_parameter("replicas", "replicas", "pods")
        return Scaling(ReservedPods(count=parameter.name), (parameter,))

    name = workload.autoscaler["metadata"]["name"]
    if reason := _why_untunable(workload.autoscaler):
        warning = (
            f"HPA {name} {reason}, so its settings and the replicas are left out, and no CPU "
            "request falls, as that would lower the capacity at a peak"
        )
        return Scaling(ReservedPods(count=today), warnings=(warning,), keeps_cpu=True)
    return _autoscaling(workload, workload.autoscaler["spec"], floor)


def fewest_pods(workload: Workload, given: int | None) -> int:
    """No load test shows what a spare pod is worth, so unless the user says otherwise it is 2."""
    return max([given or 2, *map(_fewest_to_drain, workload.disruption_budgets)])


def simulable_autoscaler(workload: Workload) -> Autoscaler | None:
    """The workload's HPA, if it is ours to tune and follows nothing but its pods' CPU utilisation.

    Beside a target for memory, the number of pods would hang on memory that no load explains.
    """
    if not workload.autoscaler or not scaling_of(workload, None).varies or workload.unshared_claims:
        return None
    spec = workload.autoscaler["spec"]
    metrics = spec.get("metrics", [])
    if len(metrics) != 1 or dig(metrics[0], "resource", "name") != "cpu":
        return None
    if not (target := _target_of(metrics[0]).get("averageUtilization")):
        return None
    settings = {key: spec[key] for key in ("minReplicas", "maxReplicas", "behavior") if key in spec}
    return Autoscaler.model_validate(settings | {"targetUtilization": target})


def pinned(count: int) -> Scaling:
    """For runs with that many pods, whatever the HPA would have."""
    parameter = Range(count, count, count).as_parameter(PEAK_PODS, "replicas", "pods")
    return Scaling(ReservedPods(count=PEAK_PODS), (parameter,), is_pinned=True)


def for_week(workload: Workload, week: Week, choices: Range, longest_start: int) -> Scaling:
    """For trials under the week's peak, whose HPA and cost come from the week's plans."""
    assert workload.autoscaler, "only an HPA has a week"
    metrics = deepcopy(workload.autoscaler["spec"]["metrics"])
    _target_of(metrics[0])["averageUtilization"] = "{{ values.target_utilization }}"
    patch = {
        "minReplicas": "{{ values.min_replicas }}",
        "maxReplicas": "{{ values.max_replicas }}",
        "metrics": metrics,
    }
    return Scaling(
        ReservedPods(count="mean_pods"),
        (choices.as_parameter(PEAK_PODS, "replicas", "pods"),),
        patch,
        is_pinned=True,
        week=week,
        longest_start=longest_start,
    )


def _why_untunable(autoscaler: Object) -> str:
    """A copy that scaled on production's queue would look cheap whenever that was empty."""
    if owners := dig(autoscaler, "metadata", "ownerReferences"):
        return f"belongs to {owners[0]['kind']} {owners[0]['name']}"
    types = {metric["type"] for metric in dig(autoscaler, "spec", "metrics", default=())}
    if types & {"External", "Object"}:
        return "scales on a metric of production's"
    active = pods.condition(autoscaler, "ScalingActive")
    if active.get("status") != "True":  # It may be again in a minute, when its metrics are back.
        return f"is not active ({active.get('reason', 'it has no status yet')})"
    return ""


def _around(workload: Workload, today: int, floor: int) -> Range:
    """Another pod might land on another node, where a `ReadWriteOnce` claim cannot be mounted."""
    more = 0 if workload.unshared_claims else max(today // 2, 1)
    return Range(min(today, floor), today + more, today)


def capacity_resources(autoscaler: Object) -> list[Resource]:
    """Those in which an HPA's most pods bound the capacity: CPU, and memory if it scales on it."""
    metrics = dig(autoscaler, "spec", "metrics", default=())
    return ["cpu", "memory"] if "memory" in map(_resource_of, metrics) else ["cpu"]


def most_replicas(autoscaler: Object, sizing: PodSizing) -> str:
    """A template for the `maxReplicas` at which smaller pods add up to today's peak capacity."""
    most = autoscaler["spec"]["maxReplicas"]
    counts = [str(most)]
    for resource in capacity_resources(autoscaler):
        request, today = sizing.serving_total(resource)
        counts.append(f"({most * today} + {request} - 1) // {request}")
    return f"{{{{ [{', '.join(counts)}] | max }}}}"


def _fewest_to_drain(budget: Object) -> int:
    """The fewest pods of which a PodDisruptionBudget lets one be evicted."""
    needed = str(dig(budget, "spec", "minAvailable", default=0))
    if not needed.endswith("%"):
        return int(needed) + 1
    spare = 100 - int(needed.removesuffix("%"))
    return math.ceil(100 / spare) if spare else 1  # with none to spare, no number helps


def _autoscaling(workload: Workload, spec: Object, floor: int) -> Scaling:
    """`maxReplicas` is no parameter, as no trial shows the height of a peak."""
    fewest = spec.get("minReplicas", 1)
    around = _around(workload, fewest, floor)
    floors = Range(around.low, min(around.high, spec["maxReplicas"]), fewest)
    parameters = [floors.as_parameter("min_replicas", "replicas", "pods")]
    patch: Object = {"minReplicas": "{{ values.min_replicas }}"}
    counted = ReservedPods(autoscaled=workload.ref.name)

    # A patch replaces the whole list, so the metrics that are not tuned go into it too.
    metrics = deepcopy(spec.get("metrics", []))
    headroom = _memory_headroom(metrics)
    # Memory seldom falls when pods are added, so its target says nothing of what a load needs.
    if tunable := [metric for metric in metrics if _resource_of(metric) != "memory"]:
        tuned = max(tunable, key=lambda metric: "averageUtilization" in _target_of(metric))
        parameters.append(_tuned(_target_of(tuned)))
        patch["metrics"] = metrics
        if dig(tuned, "resource", "name") == "cpu" and "averageUtilization" in _target_of(tuned):
            counted = counted.model_copy(update={"target_utilization": parameters[-1].name})
    return Scaling(counted, tuple(parameters), patch, (), headroom)


def _resource_of(metric: Object) -> str | None:
    name: str | None = dig(metric.get("resource") or metric.get("containerResource"), "name")
    return name


def _target_of(metric: Object) -> Object:
    source = metric["type"][0].lower() + metric["type"][1:]
    target: Object = dig(metric, source, "target", default={})
    return target


def _memory_headroom(metrics: list[Object]) -> int:
    lowest_target = 100
    for metric in metrics:
        if _resource_of(metric) == "memory":
            lowest_target = min(lowest_target, _target_of(metric).get("averageUtilization", 100))
    return math.ceil(100 * 100 / lowest_target) - 100


def _tuned(target: Object) -> Parameter:
    """Put a template in place of the target's value, and return its parameter.

    A lower target only ever adds pods, so none is tried.
    """
    if today := target.get("averageUtilization"):
        target["averageUtilization"] = "{{ values.target_utilization }}"
        return Range(today, max(today, 80), today).as_parameter("target_utilization", "other", "%")
    key = "averageValue" if "averageValue" in target else "value"
    thousandths = math.ceil(parse_quantity(target[key]) * 1000)
    target[key] = f"{{{{ {thousandths} * values.target_percent // 100 }}}}m"
    return Range(100, 200, 100, step=5).as_parameter("target_percent", "other", "%")
