"""Argo Rollouts as workloads, with a small controller that writes what Argo's does."""

import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from kubetrial import InputError
from kubetrial.kube.status import workloads
from kubetrial.spec.objects import Ref
from kubetrial.spec.sandbox import Sandbox
from kubetrial.trials.cluster.changes.targets import PatchTarget
from kubetrial.trials.cluster.copies import CopyBuilder, patched_targets
from kubetrial.trials.cluster.trial.gates import holds
from kubetrial.workloads.discovery import workload_named
from tests.support import manifests as m
from tests.support.command import kubetrial, trials
from tests.support.kube import eventually
from tests.support.runs import Runner, run
from tests.workloads.support import Drafted, service, workload

VERSION = "argoproj.io/v1alpha1"
WEB = "rollouts.argoproj.io/web"
SIZED = {"cpu": "100m", "memory": "64Mi"}
BRIEFLY = ("--duration=2", "--env=WARM_UP_SECONDS=0", "--max-latency=20000")


def rollout(**spec):
    return m.workload("Rollout", **spec) | {"apiVersion": VERSION}


def reconcile(kube):
    """Keep a ReplicaSet for the current template, and switch the Service to it once it is ready."""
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
    if ready:
        kube("patch", "service/web", "-p", json.dumps({"spec": {"selector": labels}}))
    for each in kube.list("replicasets") if ready else ():
        if each["spec"]["replicas"] and each["metadata"]["name"] != f"web-{digest}":
            kube("scale", f"replicaset/{each['metadata']['name']}", "--replicas=0")
    status = {
        "observedGeneration": str(metadata["generation"]),
        "phase": "Healthy" if ready else "Progressing",
    } | dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), ready)
    kube("patch", WEB, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))


@contextmanager
def controller(kube):
    over = threading.Event()

    def control():
        while not over.wait(1):
            reconcile(kube)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(control)
        try:
            eventually(lambda: kube.get(WEB).get("status", {}).get("phase") == "Healthy")
            yield
        finally:
            over.set()
            running.result()


def state(kube):
    return kube.get(WEB)["spec"], kube.owners(WEB), len(kube.list("replicasets"))


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_rollout_is_tuned_live_and_on_copies_and_then_promoted(kube):
    """One test, as a cluster has one definition of the kind."""
    kube.apply_cluster_wide(m.definition("argoproj.io", "Rollout", "v1alpha1"))
    kube("wait", "crd/rollouts.argoproj.io", "--for=condition=Established")
    manual = rollout(name="manual", strategy={"canary": {"steps": [{"pause": {}}]}})
    kube.apply(rollout(container={"resources": {"limits": SIZED}}), manual, m.service())
    target = ("rollout/web", "-n", kube.namespace, "--path=/", *BRIEFLY, "--lower-limits")
    patches, smaller = [m.container_patch("Rollout")], [{"cpu": 50, "memory": 32, "replicas": 1}]

    with controller(kube):
        before = state(kube)
        crashed, served = run(m.experiment(kube.namespace, (m.CRASH, 2), patches=patches)).trials
        (live,) = run(kubetrial("init", *target, "--live").stdout, assignments=smaller).trials
    restored, generation = state(kube), kube.get(WEB)["metadata"]["generation"]
    kubetrial("tune", *target, "--budget=2", "--confirm=0", "--parallel=1", "--yes")
    untouched = state(kube), kube.get(WEB)["metadata"]["generation"]
    with controller(kube):
        kubetrial("promote", "web", "--trial=2", "--apply", "--yes", "--for=0")

    assert (crashed.reason, served.measured) == ("CrashLoopBackOff", {"served": 2})
    assert live.measured["errors_percent"] == 0
    assert [usage.cpu_request_millicores for usage in live.usage] == [50]
    assert restored == before
    assert untouched == (before, generation)
    baseline, tried = trials("web")
    assert baseline["values"]["errors_percent"] == 0
    limits = kube.get(WEB)["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert limits["cpu"] == f"{tried['assignments']['cpu']}m"
    patches = [m.container_patch("Rollout", "manual")]
    with pytest.raises(InputError, match="promoted by hand"):
        Runner(m.experiment(kube.namespace, patches=patches, name="manual"))


def test_a_rollouts_copy_is_a_deployment_behind_the_service_that_argo_has_pinned():
    obj = workload(kind="Rollout", spec={"strategy": {"canary": {"steps": [{"pause": {}}]}}})
    obj["apiVersion"] = VERSION
    pinned = service(selector={"app": "web", workloads.ROLLOUT_HASH: "5f8b9c7d"})
    pinned["metadata"]["namespace"] = "shop"
    trial = Drafted(obj, options={"lower_limits": True}).trial(cpu=100)

    def copies_of(original):
        targets = {Ref.of(obj): PatchTarget([trial.patches[0]])}
        neighbours = {"Service": [pinned]}
        builder = CopyBuilder(trial, Sandbox(), lambda ref: neighbours.get(ref.kind, []), "us")
        builder.add_targets(patched_targets(targets, lambda _: original, None))
        return *builder.copies.others, builder.copies.members[0].copy

    own_service, copy = copies_of(obj)

    assert Ref.of(copy)[:2] == ("apps/v1", "Deployment")
    assert copy["spec"].keys() == {"replicas", "selector", "template"}
    assert copy["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] == "100m"
    assert own_service["spec"]["selector"] == copy["spec"]["selector"]["matchLabels"]
    with pytest.raises(InputError, match="workloadRef"):
        copies_of(obj | {"spec": {"workloadRef": {"kind": "Deployment", "name": "web"}}})


@pytest.mark.parametrize("kind", ["rollout", "Rollouts", "ro", "rollouts.argoproj.io"])
def test_a_rollout_is_named_as_in_kubectl(kind):
    assert workload_named(f"{kind}/web", "shop") == Ref(VERSION, "Rollout", "shop", "web")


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
