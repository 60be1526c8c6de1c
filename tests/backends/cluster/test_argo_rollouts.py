"""Argo Rollouts as workloads, with a small controller that writes what Argo's does."""

import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubetrial import InputError
from kubetrial.backends.cluster.trial.gates import holds
from kubetrial.kube.status import workloads
from tests.support import manifests as m
from tests.support.kube import eventually
from tests.support.runs import Runner, run

VERSION = "argoproj.io/v1alpha1"
WEB = "rollouts.argoproj.io/web"


def rollout(**spec):
    return m.workload("Rollout", **spec) | {"apiVersion": VERSION}


def reconcile(kube):
    """Keep a ReplicaSet for the current template, and stop the others once it is ready."""
    live = kube.get(WEB)
    template, metadata = live["spec"]["template"], live["metadata"]
    digest = hashlib.sha256(json.dumps(template, sort_keys=True).encode()).hexdigest()[:8]
    labels = template["metadata"]["labels"] | {"rollouts-pod-template-hash": digest}
    template["metadata"]["labels"] = labels
    owner = {"apiVersion": VERSION, "kind": "Rollout", "name": "web", "uid": metadata["uid"]}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    wanted = m.core("ReplicaSet", f"web-{digest}", apiVersion="apps/v1", spec=spec)
    wanted["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    command = ("apply", "--server-side", "--force-conflicts", "-o=json", "-f=-")
    ready = json.loads(kube(*command, stdin=json.dumps(wanted)))["status"].get("readyReplicas", 0)
    for each in kube.list("replicasets") if ready else ():
        if each["spec"]["replicas"] and each["metadata"]["name"] != f"web-{digest}":
            kube("scale", f"replicaset/{each['metadata']['name']}", "--replicas=0")
    status = {
        "observedGeneration": str(metadata["generation"]),
        "phase": "Healthy" if ready else "Progressing",
    } | dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), ready)
    kube("patch", WEB, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))


@pytest.mark.long
def test_a_rollout_gets_fresh_pods_fails_on_a_crash_and_is_restored(kube):
    kube.apply_cluster_wide(m.definition("argoproj.io", "Rollout", "v1alpha1"))
    kube("wait", "crd/rollouts.argoproj.io", "--for=condition=Established")
    manual = rollout(name="manual", strategy={"canary": {"steps": [{"pause": {}}]}})
    kube.apply(rollout(), manual, m.service())
    over = threading.Event()

    def control():
        while not over.wait(1):
            reconcile(kube)

    with ThreadPoolExecutor(1) as pool:
        controller = pool.submit(control)
        try:
            eventually(lambda: kube.get(WEB).get("status", {}).get("phase") == "Healthy")
            before = kube.get(WEB)["spec"], kube.owners(WEB), len(kube.list("replicasets"))
            patches = [m.container_patch("Rollout")]
            trials = run(m.experiment(kube.namespace, (m.CRASH, 2), patches=patches)).trials
        finally:
            over.set()
            controller.result()

    assert [(t.reason, t.measured) for t in trials] == [
        ("CrashLoopBackOff", {}),
        ("", {"served": 2}),
    ]
    assert (kube.get(WEB)["spec"], kube.owners(WEB), len(kube.list("replicasets"))) == before
    with pytest.raises(InputError, match="promoted by hand"):
        Runner(m.experiment(kube.namespace, patches=[m.container_patch("Rollout", "manual")]))


@pytest.mark.parametrize(
    ("status", "done"),
    [
        ({"observedGeneration": "10", "phase": "Healthy"}, True),
        ({"observedGeneration": "9", "phase": "Healthy"}, False),
        ({"observedGeneration": "10", "phase": "Paused"}, False),
        ({"observedGeneration": "5f8b9c7d"}, True),  # a hash, before Argo Rollouts 0.10
    ],
)
def test_a_rollout_is_ready_once_its_controller_calls_this_generation_healthy(status, done):
    counts = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), 1)
    obj = rollout() | {"status": counts | status}
    obj["metadata"]["generation"] = 10

    assert holds("kubetrial.dev/app-ready", obj, []) == done


@pytest.mark.parametrize(
    ("spec", "refused"),
    [
        (
            {"strategy": {"canary": {"steps": [{"setWeight": 5}, {"pause": {"duration": 5}}]}}},
            False,
        ),
        ({"strategy": {"blueGreen": {"autoPromotionEnabled": False}}}, True),
        ({"workloadRef": {"kind": "Deployment", "name": "web"}}, True),
    ],
)
def test_a_rollout_that_would_never_replace_its_pods_is_an_obstacle(spec, refused):
    assert bool(workloads.obstacle(rollout(**spec))) == refused
