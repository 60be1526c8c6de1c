"""Driving kubetrial with kubectl. Most tests make the passes themselves, as a schedule is slow."""

import json

import pytest

from kubetrial.flows import sync
from tests.hosting.support import hosting
from tests.support import manifests as m
from tests.support.command import kubetrial, trials
from tests.support.kube import eventually


@pytest.fixture
def kubectl(kube):
    kube("apply", "-f", "-", stdin=kubetrial("crds", "--stormforge").stdout)
    kube(
        "wait", "--for=condition=Established", "crd", "-l", "app.kubernetes.io/managed-by=kubetrial"
    )
    yield kube
    for obj in kube.list("experiments.kubetrial.dev,trials,hostingdeployments"):
        name = f"{obj['kind']}.{obj['apiVersion'].partition('/')[0]}/{obj['metadata']['name']}"
        kube("patch", name, "--type=merge", "-p", '{"metadata": {"finalizers": null}}')


def status(kube, name):
    return (kube.get(name) or {}).get("status", {})


def until(kube, probe):
    return eventually(lambda: sync(namespace=kube.namespace) or probe(), 300, every=3)


def trial(name, size):
    spec = {"experimentRef": {"name": "tune"}, "assignments": [{"name": "size", "value": size}]}
    return json.dumps(m.core("Trial", name, apiVersion="kubetrial.dev/v1", spec=spec))


def table(kube):
    return [line.split()[:-1] for line in kube("get", "trials").splitlines()]


TUNE = "experiments.kubetrial.dev/tune"


@pytest.mark.long
def test_an_applied_experiment_runs_and_so_does_a_written_trial(kubectl, serving, api):
    kubectl.apply(m.workload(), m.service())
    with serving():
        kubectl("apply", "-f", "-", stdin=m.experiment(None, (1, 2), budget=1))
        kubectl("apply", "-f", "-", stdin=trial("mine", "2"))
        kubectl("apply", "-f", "-", stdin=trial("wrong", "7"))
        until(kubectl, lambda: "finishedAt" in status(kubectl, "trial/mine"))
        eventually(lambda: api.ending({"id": status(kubectl, "trial/mine")["flowRun"]}), every=1)
        until(kubectl, lambda: status(kubectl, TUNE)["phase"] == "Completed")

    assert table(kubectl)[:3] == [
        ["NAME", "PHASE", "ASSIGNMENTS", "VALUES", "REASON"],
        ["mine", "Completed", "size=2", "served=2"],
        ["tune-001", "Completed", "size=1", "served=1"],
    ]
    assert status(kubectl, "trial/wrong")["phase"] == "Invalid"
    assert (status(kubectl, TUNE)["trials"], status(kubectl, TUNE)["best"]) == ("1/1", "size=1")
    before = kubectl.list("experiments.kubetrial.dev,trials")
    sync(namespace=kubectl.namespace)
    assert kubectl.list("experiments.kubetrial.dev,trials") == before

    kubectl("delete", TUNE, "--wait=false")
    until(kubectl, lambda: not kubectl.get(TUNE))
    eventually(lambda: not kubectl.get("trial/tune-001"))
    assert trials("tune")[0]["values"] == {"served": 1}


def test_a_mistake_is_written_to_the_status(kubectl, api):
    kubectl("apply", "-f", "-", stdin=m.experiment(None, budget="many"))
    kubectl("apply", "-f", "-", stdin=json.dumps(hosting()))

    sync(namespace=kubectl.namespace)

    assert status(kubectl, TUNE)["phase"] == "Invalid"
    assert "budget" in status(kubectl, TUNE)["message"]
    assert "kubetrial.dev/target" in status(kubectl, "hostingdeployment/shop")["message"]


@pytest.mark.long
def test_deleting_tears_down_what_is_under_way(kubectl, serving):
    kubectl.apply(m.workload(), m.service())
    start = kubectl.snapshot()
    endless = {"jobTemplate": m.job("sleep 600")}
    with serving():
        kubectl("apply", "-f", "-", stdin=m.experiment(None, trial=endless, replicas=0))
        kubectl("apply", "-f", "-", stdin=trial("mine", "2"))
        until(kubectl, lambda: status(kubectl, "trial/mine").get("phase") == "Running")
        kubectl("annotate", TUNE, "note=no-concern-of-that-run")
        sync(namespace=kubectl.namespace)
        assert "handedOver" not in status(kubectl, TUNE)
        kubectl("delete", "trial/mine", "--wait=false")
        until(kubectl, lambda: not kubectl.get("trial/mine"))
        eventually(lambda: kubectl.snapshot() == start, every=1)

        kubectl("apply", "-f", "-", stdin=m.experiment(None, trial=endless))
        until(kubectl, lambda: status(kubectl, "trial/tune-002").get("phase") == "Running")
        kubectl("delete", TUNE, "--wait=false")
        until(kubectl, lambda: not kubectl.get(TUNE))

    eventually(lambda: kubectl.snapshot() == start, every=1)
    assert [each["reason"] or each["phase"] for each in trials("tune")] == [
        "Deleted",
        "Interrupted",
    ]


@pytest.mark.long
def test_a_scheduled_sync_serves_a_hosting_deployment_and_destroys_it(kubectl, kubernetes, serving):
    document = hosting()
    document["metadata"]["annotations"]["kubetrial.dev/target"] = "kubernetes"
    with serving("--sync-every=20s"):
        kubectl("apply", "-f", "-", stdin=json.dumps(document))
        kubectl(
            "wait",
            "hostingdeployment/shop",
            "--for=jsonpath={.status.phase}=InService",
            "--timeout=400s",
        )
        assert kubernetes.shares() == {"v1": 1}

        kubectl("delete", "hostingdeployment/shop", "--timeout=300s")

    eventually(lambda: not kubernetes.census())
