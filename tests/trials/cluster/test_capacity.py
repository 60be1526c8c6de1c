"""Trials whose pods find no room, with and without a node autoscaler."""

from contextlib import suppress

import pytest

from kubetrial import KubetrialError
from kubetrial.spec.objects import parse_quantity
from tests.support import manifests as m
from tests.support.kube import eventually
from tests.support.runs import Runner

NOT_TO_BE_DISRUPTED = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}


def fill_the_quota(kube):
    taken = {"requests": {"cpu": "10m", "ephemeral-storage": "8Mi"}}
    quota = m.core("ResourceQuota", "disk", spec={"hard": {"requests.ephemeral-storage": "10Mi"}})
    kube.apply(m.workload(container={"resources": taken}), m.service(), quota)


def fill_the_node(kube):
    (node,) = kube.list("nodes")
    most = 0.6 * float(parse_quantity(node["status"]["allocatable"]["ephemeral-storage"]))
    taken = {"requests": {"cpu": "10m", "ephemeral-storage": f"{most:.0f}"}}
    kube.apply(m.workload(container={"resources": taken}), m.service())


def pod_names(kube):
    return [pod["metadata"]["name"] for pod in kube.list("pods")]


@pytest.mark.parametrize(
    "fill", [fill_the_node, pytest.param(fill_the_quota, marks=pytest.mark.long)]
)
def test_old_pods_keep_serving_when_the_new_ones_find_no_room(kube, fill):
    fill(kube)
    eventually(lambda: kube.get("deploy/web")["status"].get("readyReplicas"))
    serving = pod_names(kube)
    runner = Runner(m.experiment(kube.namespace, (1,), trial={"readyTimeout": 10}))

    runner.go()

    assert [(t.reason, t.fault) for t in runner.trials] == [("ClusterFull", "infrastructure")]
    assert "stopOldPodsFirst" in runner.trials[0].message
    assert pod_names(kube) == serving


@pytest.mark.long
def test_old_pods_make_way_if_the_experiment_says_so_and_trial_pods_are_not_to_be_disrupted(kube):
    fill_the_quota(kube)
    before, marks = kube.snapshot(), []
    runner = Runner(m.experiment(kube.namespace, (1,), trial={"stopOldPodsFirst": True}))
    runner.hooks["collect"] = lambda _: marks.extend(
        pod["metadata"]["annotations"] for pod in kube.list("pods")
    )

    runner.go()

    assert runner.trials[0].measured == {"served": 1}
    assert "may be refused: exceeded quota" in runner.warnings
    assert [NOT_TO_BE_DISRUPTED.items() <= each.items() for each in marks] == [True, True]
    kube.assert_back_to(before)


def job_for_an_empty_pool(kube, **trial):
    job = m.job("echo size=$SIZE")
    job["spec"]["template"]["spec"]["nodeSelector"] = {f"example.com/{kube.namespace}": "yes"}
    return Runner(
        m.experiment(kube.namespace, (1,), patches=[], trial={"jobTemplate": job} | trial)
    )


def answer_as_an_autoscaler(kube, reason, message):
    (pod,) = eventually(lambda: kube.list("pods"))
    about = {"kind": "Pod"} | {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
    kube.apply(m.core("Event", "scale", involvedObject=about, reason=reason, message=message))


def test_a_pool_that_scales_from_zero_is_waited_for(kube):
    runner, pool = job_for_an_empty_pool(kube), f"example.com/{kube.namespace}"

    def waiting_for_the_node():
        return any("a new node" in getattr(event, "what", "") for event in list(runner.events))

    try:
        with runner.in_background():
            answer_as_an_autoscaler(kube, "TriggeredScaleUp", "pod triggered scale-up: [{a 0->1}]")
            eventually(lambda: runner.future.done() or waiting_for_the_node())
            kube("label", "nodes", "--all", f"{pool}=yes")  # as if the node had come
    finally:
        kube("label", "nodes", "--all", f"{pool}-")

    assert waiting_for_the_node()
    assert runner.trials[0].measured == {"served": 1}


@pytest.mark.parametrize(
    ("reason", "message", "verdict"),
    [
        ("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 Insufficient cpu", "Unschedulable"),
        pytest.param(
            "FailedScheduling",
            "Failed to schedule pod, all available instance types exceed limits for nodepool",
            "ClusterFull",
            marks=pytest.mark.long,
        ),
    ],
)
def test_an_autoscalers_refusal_blames_the_settings_unless_it_is_at_a_limit(
    kube, reason, message, verdict
):
    runner = job_for_an_empty_pool(kube, readyTimeout=10)

    with suppress(KubetrialError), runner.in_background():
        answer_as_an_autoscaler(kube, reason, message)

    assert runner.trials[0].reason == verdict
    assert message in runner.trials[0].message
