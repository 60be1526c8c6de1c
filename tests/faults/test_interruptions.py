"""What a run leaves, and says, when it is stopped or its target goes at a bad moment."""

import json
import threading
from contextlib import suppress

import pytest

from kubetrial.cli import main
from kubetrial.errors import KubetrialError, Stopped
from kubetrial.experiments import run as experiment_run
from kubetrial.store import Database, Experiments, Journal, RunLock
from kubetrial.trials.cluster.namespaces.lease import Lease
from tests.support import manifests as m
from tests.support.runs import Runner


@pytest.fixture
def idle(kube):
    """An experiment on a workload with no pods, which is quick to patch and to restore."""
    kube.apply(m.workload(replicas=0))
    return m.experiment(kube.namespace, (1, 2), trial={"jobTemplate": m.job("echo size=1")})


@pytest.mark.parametrize("recorded_first", [True, False])
def test_a_patch_that_is_slow_to_start_does_not_follow_the_restore(
    kube, idle, monkeypatch, recorded_first
):
    monkeypatch.setattr(experiment_run, "_STEPS_END_TIMEOUT", 0)
    before, runner, restored = kube.snapshot(), Runner(idle), threading.Event()
    record, restore = Journal.record, runner.run.restore

    def slow_record(journal, entry):
        if recorded_first:
            record(journal, entry)
        runner.run.stop.set("interrupted")
        restored.wait(60)
        if not recorded_first:
            record(journal, entry)

    monkeypatch.setattr(Journal, "record", slow_record)
    monkeypatch.setattr(runner.run, "restore", lambda: (restore(), restored.set()))
    with pytest.raises(Stopped):
        runner.go()

    assert kube.snapshot() == before
    assert Journal.read(Database(), runner.plan.identity.subject) == []


def test_status_looks_at_the_cluster_when_the_journal_is_behind(idle, capsys):
    def states():
        capsys.readouterr()
        assert main(["status", "tune", "--json", "-l", "item=resource"]) == 0
        return [item["state"] for item in json.loads(capsys.readouterr().out)["items"]]

    runner, seen = Runner(idle), {}
    subject = runner.plan.identity.subject

    def look_and_stop(trial):
        seen.update(states=states(), entries=Journal.read(Database(), subject))
        runner.run.stop.set()

    runner.hooks["run"] = look_and_stop
    with suppress(Stopped):
        runner.go()
    (entry,) = seen["entries"]
    Journal(RunLock(Database(), subject, "tune")).record(entry)  # as a full disk leaves it

    assert (seen["states"], states()) == (["Patched"], ["Restored"])


def test_a_lease_that_outlived_the_restore_goes_with_the_next_run(kube, idle, monkeypatch):
    def cut_off(*_, **__):
        raise KubetrialError("cut off")

    before = kube.snapshot()
    with monkeypatch.context() as patched:
        patched.setattr(Lease, "release", cut_off)
        Runner(idle).go()
    assert kube.get("lease/kubetrial")

    assert len(Runner(idle).go().trials) == 2
    assert kube.snapshot() == before


def test_a_deleted_workload_ends_the_run_after_one_wait(kube, idle, monkeypatch):
    monkeypatch.setattr("kubetrial.trials.cluster.trial.application._TARGET_EXISTS_TIMEOUT", 0)
    runner = Runner(idle)
    runner.hooks["setup"] = lambda trial: (
        trial.number == 2 and kube("delete", "deployment/web", "--ignore-not-found")
    )

    with pytest.raises(KubetrialError, match="there is no Deployment"):
        runner.go()

    assert runner.retries == ["PatchTargetMissing"]
    assert Experiments(Database()).latest(runner.plan.identity).phase == "Failed"


def test_the_plan_names_the_fields_that_a_patch_adds(kube, idle):
    added = m.container_patch(resources={"limits": {"cpu": "1"}}, env=[{"name": "A", "value": "b"}])

    actions = Runner(m.experiment(kube.namespace, patches=[added])).plan.changes.actions

    (note,) = (action.note for action in actions if action.action == "update")
    assert "[web].env[A].value, " in note
    assert "[web].resources.limits.cpu)" in note


@pytest.mark.long
def test_the_built_in_prometheus_fits_a_namespace_with_a_long_name(kube):
    long = kube.sibling("x" * (62 - len(kube.namespace)))
    metrics = [{"name": "up", "type": "prometheus", "query": "scalar(up)"}]
    trial = {
        "setupTasks": [{"name": "monitoring", "args": ["prometheus", "$(MODE)"]}],
        "jobTemplate": m.job("wget -qO- ${PUSHGATEWAY_URL%%/metrics*}/-/ready"),
    }

    runner = Runner(m.experiment(long.namespace, (1,), metrics=metrics, patches=[], trial=trial))

    assert runner.go().trials[0].measured == {"up": 1}
