"""From a running application to a changed one, and the examples, as their pages describe them."""

import json

import pytest
import yaml

from kubetrial.cli import main
from kubetrial.kube.client.kubeconfig import Kubeconfig
from tests.conftest import ROOT
from tests.support import manifests as m
from tests.support import results as r
from tests.support.command import kubetrial
from tests.support.runs import run
from tests.support.services import load_images

BRIEFLY = ("--duration=2", "--rate=5", "--max-latency=20000", "--env=WARM_UP_SECONDS=0")


def resources(kube):
    return kube.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]["resources"]


@pytest.mark.long
@pytest.mark.alone  # the application and its copy request a whole core
def test_init_run_and_promote_leave_the_application_cheaper(kube):
    kube("apply", "-f", ROOT / "examples/web/app.yaml")
    kube("rollout", "status", "deployment/web", "--timeout=180s")
    before, init = resources(kube), ("init", "deploy/web", "-n", kube.namespace)

    drafted = kubetrial(*init, "--path=/index.html", *BRIEFLY, "--lower-limits", "--parallel=1")
    baseline, _ = run(drafted.stdout, budget=2).trials
    declined = kubetrial("promote", "web", "--trial=2", "--for=0", "--apply", stdin="n\n", code=1)
    unchanged = resources(kube)
    kubetrial("promote", "web", "--trial=2", "--for=0", "--apply", stdin="y\n")

    assert "no load was given" in kubetrial(*init, code=2).stderr
    assert (baseline.measured["cost"], baseline.measured["errors_percent"]) == (10, 0)
    assert "requests.cpu\n    - 250m\n    + " in declined.stdout
    assert "unconfirmed" in declined.stderr
    assert unchanged == before
    assert int(resources(kube)["requests"]["cpu"].removesuffix("m")) < 250
    assert "kubetrial" not in json.dumps(kube.get("deployment/web"))
    assert "already has" in kubetrial("promote", "web", "--trial=2", "--for=0", "--apply").stdout


def test_promoting_a_config_map_elsewhere_restarts_its_readers_and_masks_secrets(kube, capsys):
    reader = m.workload(container={"envFrom": [{"configMapRef": {"name": "settings"}}]})
    kube.apply(m.core("ConfigMap", "settings", data={"CPU": "1"}), m.core("Secret", "key"), reader)
    (old,) = kube.list("pods")
    texts = {
        ("ConfigMap", "settings"): "data: {CPU: '{{ values.cpu }}'}",
        ("Secret", "key"): "stringData: {a: hunter22}",
    }
    patches = [{"targetRef": {"kind": k, "name": n}, "patch": t} for (k, n), t in texts.items()]
    experiment = r.sizing(patches=patches)
    r.store(experiment, r.searched(experiment, 1), cluster=Kubeconfig.load().server)
    promote = ["promote", "tune", "--trial=1", "--apply", "--yes", "--for=0"]

    assert main(promote) == 2
    assert "there is no ConfigMap shop/settings" in capsys.readouterr().err
    assert main([*promote, "--to", kube.namespace]) == 0

    assert "data.a\n    + ***" in capsys.readouterr().out
    assert kube.get("configmap/settings")["data"] == {"CPU": "800"}
    assert kube.get("secret/key")["data"] == {"a": "aHVudGVyMjI="}
    assert {pod["metadata"]["uid"] for pod in kube.list("pods")} - {old["metadata"]["uid"]}


@pytest.mark.long
def test_the_postgres_example_measures_pgbench(kube):
    load_images(kube)

    (baseline,) = run(ROOT / "examples/postgres/experiment.yaml", budget=1).trials

    assert baseline.measured["latency_ms"] > 0


@pytest.mark.long
def test_the_helm_example_reads_prometheus_and_promotes_values(kube):
    (baseline,) = run(ROOT / "examples/helm/experiment.yaml", budget=1).trials

    assert 1 < baseline.measured["page_kib"] < 10
    assert yaml.safe_load(kubetrial("promote", "helm", "--trial=1").stdout)["gzip"] == {"level": 9}
