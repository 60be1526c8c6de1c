"""The ranges for the number of pods: the workload's replicas, or its HPA's bounds and target."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field

from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import desired_pods
from kubetrial.spec.objects import Object, dig, parse_quantity
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.sizing import Range


@dataclass(frozen=True)
class Scaling:
    """How many pods a trial has, and the parameters that decide it."""

    pods: str
    """Jinja2 for their number, or for their mean number under an HPA."""
    ranges: Mapping[str, Range] = field(default_factory=dict)
    autoscaler_spec: Object | None = None
    """The patch for an HPA that is tuned, with templates in it."""
    warnings: tuple[str, ...] = ()
    memory_headroom: int = 0
    """The percentage over peak memory under which an HPA would add pods."""


def scaling_of(found: Workload, fewest: int | None) -> Scaling:
    """`fewest` is the user's floor. No load test shows what a spare pod is worth, so ours is 2."""
    kind, today = found.ref.kind, desired_pods(found.workload)
    if kind in BATCH_KINDS:
        return Scaling(str(found.controller_spec.get("parallelism", 1)))
    if kind == "DaemonSet":
        return Scaling(str(today))
    floor = max([fewest or 2, *map(_fewest_to_drain, found.disruption_budgets)])
    has_data = bool(found.workload["spec"].get("volumeClaimTemplates"))
    if found.autoscaler is None:
        replicas = _around(today, floor)
        return Scaling("values.replicas", {"replicas": replicas.held() if has_data else replicas})
    active = pods.condition(found.autoscaler, "ScalingActive")
    if active.get("status") == "True":
        return _autoscaling(found, found.autoscaler["spec"], floor)
    name, why = found.autoscaler["metadata"]["name"], active.get("reason", "it has no status yet")
    inactive = f"HPA {name} is not active ({why}), so its settings and the replicas are left out"
    return Scaling(str(today), warnings=(inactive,))


def _around(today: int, floor: int) -> Range:
    return Range(min(today, floor), today + max(today // 2, 1), today)


def _fewest_to_drain(budget: Object) -> int:
    """The fewest pods of which a PodDisruptionBudget lets one be evicted."""
    needed = str(dig(budget, "spec", "minAvailable", default=0))
    if not needed.endswith("%"):
        return int(needed) + 1
    spare = 100 - int(needed.removesuffix("%"))
    return math.ceil(100 / spare) if spare else 1  # with none to spare, no number helps


def _autoscaling(found: Workload, spec: Object, floor: int) -> Scaling:
    """`maxReplicas` stays: it costs nothing until a peak, which no trial shows the height of."""
    fewest, most = spec.get("minReplicas", 1), spec["maxReplicas"]
    around = _around(fewest, floor)
    ranges = {"min_replicas": Range(around.low, min(around.high, most), fewest)}
    sources = (m.get("resource") or m.get("containerResource") for m in spec.get("metrics", ()))
    shares = [
        dig(source, "target", "averageUtilization", default=100)
        for source in sources
        if dig(source, "name") == "memory"
    ]
    headroom = math.ceil(100 * 100 / min(shares, default=100)) - 100
    patch: Object = {"minReplicas": "{{ values.min_replicas }}"}
    # A patch replaces the whole list, so the metrics that are not tuned go into it too.
    metrics = deepcopy(spec.get("metrics", []))
    targets = [dig(m, m["type"][0].lower() + m["type"][1:], "target", default={}) for m in metrics]
    if target := max(targets, key=lambda each: "averageUtilization" in each, default=None):
        ranges |= _tuned(target)
        patch["metrics"] = metrics
    return Scaling(f'usage("{found.ref.name}").mean_pods', ranges, patch, (), headroom)


def _tuned(target: Object) -> dict[str, Range]:
    """Put a template in place of the target's value, and return its parameter.

    A lower target only ever adds pods, so none is tried.
    """
    if today := target.get("averageUtilization"):
        target["averageUtilization"] = "{{ values.target_utilization }}"
        return {"target_utilization": Range(today, max(today, 80), today)}
    key = "averageValue" if "averageValue" in target else "value"
    thousandths = math.ceil(parse_quantity(target[key]) * 1000)
    target[key] = f"{{{{ {thousandths} * values.target_percent // 100 }}}}m"
    return {"target_percent": Range(100, 200, 100, step=5)}
