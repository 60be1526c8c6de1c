"""Each reference service answers its own load, and runs with the settings that tuning gives it."""

import json
import re

import pytest
import yaml

from kubetrial.files.templates.jinja import compile_jinja
from kubetrial.workloads.runtimes import Amount, find_tuning
from tests.support.kube import eventually
from tests.support.manifests import core
from tests.support.node import is_test_cluster
from tests.support.services import SERVICES, WORKLOADS, deploy, load_images

pytestmark = pytest.mark.long


def output_of(kube, job):
    kube.apply(job)
    name = f"job/{job['metadata']['name']}"
    eventually(lambda: {"succeeded", "failed"} & set(kube.get(name)["status"]), 180, every=2)
    return kube("logs", name)


def run_script(kube, service, image, command):
    """Runs a load tool in a folder that has the service's scripts and their data."""
    folder = SERVICES / service
    files = [file for file in folder.rglob("*") if file.suffix in (".js", ".json", ".py")]
    kube.apply(core("ConfigMap", "load", data={file.name: file.read_text() for file in files}))
    items = [{"key": file.name, "path": str(file.relative_to(folder))} for file in files]
    container = {
        "name": "load",
        "image": image,
        "command": command.split(),
        "workingDir": "/load",
        "volumeMounts": [{"name": "load", "mountPath": "/load"}],
    }
    pod = {
        "containers": [container],
        "restartPolicy": "Never",
        "securityContext": {"runAsUser": 12345},
        "volumes": [{"name": "load", "configMap": {"name": "load", "items": items}}],
    }
    spec = {"backoffLimit": 0, "template": {"spec": pod}}
    return output_of(kube, core("Job", "load", apiVersion="batch/v1", spec=spec))


def replace_pods(kube, workload, patch):
    """Returns once the Service leads to the new pods alone: a request to an old one is lost."""
    old = {pod["status"]["podIP"] for pod in kube.list("pods")}
    kube("patch", workload, "-p", patch)
    kube("rollout", "status", workload, "--timeout=180s")
    if is_test_cluster(kube):
        (service,) = kube.list("services")
        eventually(lambda: (routed := kube.routed_addresses(service)) and routed.isdisjoint(old))


def shrink(kube, workload):
    """Gives the first container a quarter of its memory, with its runtime's settings to match."""
    pod = kube.get(workload)["spec"]["template"]["spec"]
    container = pod["containers"][0]
    today = {"1Gi": 1024, "512Mi": 512, "256Mi": 256}[container["resources"]["limits"]["memory"]]
    tuning = find_tuning(
        container,
        memory=Amount(str(today // 4), today),
        cpu=Amount("200", 200),
        config_maps={m["metadata"]["name"]: m["data"] for m in kube.list("configmaps")},
        volumes=pod.get("volumes", ()),
    )
    changes = tuning.render({"heap_percent": "40", "collector": "values.gc", "workers": "2"})

    def rendered(patch):
        return compile_jinja(json.dumps(patch, indent=1)).render({"Values": {"gc": "Serial"}})

    for name, data in changes.config_maps.items():
        kube("patch", f"configmap/{name}", "-p", rendered({"data": data}))
    resources = {side: {"memory": f"{today // 4}Mi"} for side in ("requests", "limits")}
    changed = {"name": container["name"], "resources": resources, **changes.container}
    template = {"spec": {"containers": [changed]}}
    replace_pods(kube, workload, rendered({"spec": {"template": template}}))


@pytest.mark.parametrize(
    ("service", "setting"),
    [
        ("jvm", "-Xmx102m"),
        ("go", "GOMEMLIMIT=57MiB"),
        ("node", "--max-old-space-size=192"),
        ("gunicorn", "--workers=2"),
    ],
)
def test_a_service_answers_its_load_with_a_quarter_of_its_memory(kube, service, setting):
    deploy(kube, service)
    shrink(kube, WORKLOADS[service])

    k6 = "k6 run --quiet --no-usage-report --env DURATION=10s load.js"
    summary = run_script(kube, service, "grafana/k6:1.2.3", k6)

    assert re.search(r"http_req_failed\.+: 0.00% +0 out of [1-9]", summary), summary
    assert setting in kube(
        "exec", WORKLOADS[service], "--", "cat", "/proc/1/cmdline", "/proc/1/environ"
    )


def test_gunicorn_answers_locust(kube):
    load_images(kube, "locust")
    deploy(kube, "gunicorn")

    locust = "locust --headless --only-summary --users 5 --spawn-rate 5 --run-time 30s"
    summary = run_script(kube, "gunicorn", "locustio/locust:2.40.4", locust)

    assert re.search(r"POST +/invoices +[1-9]\d* +0\(0.00%\)", summary), summary


def test_postgres_answers_pgbench(kube):
    deploy(kube, "postgres")

    summary = output_of(kube, yaml.safe_load((SERVICES / "postgres/load.yaml").read_text()))

    assert "number of failed transactions: 0 " in summary
    mean = float(re.search(r"latency average = (\S+) ms", summary)[1])
    p95 = float(re.search(r"p95_ms=(\S+)", summary)[1])
    assert mean / 20 < p95 < mean * 20, "its log is in microseconds, and the figure in milliseconds"
