"""The ranges for the number of pods: the workload's replicas, or its HPA's bounds and target."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass

from kubetrial.objects import Object, dig, parse_quantity
from kubetrial.workloads.sizing import Range


@dataclass(frozen=True)
class Autoscaling:
    name: str
    ranges: Mapping[str, Range]
    spec: Object
    """The HPA's patch, with templates in it."""


def replicas_around(today: int) -> Range:
    """Never one pod where there are several: no load test shows what redundancy is worth."""
    return Range(min(today, 2), today + max(today // 2, 1), today)


def autoscaling(autoscaler: Object) -> Autoscaling:
    spec = autoscaler["spec"]
    fewest, most = spec.get("minReplicas", 1), spec["maxReplicas"]
    lowest = min(fewest, 2)
    ranges = {
        "min_replicas": Range(lowest, min(replicas_around(fewest).high, most), fewest),
        "max_replicas": Range(max(lowest, most // 2, 1), replicas_around(most).high, most),
    }
    patch: Object = {
        "minReplicas": "{{ values.min_replicas }}",
        "maxReplicas": "{{ values.max_replicas }}",
    }
    # A patch replaces the whole list, so the metrics that are not tuned go into it too.
    metrics = deepcopy(spec.get("metrics", []))
    targets = [dig(m, m["type"][0].lower() + m["type"][1:], "target", default={}) for m in metrics]
    if target := max(targets, key=lambda each: "averageUtilization" in each, default=None):
        ranges |= _tuned(target)
        patch["metrics"] = metrics
    return Autoscaling(autoscaler["metadata"]["name"], ranges, patch)


def _tuned(target: Object) -> dict[str, Range]:
    """Put a template in place of the target's value, and return its parameter."""
    if today := target.get("averageUtilization"):
        target["averageUtilization"] = "{{ values.target_utilization }}"
        return {"target_utilization": Range(min(today, 30), max(today, 90), today)}
    field = "averageValue" if "averageValue" in target else "value"
    thousandths = math.ceil(parse_quantity(target[field]) * 1000)
    target[field] = f"{{{{ {thousandths} * values.target_percent // 100 }}}}m"
    return {"target_percent": Range(50, 200, 100, step=5)}
