"""The experiments that `init` writes, judged by what their trials would do."""

import pytest

from kubetrial.errors import InputError
from kubetrial.objects import apply_patch
from kubetrial.reader import read_experiment
from kubetrial.templates import exact_value, render_trial
from kubetrial.workloads.containers import main_container
from kubetrial.workloads.discovery import Workload, workload_named
from kubetrial.workloads.draft import compose
from kubetrial.workloads.endpoint import endpoint_of
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.probe import ProbeResult
from tests.support import manifests as m

SIZED = {"cpu": "500m", "memory": "1Gi"}


def workload(*others, kind="Deployment", spec=None, **fields):
    fields = {"resources": {"requests": SIZED, "limits": SIZED}} | fields
    obj = m.workload(kind, container=fields, **{"replicas": 4} | (spec or {}))
    obj["metadata"]["namespace"] = "shop"
    obj["spec"]["template"]["spec"]["containers"][:0] = others
    return obj


def service(name="web", *ports, **spec):
    ports = ports or [{"port": 80, "targetPort": 8080}]
    return m.core("Service", name, spec={"selector": {"app": "web"}, "ports": ports, **spec})


def hpa(*metrics):
    spec = {"minReplicas": 3, "maxReplicas": 10, "metrics": list(metrics)}
    return {"metadata": {"name": "scaler"}, "spec": spec}


def endpoint(obj, services, **options):
    found = Workload(obj, services)
    return endpoint_of(found, main_container(found, None), WorkloadOptions(**options))


class Drafted:
    def __init__(self, obj, services=None, answer=None, options=None, **around):
        found = Workload(obj, [service()] if services is None else services, **around)
        options = WorkloadOptions(**options or {})
        target = endpoint_of(found, main_container(found, options.container), options)
        draft = compose(found, target, answer or ProbeResult(), options)
        self.obj, self.warnings = obj, " ".join(draft.warnings)
        self.experiment = read_experiment(draft.text, strict=True).experiment
        self.parameters = {each.name: each for each in self.experiment.spec.parameters}

    def trial(self, **changes):
        assignments = self.experiment.baseline | changes
        return render_trial(self.experiment, assignments, number=1, namespace="shop")

    def patched(self, **changes):
        return apply_patch(self.obj, "strategic", self.trial(**changes).patches[0].data)

    def resources(self, **changes):
        return self.patched(**changes)["spec"]["template"]["spec"]["containers"][-1]["resources"]


def test_the_baseline_is_today_and_sidecars_count_but_are_left_alone():
    proxy = {"name": "envoy", "image": "envoy", "resources": {"limits": {"cpu": "100m"}}}
    obj = workload(proxy, name="on", resources={"requests": {"cpu": "500m", "memory": "1024Mi"}})

    drafted = Drafted(obj, options={"cpu_price": 20, "memory_price": 2.5})

    experiment = drafted.experiment
    assert experiment.baseline == {"cpu": 500, "memory": 1024, "replicas": 4}
    assert all(p.min < p.baseline < p.max for p in drafted.parameters.values())
    assert drafted.patched() == obj
    assert drafted.patched(cpu=100)["spec"]["template"]["spec"]["containers"][0] == proxy
    assert exact_value(experiment, experiment.spec.metrics[0], experiment.baseline) == 4 * 14.5


@pytest.mark.parametrize(
    ("today", "limits"),
    [
        ({"limits": SIZED}, {"cpu": "100m", "memory": "1024Mi"}),
        ({"requests": SIZED, "limits": {"cpu": 2}}, {"cpu": "400m"}),
        ({"requests": SIZED}, {"cpu": "100m"}),
    ],
)
def test_limits_keep_their_ratio_and_a_smaller_request_always_has_one(today, limits):
    resources = Drafted(workload(resources=today)).resources(cpu=100)

    assert resources == {"requests": {"cpu": "100m", "memory": "1024Mi"}, "limits": limits}


def test_with_no_requests_the_baseline_is_a_limit_ranges_or_an_admitted_guess():
    bare = workload(resources={})
    pod = workload(resources={"requests": {"cpu": "5m", "memory": "10M"}})["spec"]["template"]

    guessed, defaulted = Drafted(bare), Drafted(bare, pod=pod)

    assert "requests no cpu" in guessed.warnings
    assert "limits" not in guessed.resources()
    assert defaulted.experiment.baseline == {"cpu": 5, "memory": 10, "replicas": 4}
    assert not defaulted.warnings


@pytest.mark.parametrize(
    ("container", "heap"),
    [
        ({"env": [{"name": "JAVA_OPTS", "value": "-Xms64m -Xmx600m"}]}, 600),
        ({"args": ["-jar", "-XX:MaxHeapSize=1000M"]}, 1000),
        ({"command": ["sh", "-c", "exec java -Xmx1G -jar a.jar"]}, 1024),
        ({"envFrom": [{"configMapRef": {"name": "jvm"}}]}, 2048),
        (
            {"env": [{"name": "O", "valueFrom": {"configMapKeyRef": {"name": "jvm", "key": "O"}}}]},
            2048,
        ),
    ],
)
def test_memory_stays_above_a_jvms_heap(container, heap):
    drafted = Drafted(workload(**container), config_maps={"jvm": {"O": "-Xmx2147483648"}})

    memory = drafted.parameters["memory"]
    assert heap < memory.min <= heap * 1.3
    assert drafted.resources(memory=memory.min)["limits"]["memory"] == f"{memory.min}Mi"
    assert (memory.baseline == 1024) == (heap < 1024) == (not drafted.warnings)


def test_an_hpa_is_tuned_in_place_of_replicas_and_keeps_its_other_metrics():
    queue = {"metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "30"}}
    cpu = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 60}}
    metrics = [{"type": "Pods", "pods": queue}, {"type": "Resource", "resource": cpu}]

    drafted = Drafted(workload(), autoscaler=hpa(*metrics))
    by_queue = Drafted(workload(), autoscaler=hpa(metrics[0])).trial(target_percent=150)

    pods, scaler = drafted.trial().patches
    assert "replicas" not in pods.data["spec"]
    assert (scaler.target.name, scaler.data["spec"]) == ("scaler", hpa(*metrics)["spec"])
    assert not drafted.experiment.admits(
        drafted.experiment.baseline | {"min_replicas": 4, "max_replicas": 3}
    )
    assert "cpu_requests" in drafted.experiment.spec.metrics[0].query
    assert "'averageValue': '45000m'" in str(by_queue.patches[1].data)


def test_a_stateful_set_with_volumes_keeps_its_replicas():
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}

    assert Drafted(workload(kind="StatefulSet", spec=claims)).parameters["replicas"].constant
    assert not Drafted(workload(kind="StatefulSet")).parameters["replicas"].constant


PORTS = [{"name": "main", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}]
PROBED = {"ports": PORTS, "readinessProbe": {"httpGet": {"port": "main", "path": "ready?a=b c"}}}
HEALTH = {"ports": PORTS, "readinessProbe": {"httpGet": {"port": 9090, "path": "/healthz"}}}
SECURE = {"livenessProbe": {"httpGet": {"port": 8080, "scheme": "HTTPS"}}}
MAIN, METRICS = {"port": 81, "targetPort": "main"}, {"port": 80, "targetPort": "metrics"}


@pytest.mark.parametrize(
    ("container", "services", "options", "url"),
    [
        (PROBED, [service("web", METRICS, MAIN)], {}, "http://web:81/ready?a=b%20c"),
        (PROBED, [service("web", MAIN)], {"path": "/$(A)"}, "http://web:81/%24%28A%29"),
        (HEALTH, [service("web", METRICS), service("b", MAIN)], {}, "http://b:81/"),
        (HEALTH, [service("web", MAIN, METRICS)], {"service": "web:80"}, "http://web:80/healthz"),
        (SECURE, [service()], {}, "https://web:80/"),
        ({}, [service("web", clusterIP="None"), service("b")], {}, "http://b:80/"),
        ({}, [service("web", clusterIP="None")], {}, "http://web:8080/"),
        ({}, [], {}, "http://kubetrial-web:8080/"),
    ],
)
def test_load_goes_to_the_applications_own_port(container, services, options, url):
    assert endpoint(workload(**container), services, **options).url == url


def test_a_missing_service_comes_with_the_file_and_the_probes_host_is_sent():
    probe = {"httpGet": {"port": 8080, "httpHeaders": [{"name": "Host", "value": "shop.test"}]}}

    drafted = Drafted(workload(readinessProbe=probe), services=[])

    (own,) = drafted.experiment.resources
    assert own["spec"] == {"selector": {"app": "web"}, "ports": [{"port": 8080}]}
    (load,) = drafted.trial().job["spec"]["template"]["spec"]["containers"]
    assert load["args"] == ["-H", "Host: shop.test", "http://kubetrial-web:8080/"]


def test_with_no_http_port_only_memory_is_tuned():
    database = workload(ports=[{"containerPort": 5432}, PORTS[1]], readinessProbe=None)

    drafted = Drafted(database, [service("db", {"port": 5432}, METRICS)])

    assert [name for name, each in drafted.parameters.items() if not each.constant] == ["memory"]
    assert "no HTTP port" in drafted.warnings


@pytest.mark.parametrize(
    ("seconds", "bound", "rate"), [(0.002, 100, "50"), (0.39, 1200, "5"), (None, 250, "50")]
)
def test_the_bound_and_the_rate_follow_todays_latency(seconds, bound, rate):
    drafted = Drafted(workload(), answer=ProbeResult(seconds))

    (load,) = drafted.trial().job["spec"]["template"]["spec"]["containers"]
    assert drafted.experiment.spec.metrics[1].max == bound
    assert {"name": "RATE", "value": rate} in load["env"]


def test_wrong_names_are_answered_with_the_right_ones():
    with pytest.raises(InputError, match="choose from web:80"):
        endpoint(workload(), [service()], service="web:81")
    with pytest.raises(InputError, match="it has web"):
        main_container(Workload(workload()), "app")
    with pytest.raises(InputError, match="deployment/NAME"):
        workload_named("daemonset/web", "shop")
