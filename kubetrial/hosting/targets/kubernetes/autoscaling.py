"""A variant's scaling policies as the spec of a HorizontalPodAutoscaler. It is pure."""

import re
from collections.abc import Sequence

from kubetrial.files.hosting import ScalingPolicy
from kubetrial.spec.objects import Object

_LONGEST_WINDOW = 3600


def autoscaler_spec(deployment: str, policies: Sequence[ScalingPolicy]) -> Object:
    """The policies agree on their bounds. A cooldown becomes a stabilization window."""
    first, suspended = policies[0], policies[0].suspended_state
    settings = [policy.target_tracking_scaling_policy_configuration for policy in policies]
    never_in = suspended.dynamic_scaling_in_suspended or all(s.disable_scale_in for s in settings)
    return {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment},
        "minReplicas": max(first.min_capacity, 1),
        "maxReplicas": first.max_capacity,
        "metrics": [metric_of(policy) for policy in policies],
        "behavior": {
            # SageMaker scales out at once and then cools down, but a window would delay the start.
            "scaleUp": _rule(0, disabled=suspended.dynamic_scaling_out_suspended),
            "scaleDown": _rule(max(s.scale_in_cooldown for s in settings), disabled=never_in),
        },
    }


def metric_of(policy: ScalingPolicy) -> Object:
    """Any metric but CPU and memory is asked of the custom metrics API, in snake case."""
    tracking = policy.target_tracking_scaling_policy_configuration
    predefined, custom = (
        tracking.predefined_metric_specification,
        tracking.customized_metric_specification,
    )
    name = custom.metric_name if custom else predefined.predefined_metric_type if predefined else ""
    value = tracking.target_value
    if name == "CPUUtilization":  # SageMaker's is summed over the cores, so 100 is one of them
        return {"type": "Resource", "resource": {"name": "cpu", "target": _average(value / 100)}}
    if name == "MemoryUtilization":
        target = {"type": "Utilization", "averageUtilization": max(round(value), 1)}
        return {"type": "Resource", "resource": {"name": "memory", "target": target}}
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|\W+", "_", name.replace("SageMaker", "Sagemaker"))
    return {"type": "Pods", "pods": {"metric": {"name": words.lower()}, "target": _average(value)}}


def _average(value: float) -> Object:
    return {"type": "AverageValue", "averageValue": f"{max(round(value * 1000), 1)}m"}


def _rule(window: int, *, disabled: bool) -> Object:
    return {
        "stabilizationWindowSeconds": min(window, _LONGEST_WINDOW),
        "selectPolicy": "Disabled" if disabled else "Max",
    }
