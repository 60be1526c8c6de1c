"""A sandbox gives its room up to production."""

import json

import pytest

from tests.support import manifests as m
from tests.support.kube import eventually
from tests.support.runs import Runner
from tests.trials.cluster.sandbox.support import ON_A_COPY


@pytest.fixture
def two_seats(kube):
    """A resource of which the node has two, so that filling it harms no other test."""
    (node,), name = kube.list("nodes"), f"example.com/{kube.namespace}"

    def offer(amount):
        patch = json.dumps({"status": {"capacity": {name: amount}, "allocatable": {name: amount}}})
        kube("patch", "node", node["metadata"]["name"], "--subresource=status", "--patch", patch)

    offer("2")
    yield name
    offer(None)


def test_productions_new_pod_preempts_a_copy_whose_trial_is_then_repeated(kube, two_seats):
    seated = {"resources": {"limits": {two_seats: "1"}}}
    kube.apply(m.workload(container=seated), m.service())
    job = m.job()
    go = m.hang_until_go(job["spec"]["template"])
    runner = Runner(m.experiment(kube.namespace, [1], trial=ON_A_COPY | {"jobTemplate": job}))

    with runner.in_background():
        runner.reach("Running")
        running = ("-l", "job-name=tune-001", "--field-selector=status.phase=Running")
        eventually(lambda: kube.list("pods", *running))
        kube.apply(go)  # for the second attempt
        kube("scale", "deploy/web", "--replicas=2")
        eventually(lambda: kube.get("deploy/web")["status"].get("readyReplicas") == 2)
        kube("scale", "deploy/web", "--replicas=1")

    assert runner.retries in (["Evicted"], ["PodLost"])
    assert [(trial.attempt, trial.measured) for trial in runner.trials] == [(2, {"served": 1})]
