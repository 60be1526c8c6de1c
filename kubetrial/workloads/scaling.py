"""The parameters for the number of pods: the workload's replicas, or its HPA's floor and target."""

import math
from copy import deepcopy
from dataclasses import dataclass, replace

from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import desired_pods
from kubetrial.spec import Parameter
from kubetrial.spec.cost import ReservedPods
from kubetrial.spec.objects import Object, dig, parse_quantity
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.sizing import Range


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
    """`fewest` is the user's floor. No load test shows what a spare pod is worth, so ours is 2."""
    kind, today = workload.ref.kind, desired_pods(workload.workload)
    if kind in BATCH_KINDS:
        return Scaling(ReservedPods(count=workload.controller_spec.get("parallelism", 1)))
    if kind == "DaemonSet":
        return Scaling(ReservedPods(count=today))

    floor = max([fewest or 2, *map(_fewest_to_drain, workload.disruption_budgets)])
    if workload.autoscaler is None:
        replicas = _around(today, floor)
        if workload.workload["spec"].get("volumeClaimTemplates"):
            replicas = replicas.held()  # Each pod has data of its own.
        parameter = replicas.as_parameter("replicas", "replicas", "pods")
        return Scaling(ReservedPods(count=parameter.name), (parameter,))

    active = pods.condition(workload.autoscaler, "ScalingActive")
    if active.get("status") == "True":
        return _autoscaling(workload, workload.autoscaler["spec"], floor)
    name = workload.autoscaler["metadata"]["name"]
    why = active.get("reason", "it has no status yet")
    inactive = f"HPA {name} is not active ({why}), so its settings and the replicas are left out"
    return Scaling(ReservedPods(count=today), warnings=(inactive,))


def _around(today: int, floor: int) -> Range:
    return Range(min(today, floor), today + max(today // 2, 1), today)


def _fewest_to_drain(budget: Object) -> int:
    """The fewest pods of which a PodDisruptionBudget lets one be evicted."""
    needed = str(dig(budget, "spec", "minAvailable", default=0))
    if not needed.endswith("%"):
        return int(needed) + 1
    spare = 100 - int(needed.removesuffix("%"))
    return math.ceil(100 / spare) if spare else 1  # with none to spare, no number helps


def _autoscaling(workload: Workload, spec: Object, floor: int) -> Scaling:
    """`maxReplicas` stays: it costs nothing until a peak, which no trial shows the height of."""
    fewest = spec.get("minReplicas", 1)
    around = _around(fewest, floor)
    floors = Range(around.low, min(around.high, spec["maxReplicas"]), fewest)
    parameters = [floors.as_parameter("min_replicas", "replicas", "pods")]
    patch: Object = {"minReplicas": "{{ values.min_replicas }}"}
    counted = ReservedPods(autoscaled=workload.ref.name)

    # A patch replaces the whole list, so the metrics that are not tuned go into it too.
    metrics = deepcopy(spec.get("metrics", []))
    headroom = _memory_headroom(metrics)
    if metrics:
        tuned = max(metrics, key=lambda metric: "averageUtilization" in _target_of(metric))
        parameters.append(_tuned(_target_of(tuned)))
        patch["metrics"] = metrics
        if dig(tuned, "resource", "name") == "cpu" and "averageUtilization" in _target_of(tuned):
            counted = counted.model_copy(update={"target_utilization": parameters[-1].name})
    return Scaling(counted, tuple(parameters), patch, (), headroom)


def _target_of(metric: Object) -> Object:
    source = metric["type"][0].lower() + metric["type"][1:]
    target: Object = dig(metric, source, "target", default={})
    return target


def _memory_headroom(metrics: list[Object]) -> int:
    lowest_target = 100
    for metric in metrics:
        source = metric.get("resource") or metric.get("containerResource")
        if dig(source, "name") == "memory":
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
