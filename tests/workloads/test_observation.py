"""What the live pods did: from their own counters, and from a real Prometheus."""

import json

import pytest

from kubetrial.errors import InputError
from kubetrial.kube.client.api import connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.usage import prometheus
from kubetrial.workloads.observation import observe
from kubetrial.workloads.scan.options import HistoryOptions
from tests.metrics.support import Stub
from tests.support import light
from tests.support import manifests as m
from tests.support.history import Container, exposition, prometheus_with
from tests.support.kube import eventually

NOTHING = 200, {"status": "success", "data": {"resultType": "vector", "result": []}}


@pytest.fixture
def api(kube):
    with connected(Kubeconfig.load()) as opened:
        yield opened


def test_with_no_prometheus_the_pods_counters_show_a_spike_that_is_over(kube, api):
    workload, _ = light.app(cpu="100m", mib=40)
    workload["spec"]["replicas"] = 2
    workload["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "5m"}
    killed = m.workload(name="killed")
    killed["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = str(m.OOM)
    kube("create", "-f-", stdin=json.dumps(killed))
    kube.apply(workload)
    eventually(lambda: "OOMKilled" in json.dumps(kube.list("pods", "-l", "app=killed")))

    production = observe(api, kube.get("deployment/web"), HistoryOptions())

    assert (production.source, production.pods_read, production.pods_running) == ("sample", 2, 2)
    assert 38 < production.containers["web"].peak_memory_mib < 60
    assert not production.containers["web"].oom_killed
    assert 0 < production.hours < 0.1
    assert (
        observe(api, kube.get("deployment/killed"), HistoryOptions()).containers["web"].oom_killed
    )


def two_clusters(kube):
    """A Deployment and a StatefulSet, and three hours of them here and in a far busier cluster."""
    kube.apply(m.workload(), m.workload("StatefulSet", "db"))
    (pod,) = (each["metadata"]["name"] for each in kube.list("pods", "-l", "app=web"))
    here, there = {"hours_ago": (3, 0)}, {"hours_ago": (3, 0), "cluster": "elsewhere"}
    return [
        Container(kube.namespace, pod, 0.1, 300, **here),
        Container(kube.namespace, "web-7c8b9d5d4f-zzzzz", 5, 5000, **there),
        Container(kube.namespace, "db-0", 0.1, 100, **here),
        Container(kube.namespace, "db-0", 5, 5000, **there),
    ]


def test_other_clusters_series_are_never_added_to_this_ones(kube, api):
    with prometheus_with(two_clusters(kube)) as url:
        web = observe(api, kube.get("deployment/web"), HistoryOptions(prometheus=url))
        with pytest.raises(InputError, match=r"is elsewhere, here; .* --prometheus-label cluster="):
            observe(api, kube.get("statefulset/db"), HistoryOptions(prometheus=url))
        ours = HistoryOptions(prometheus=url, prometheus_label=("cluster=here",))
        db = observe(api, kube.get("statefulset/db"), ours)

        server = prometheus.connect(api, url)
        now, query = server.now(), 'max(container_memory_working_set_bytes{cluster="here"})'
        (series,) = server.range(query, now - 600, now, 300)

    assert web.containers["web"].peak_memory_mib == 300
    assert web.total_cpu_millicores == {"web": pytest.approx(100, rel=0.01)}
    assert (web.source, round(web.hours), web.pods_read) == ("prometheus", 3, 1)
    assert db.containers["web"].peak_memory_mib == 100
    assert [value for _, value in series.points] == [300 * 2**20] * 3


@pytest.mark.long
def test_a_prometheus_in_the_cluster_is_found(kube, api):
    install_prometheus(kube, two_clusters(kube))

    def with_history():
        production = observe(api, kube.get("deployment/web"), HistoryOptions())
        return production.prometheus and production

    web = eventually(with_history, every=1)
    ambiguous = observe(api, kube.get("statefulset/db"), HistoryOptions())

    assert web.prometheus == f"http://monitor.{kube.namespace}.svc:9090"
    assert web.containers["web"].peak_memory_mib == 300
    assert ambiguous.source == "sample"
    assert "several clusters" in ambiguous.notes[0]


def install_prometheus(kube, history):
    """A real one behind a Service with a chart's label, which scrapes a file beside it."""
    target = {"static_configs": [{"targets": ["127.0.0.1:8080"]}], "metrics_path": "/series.txt"}
    config = {"scrape_configs": [{"job_name": "cadvisor", "scrape_interval": "2s", **target}]}
    files = {"prometheus.yml": json.dumps(config), "series.txt": exposition(history).decode()}
    script = "httpd -p 8080 -h /files; cd /tmp; exec prometheus --config.file=/files/prometheus.yml"
    container = {
        "image": "prom/prometheus:v3.5.0",
        "command": ["sh", "-c", script],
        "resources": {},
        "readinessProbe": {"httpGet": {"path": "/-/ready", "port": 9090}, "periodSeconds": 1},
        "volumeMounts": [{"name": "files", "mountPath": "/files"}],
    }
    workload = m.workload(name="monitor", container=container)
    volume = {"name": "files", "configMap": {"name": "files"}}
    workload["spec"]["template"]["spec"]["volumes"] = [volume]
    service = m.service("monitor")
    service["metadata"]["labels"] = {"app.kubernetes.io/name": "prometheus"}
    service["spec"]["ports"] = [{"port": 9090}]
    kube.apply(m.core("ConfigMap", "files", data=files), workload, service)


def test_the_tenant_and_the_token_go_only_to_the_address_that_was_typed(api, monkeypatch):
    monkeypatch.setenv("KUBETRIAL_PROMETHEUS_TOKEN", "dummy-token")
    monkeypatch.setenv("KUBETRIAL_PROMETHEUS_TENANT", "team-a")
    server = Stub(NOTHING, NOTHING, (401, "no org id"))
    try:
        prometheus.connect(api, server.url).instant("up")
        prometheus.connect(api, server.url, with_credentials=False).instant("up")
        with pytest.raises(InputError, match=r"no org id.*KUBETRIAL_PROMETHEUS_TENANT"):
            prometheus.connect(api, server.url).instant("up")
    finally:
        server.close()

    typed, found, _ = (request.headers for request in server.requests)
    assert (typed["X-Scope-OrgID"], typed["Authorization"]) == ("team-a", "Bearer dummy-token")
    assert (found["X-Scope-OrgID"], found["Authorization"]) == (None, None)
