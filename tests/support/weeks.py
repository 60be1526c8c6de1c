"""Made-up weeks of traffic, and an experiment that is sized for one."""

import math
import random

from kubetrial.spec.week import Week

TODAY = {"minReplicas": 3, "maxReplicas": 10, "targetUtilization": 50, "metricsSeconds": 15}
POD = {"idleMillicores": 10, "millicoresPerUnit": 1, "secondsToHelp": 30}


def days(count=2, low=100, high=1500, noise=0.03, seed=0):
    """A load for each minute: low at night, and high for a few hours of each day."""
    chance = random.Random(seed)
    traffic = []
    for minute in range(count * 1440):
        height = math.sin(math.pi * minute / 1440) ** 8
        traffic.append(round((low + (high - low) * height) * (1 + chance.gauss(0, noise)), 1))
    return traffic


def week_of(traffic, pod=(), autoscaler=(), **fields):
    return Week.model_validate(
        {
            "traffic": traffic,
            "trialLoad": max(traffic),
            "pod": POD | dict(pod),
            "autoscaler": TODAY | dict(autoscaler),
        }
        | fields
    )


def experiment_file(traffic, **week):
    """The object of a file whose pods request a whole core today, and four of them at the peak."""
    hpa = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "name": "web"}
    settings = (
        "spec: {minReplicas: {{ values.min_replicas }}, maxReplicas: {{ values.max_replicas }},"
        " metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization,"
        " averageUtilization: {{ values.target_utilization }} }}}]}"
    )
    pods = [{"count": "mean_pods", "cpu": [["cpu"]], "memory": [[256]]}]
    return {
        "apiVersion": "kubetrial.dev/v1",
        "kind": "Experiment",
        "metadata": {"name": "web"},
        "spec": {
            "parameters": [
                {"name": "cpu", "min": 10, "max": 1500, "baseline": 1000, "role": "cpu"}
                | {"replicasParameter": "peak_pods", "containers": [{"workload": "web"}]},
                {"name": "peak_pods", "min": 1, "max": 8, "baseline": 4, "role": "replicas"},
            ],
            "metrics": [{"name": "cost", "minimize": True, "type": "cost", "cost": {"pods": pods}}],
            "patches": [{"targetRef": hpa, "patch": settings}],
            "week": week_of(traffic).to_object() | week,
        },
    }
