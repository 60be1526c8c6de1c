"""Things go wrong around a trial: in the cluster, in its tools and in the store."""

import os
import subprocess
from functools import partial

import pytest

from kubetrial import KubetrialError
from kubetrial.metrics import MetricTimeouts
from kubetrial.trials import steps
from tests.support import manifests as m
from tests.support.charts import chart_task, helm
from tests.support.kube import eventually
from tests.support.runs import Runner, run

long = pytest.mark.long


@pytest.mark.parametrize(
    ("victim", "reason"),
    [
        (["job/tune-001"], "JobLost"),
        pytest.param(["pod", "-l", "job-name=tune-001", "--grace-period=1"], "PodLost", marks=long),
        pytest.param(["pod", "-l", "app=web"], "PodLost", marks=long),
    ],
    ids=["the Job", "the Job's pod", "the application's pod"],
)
def test_a_deletion_under_a_trial_costs_an_attempt_and_no_budget(scene, victim, reason):
    scene.write(sizes=(1,), seconds=4)
    runner, loads = Runner(scene.file), []
    runner.hooks["run"] = lambda _: loads.extend(scene.kube.list("pods", "-l", "job-name=tune-001"))
    with runner.in_background():
        eventually(lambda: scene.kube.list("pods", "-l", "job-name=tune-001"))
        scene.kube("delete", "--wait=false", *victim)

    scene.assert_exact()
    assert runner.retries == [reason]
    assert loads == [], "the first attempt's load must be gone before the second's starts"


@long
def test_a_trial_whose_namespace_is_deleted_moves_to_another(kube):
    doomed, spare = (kube.sibling(suffix, group=kube.namespace) for suffix in "ab")
    job = {"jobTemplate": m.job("sleep 8; echo size=$SIZE")}
    job["jobTemplate"]["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    source = m.experiment(
        kube.namespace,
        (1,),
        patches=[],
        trial=job,
        namespaceSelector={"matchLabels": {"group": kube.namespace}},
    )
    with Runner(source).in_background() as runner:
        eventually(lambda: doomed.list("pods"))
        kube("delete", "--wait=false", "namespace", doomed.namespace)

    assert [(t.namespace, t.measured) for t in runner.trials] == [(spare.namespace, {"served": 1})]


@long
def test_a_job_that_never_ends_times_out_and_a_sidecar_that_never_exits_is_no_obstacle(kube):
    sidecar = {"name": "sidecar", "image": m.BUSYBOX, "command": ["sleep", "9999"]}
    trial = {"jobTemplate": m.job("sleep $SIZE; echo size=$SIZE", sidecar), "timeout": 15}

    trials = run(m.experiment(kube.namespace, (9999, 0), patches=[], trial=trial)).trials

    assert [(t.reason, t.measured) for t in trials] == [("TrialTimeout", {}), ("", {"served": 0})]
    assert kube.list("jobs,pods") == []


@long
def test_with_prometheus_down_nothing_is_blamed_on_the_settings(kube, monkeypatch):
    monkeypatch.setattr(
        steps, "collect_metrics", partial(steps.collect_metrics, timeout=MetricTimeouts(outage=1))
    )
    kube.apply(m.service("prometheus"))
    metric = {"name": "up", "type": "prometheus", "query": "scalar(up)", "url": "http://prometheus"}
    runner = Runner(
        m.experiment(
            kube.namespace, patches=[], metrics=[metric], trial={"jobTemplate": m.job("true")}
        )
    )

    with pytest.raises(KubetrialError, match="no budget was spent"):
        runner.go()

    assert runner.retries == ["MetricSourceUnavailable"] * 3
    assert [(t.fault, t.values) for t in runner.trials] == [("infrastructure", ())]


@long
def test_an_image_that_cannot_be_pulled_ends_the_run_with_the_cause(scene):
    job = m.job()
    job["spec"]["template"]["spec"]["containers"][0] |= {
        "image": "absent:1",
        "imagePullPolicy": "Never",
    }
    scene.write(trial={"jobTemplate": job, "setupTasks": []})

    with pytest.raises(KubetrialError, match=r"ImagePullFailed.*absent:1"):
        run(scene.file)

    scene.assert_restored()


@long
def test_helm_failing_halfway_leaves_nothing(kube):
    before = kube.snapshot()
    task = chart_task(helmValues=[{"name": "failingHook", "value": "true"}])

    with pytest.raises(KubetrialError, match="HelmFailed"):
        run(m.experiment(kube.namespace, patches=[], trial={"setupTasks": [task]}))

    assert helm("list", "-n", kube.namespace, "--short") == ""
    kube.assert_back_to(before)


def test_a_failing_teardown_keeps_the_result(scene):
    task = {
        "name": "seed",
        "image": m.BUSYBOX,
        "command": ["sh", "-c", "echo cannot; false"],
        "skipCreate": True,
    }
    scene.write(seconds=0, trial={"setupTasks": [task]})

    runner = run(scene.file)

    found = scene.assert_exact()
    assert "TeardownFailed" in [condition["reason"] for condition in found[0]["conditions"]]
    assert "cannot" in runner.warnings


@long
def test_a_full_disk_stops_the_run_restored_and_the_next_goes_on(scene, tmp_path, monkeypatch):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=False
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    monkeypatch.setenv("KUBETRIAL_STORE", f"sqlite:///{disk}/store.db")

    def fill(trial):
        if trial.number == 2:
            space = os.statvfs(disk)
            (disk / "filler").write_bytes(bytes(space.f_bavail * space.f_frsize))

    try:
        runner = Runner(scene.file)
        runner.hooks["run"] = fill
        with pytest.raises(KubetrialError, match="disk is full"):
            runner.go()
        scene.assert_restored()
        (disk / "filler").unlink()
        assert [trial.attempt for trial in run(scene.file).trials] == [1, 2]
        scene.assert_exact()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
