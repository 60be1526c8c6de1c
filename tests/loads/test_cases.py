"""Harmful changes that a load can hide, each checked on a cluster by the steps in its file."""

import json
import shlex

import pytest
import yaml

from tests.loads.support import CASES
from tests.support import manifests as m
from tests.support.command import kubetrial, trials
from tests.support.services import load_images

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("prefect")]


def follow_steps(kube, file, *more, code=1):
    """Runs the command in the file's opening comment."""
    command = file.read_text().partition("kubetrial ")[2].partition("\n")[0]
    return kubetrial(*shlex.split(command), "-n", kube.namespace, *more, cwd=file.parent, code=code)


def verdict_on(kube, file):
    return json.loads(follow_steps(kube, file, "--json").stdout)["verdict"]


def deploy(kube, source, *sidecars, cpu="100m"):
    """Runs a script for Node as `deployment/web`."""
    load_images(kube, "node")
    workload, service = yaml.safe_load_all((CASES / "services/web.yaml").read_text())
    containers = workload["spec"]["template"]["spec"]["containers"]
    containers[0]["resources"]["requests"]["cpu"] = cpu
    containers += sidecars
    files = m.core("ConfigMap", "web-source", data={"server.js": source.read_text()})
    kube.apply(files, workload, service)


@pytest.mark.parametrize(
    ("case", "outcome", "named"),
    [
        ("grpc-status", "does not hold", "gRPC status 8"),
        ("k6-exception", "does not hold", "TypeError at load.js:4"),
        ("locust-exception", "does not hold", "AssertionError at locustfile.py:9"),
        ("locust-shape", "does not hold", "status 503 from GET /"),
        ("setup-hides-latency", "does not hold", "p95_ms"),
        ("websocket-latency", "could not be proven", "needs a threshold of its own"),
        ("load-misses-copy", "baseline fails", "asked for staging"),
    ],
)
def test_a_change_that_does_harm_is_not_passed(kube, case, outcome, named):
    load_images(kube, "node", "locust")
    kube.apply(*yaml.safe_load_all((CASES / case / "app.yaml").read_text()))

    verdict = verdict_on(kube, CASES / case / "app.yaml")

    assert verdict["outcome"] == outcome, verdict["summary"]
    assert named in verdict["summary"]


def test_a_sound_change_holds_under_the_same_load(kube):
    load_images(kube, "node")
    app = CASES / "k6-exception/app.yaml"
    kube.apply(*yaml.safe_load_all(app.read_text()))
    briefly = ("--duration=3", "--env=WARM_UP_SECONDS=0", "--max-latency=20000", "--confirm=2")
    load = ("--k6", app.with_name("load.js"), *briefly)

    done = kubetrial("check", "deploy/shop", "-n", kube.namespace, *load, "--set=memory=200Mi")

    assert "holds" in done.stdout.splitlines()[0]
    assert "files into the cluster: load.js." in done.stderr


def test_a_load_that_is_allowed_to_go_elsewhere_is_seen_to_miss_the_copy(kube):
    load_images(kube, "node")
    app = CASES / "load-misses-copy/app.yaml"
    kube.apply(*yaml.safe_load_all(app.read_text()))

    verdict = json.loads(follow_steps(kube, app, "--allow=staging", "--json").stdout)["verdict"]

    assert verdict["outcome"] == "could not be proven"
    assert "did not reach the pods on trial" in verdict["summary"]
    assert len(trials("shop-check")) == 1, "the very first run shows it"


@pytest.mark.parametrize(
    ("service", "outcome", "named"),
    [
        ("redirect.js", "could not be proven", "redirected to /login"),
        ("shed.js", "does not hold", "{error:overloaded}"),
    ],
)
def test_answers_that_are_no_real_answers_prove_nothing(kube, service, outcome, named):
    deploy(kube, CASES / "services" / service)

    verdict = verdict_on(kube, CASES / "services" / service)

    assert verdict["outcome"] == outcome, verdict["summary"]
    assert named in verdict["summary"]


def test_a_starved_sidecar_does_not_hold(kube):
    source = CASES / "starved-sidecar/server.js"
    sidecar = {
        "name": "export",
        "image": "node:20",
        "command": ["node", "/app/server.js", "export"],
        "resources": {"requests": {"cpu": "50m"}, "limits": {"cpu": "500m"}},
        "readinessProbe": {"tcpSocket": {"port": 8081}, "periodSeconds": 1},
        "volumeMounts": [{"name": "source", "mountPath": "/app"}],
    }
    deploy(kube, source, sidecar)

    verdict = verdict_on(kube, source)

    assert verdict["outcome"] == "does not hold", verdict["summary"]
    assert "GET /export takes" in verdict["summary"] or "cpu_used_percent" in verdict["summary"]


def test_a_missing_package_is_named_before_any_trial(kube):
    kube.apply(m.workload(name="shop"), m.service("shop"))
    before = kube.snapshot()

    done = follow_steps(kube, CASES / "locust-packages/locustfile.py", code=2)

    assert "has no faker" in done.stderr
    assert "--load-image" in done.stderr
    assert kube.snapshot() == before
