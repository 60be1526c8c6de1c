"""What a change means for the canary that tries it."""

import pytest

from kubetrial.delivery.canary.proposal import may_need_less_memory
from kubetrial.experiments.checking.change import ProposedChange
from kubetrial.workloads.discovery import Workload
from tests.support import manifests as m
from tests.workloads.support import service, workload

SIDECAR = {"name": "proxy", "image": "proxy"}
BY_THE_LIMIT = [{"name": "JAVA_TOOL_OPTIONS", "value": "-XX:MaxRAMPercentage=75"}]
FIXED = [{"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx200m"}]
LARGER = [{"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx300m"}]


@pytest.mark.parametrize(
    ("before", "after", "containers"),
    [
        ([], [], set()),
        (FIXED, FIXED, set()),
        (BY_THE_LIMIT, BY_THE_LIMIT, {"", "web"}),
        ([], [{"name": "WORKERS", "value": "1"}], {"", "web"}),
        (FIXED, LARGER, set()),
    ],
    ids=["limit alone", "fixed heap", "heap by the limit", "setting", "larger heap"],
)
def test_a_lower_limit_makes_a_container_thriftier_only_through_a_heap(before, after, containers):
    today = workload(SIDECAR, env=before, resources={"limits": {"memory": "1Gi"}})
    proposed = workload(SIDECAR, env=after, resources={"limits": {"memory": "512Mi"}})

    change = ProposedChange(Workload(today, [service()]), proposed)

    assert may_need_less_memory(change) == containers


def test_a_higher_maximum_of_replicas_makes_no_container_thriftier():
    hpa = m.core("HorizontalPodAutoscaler", "web", spec={"maxReplicas": 4})
    today = workload(SIDECAR, resources={"limits": {"memory": "1Gi"}})
    proposed = workload(SIDECAR, resources={"limits": {"memory": "512Mi"}})
    others = [(hpa, hpa | {"spec": {"maxReplicas": 8}})]

    assert not may_need_less_memory(ProposedChange(Workload(today, [service()]), proposed, others))


@pytest.mark.parametrize(
    "reads",
    [
        {"envFrom": [{"configMapRef": {"name": "settings"}}]},
        {"volumeMounts": [{"name": "files", "mountPath": "/etc/web"}]},
    ],
    ids=["variables", "files"],
)
def test_a_changed_config_map_bears_only_on_the_containers_that_read_it(reads):
    settings = m.core("ConfigMap", "settings", data={"WORKERS": "4"})
    today = workload(SIDECAR, **reads)
    volume = {"name": "files", "configMap": {"name": "settings"}}
    today["spec"]["template"]["spec"]["volumes"] = [volume]
    others = [(settings, settings | {"data": {"WORKERS": "1"}})]

    change = ProposedChange(Workload(today, [service()]), today, others)

    assert may_need_less_memory(change) == {"", "web"}
