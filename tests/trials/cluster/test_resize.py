"""The search resizes the last trial's pods where they would behave like fresh ones."""

import pytest

from kubetrial import load_experiment
from kubetrial.spec.objects import Ref
from kubetrial.trials.cluster.trial.resize import FinishedRollout, change_obstacle, metric_obstacle
from tests.support import manifests as m
from tests.support.runs import Runner

TOLD_ITS_CPU = [{"name": "N", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}]
RESTARTS = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
PROBE = {"periodSeconds": 5, "failureThreshold": 3}


def limited(cpu, memory="32Mi"):
    return {"resources": {"limits": {"cpu": cpu, "memory": memory}}}


@pytest.mark.parametrize(
    ("both", "after", "why_not"),
    [
        ({}, limited("100m"), None),
        ({}, limited("1"), None),
        ({"livenessProbe": PROBE}, limited("300m"), None),
        ({"livenessProbe": PROBE}, limited("100m"), "start in time"),
        ({}, limited("1100m"), "whole cores"),
        ({}, limited("100m", "16Mi"), "more than the CPU"),
        ({}, limited("100m") | {"args": ["-v"]}, "more than the CPU"),
        ({}, limited(None), "added or removed"),
        ({}, limited("lots"), "no quantity"),
        ({"env": TOLD_ITS_CPU}, limited("100m"), "told their CPU"),
        ({"resizePolicy": RESTARTS}, limited("100m"), "restart"),
    ],
)
def test_only_a_change_that_a_running_process_follows_is_made_in_place(both, after, why_not):
    before, ref = m.workload(container=both | limited("500m")), Ref.of(m.workload())
    rollout = FinishedRollout({}, {ref: before}, startup_seconds=3)

    obstacle = change_obstacle(rollout, {ref: m.workload(container=both | after)}, 300)

    assert why_not in obstacle if why_not else obstacle is None


@pytest.mark.parametrize(
    ("metric", "needs_fresh_pods"),
    [
        ({"query": "{{ cpu_requests('app=web') }}"}, False),
        ({"query": "{{ startup_seconds }}"}, True),
        ({"query": "1", "target": {"kind": "Deployment", "name": "web"}}, True),
        ({"type": "jsonpath", "url": "http://web/stats.json", "query": "{.size}"}, True),
    ],
)
def test_a_metric_that_could_tell_the_difference_needs_fresh_pods(metric, needs_fresh_pods):
    experiment = load_experiment(m.experiment("shop", metrics=[{"name": "value"} | metric]))

    assert bool(metric_obstacle(experiment)) == needs_fresh_pods


@pytest.mark.long
def test_the_search_resizes_pods_and_the_proof_gets_fresh_ones(kube):
    kube.apply(m.workload(container=limited("300m")), m.service())
    before, seen = kube.snapshot(), []
    source = m.experiment(
        kube.namespace,
        (300, 200),
        patches=[m.container_patch(**limited("{{ values.size }}m"))],
        metrics=[{"name": "cores", "minimize": True, "query": "{{ cpu_requests('app=web') }}"}],
    )
    runner = Runner(source, confirm=1)
    quota = "cd /sys/fs/cgroup; cat cpu/cpu.cfs_quota_us || cat cpu.max"

    def look_into_the_pod(_):
        serving = kube.list("pods", "-l", "app=web")
        (pod,) = (p["metadata"] for p in serving if "deletionTimestamp" not in p["metadata"])
        seen.append((pod["name"], kube("exec", pod["name"], "--", "sh", "-c", quota).split()[0]))

    runner.hooks["collect"] = look_into_the_pod

    _, searched, confirmed, *_ = runner.go().trials

    names, quotas = zip(*seen[:3], strict=True)
    assert names[0] == names[1] != names[2]
    assert quotas == ("30000", "20000", "20000")
    assert searched.measured == confirmed.measured == {"cores": 0.2}
    assert searched.usage[0].cpu_request_millicores == 200
    assert (searched.startup_seconds, confirmed.startup_seconds is None) == (None, False)
    assert kube.snapshot() == before


@pytest.mark.long
def test_a_resize_that_is_refused_gives_way_to_fresh_pods(kube):
    """A request that falls below its limit changes the pod's QoS class."""
    kube.apply(m.workload(container=limited("300m")), m.service())
    lower = {"requests": {"cpu": "{{ values.size }}m"}}
    patches = [m.container_patch(resources=lower)]
    source = m.experiment(kube.namespace, (300, 200), patches=patches)

    runner = Runner(source, confirm=1).go()

    searched = runner.trials[1]
    assert (searched.usage[0].cpu_request_millicores, runner.retries) == (200, [])
    assert searched.startup_seconds is not None
