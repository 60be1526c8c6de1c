"""The stand-in for metrics-server, with the real kubelet and the real HPA controller."""

import json

import pytest

from kubetrial.spec.objects import parse_quantity
from tests.support.kube import eventually
from tests.support.manifests import workload
from tests.support.metrics_api import API, metrics_api

pytestmark = pytest.mark.long

WORK_WHEN_ASKED = "until [ -e /tmp/work ]; do sleep 2; done; while :; do :; done"


def test_an_hpa_adds_a_pod_under_load_and_not_before(kube):
    container = {
        "command": ["sh", "-c", WORK_WHEN_ASKED],
        "resources": {"requests": {"cpu": "50m"}, "limits": {"cpu": "50m"}},
        "readinessProbe": None,
    }
    kube.apply(workload(container=container))
    (pod,) = (pod["metadata"]["name"] for pod in kube.list("pods"))

    def utilization():
        current = kube.get("hpa/web")["status"].get("currentMetrics") or [{}]
        return current[0].get("resource", {}).get("current")

    with metrics_api(kube.kubeconfig):
        kube("autoscale", "deployment/web", "--min=1", "--max=2", "--cpu=20%")
        assert eventually(utilization, 180, every=2)["averageUtilization"] < 20
        assert kube.get("deployment/web")["spec"]["replicas"] == 1

        kube("exec", pod, "--", "touch", "/tmp/work")
        eventually(lambda: kube.get("deployment/web")["spec"]["replicas"] == 2, 180, every=2)
        served = kube("get", "--raw", f"/apis/{API}/namespaces/{kube.namespace}/pods/{pod}")
        (usage,) = (container["usage"] for container in json.loads(served)["containers"])
        assert 0 < parse_quantity(usage["cpu"]) < parse_quantity("100m")
        assert 0 < parse_quantity(usage["memory"]) < parse_quantity("32Mi")

    assert kube.get("apiservice/v1beta1.metrics.k8s.io") is None
