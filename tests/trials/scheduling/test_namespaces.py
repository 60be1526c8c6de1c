"""Namespaces as workers."""

import threading
import time

import pytest

from kubetrial import KubetrialError
from kubetrial.errors import Stopped
from kubetrial.experiments.operations import lookup
from kubetrial.trials.events import TrialChanged
from tests.support import manifests as m
from tests.support.proxy import faulty_api, write_kubeconfig
from tests.support.runs import Runner, run
from tests.trials.scheduling.support import CACHE, merged, scheduler


def only_a_job(kube, sizes, script="echo size=$SIZE", **spec):
    return m.experiment(
        kube.namespace, sizes, trial={"jobTemplate": m.job(script)}, patches=[], **spec
    )


def test_labels_and_quotas_give_namespaces_their_properties(kube):
    small, large = (kube.sibling(s, pool=kube.namespace, arch=a) for s, a in ("ax", "by"))
    small.apply(m.core("ResourceQuota", "q", spec={"hard": {"requests.nvidia.com/gpu": "1"}}))
    large.apply(m.core("ResourceQuota", "q", spec={"hard": {"requests.nvidia.com/gpu": "4"}}))
    wanted = {"gpu_count": "{{ values.size }}", "arch": "{{ 'x' if values.size == '1' }}"}
    source = only_a_job(kube, (3, 1, 5), placement={"properties": wanted}, replicas=2)
    types = {"gpu_count": "minimum", "arch": "exact"}

    runner = run(source, scheduler=scheduler([{"selector": f"pool={kube.namespace}"}], types=types))

    assert {t.assignments["size"]: (t.namespace, t.reason) for t in runner.trials} == {
        "1": (small.namespace, ""),
        "3": (large.namespace, ""),
        "5": ("", "Unplaceable"),
    }
    assert small.list("jobs,leases") == large.list("jobs,leases") == []


def test_a_result_is_reused_until_the_targets_image_changes(kube):
    kube.apply(m.workload(), m.service())
    file = scheduler((), CACHE)
    twice = {"assignments": [{"size": "1"}] * 2, "scheduler": file}

    first, second = run(m.experiment(kube.namespace), **twice).trials

    assert (first.attempt, second.attempt, second.measured) == (1, 0, {"served": 1})
    kube("set", "image", "deployment/web", "web=localhost/busybox:1")
    runner = Runner(m.experiment(kube.namespace), scheduler=file, new=True)
    runner.hooks["setup"] = lambda trial: runner.run.stop.set("it was not reused")
    with pytest.raises(Stopped, match="not reused"):
        runner.go()


def test_a_result_is_reused_while_a_lease_is_being_renewed(kube, tmp_path, monkeypatch):
    renewing = threading.Event()

    def answer_renewals_slowly(head):
        if "/leases/" in head.splitlines()[0] and not head.startswith("GET"):
            renewing.set()
            time.sleep(0.5)

    def wait_for_a_renewal(event):
        if isinstance(event, TrialChanged) and event.trial.finished_at:
            proxy.rule = answer_renewals_slowly
            assert renewing.wait(30)

    with faulty_api(kube.kubeconfig) as proxy:
        monkeypatch.setenv("KUBECONFIG", str(write_kubeconfig(tmp_path / "slow", proxy.url)))
        twice = {"assignments": [{"size": "1"}] * 2, "scheduler": scheduler((), CACHE)}
        runner = Runner(only_a_job(kube, (1,)), **twice)
        runner.run.events.listeners.append(wait_for_a_renewal)
        runner.go()

    assert [trial.attempt for trial in runner.trials] == [1, 0]


@pytest.mark.long
def test_trials_that_are_only_a_job_may_share_a_namespace(kube):
    source = only_a_job(kube, (1, 2), "sleep 8; echo size=$SIZE", replicas=2)
    file = scheduler([{"namespace": kube.namespace, "max_inflight_tasks": 2}])

    runner = run(source, scheduler=file)

    first, second = runner.trials
    assert (runner.retries, first.measured, second.measured) == ([], {"served": 1}, {"served": 2})
    assert second.start_time < first.completion_time
    patching = m.experiment(kube.namespace, (1, 2), m.workload(), name="patching")
    assert "`max_inflight_tasks` is taken as 1" in Runner(patching, scheduler=file).warnings


@pytest.mark.long
def test_runs_that_share_a_redis_take_turns_in_a_namespace(kube, redis):
    kube.apply(m.workload(), m.service())
    before, file = kube.snapshot(), scheduler(redis=redis)
    one = Runner(m.experiment(kube.namespace, (1, 2), name="one"), scheduler=file)
    two = Runner(m.experiment(kube.namespace, (3, 4), name="two"), scheduler=file)

    with one.in_background(), two.in_background():
        pass

    trials = sorted([*one.trials, *two.trials], key=lambda trial: trial.started_at)
    assert [t.measured["served"] for t in trials] in ([1, 3, 2, 4], [3, 1, 4, 2])
    assert one.retries == two.retries == []
    kube.assert_back_to(before)


@pytest.mark.long
def test_a_namespace_that_another_run_holds_is_passed_over_for_free(kube):
    spare = kube.sibling("spare")
    workers = [{"namespace": each.namespace} for each in (kube, spare)]
    holder = Runner(only_a_job(kube, (1,), "sleep 600", name="holder"))

    with pytest.raises(Stopped), holder.in_background():  # noqa: PT012
        holder.reach("Running")
        runner = run(only_a_job(kube, (1,)), scheduler=scheduler(workers))
        holder.run.stop.set()

    assert [(t.namespace, t.attempt) for t in runner.trials] == [(spare.namespace, 1)]


@pytest.mark.long
def test_a_trial_leaves_a_silent_cluster_which_destroy_later_cleans(kube, tmp_path, monkeypatch):
    far = kube.sibling("far")
    for each in (kube, far):
        each.apply(m.workload(), m.service())
    before = far.snapshot()
    workers = [{"context": "far", "namespace": far.namespace}, {"namespace": kube.namespace}]
    monkeypatch.setattr("kubetrial.trials.cluster.backend._RESTORE_OUTAGE_TIMEOUT", 2)
    with faulty_api(kube.kubeconfig) as proxy:
        through = write_kubeconfig(tmp_path / "far", proxy.url)
        monkeypatch.setenv(
            "KUBECONFIG", merged(tmp_path / "both", near=kube.kubeconfig, far=through)
        )
        runner = Runner(m.experiment(kube.namespace), scheduler=scheduler(workers))

        def go_silent(event):
            if (
                isinstance(event, TrialChanged)
                and event.trial.phase == "Running"
                and not proxy.down
            ):
                proxy.down = True
                proxy.cut()

        runner.run.events.listeners.append(go_silent)
        with pytest.raises(KubetrialError, match="kubetrial destroy tune"):
            runner.go()
        assert far.snapshot() != before
        proxy.down = False
        lookup.managed("tune", namespace=None, context=None, local=False).destroy(
            print, purge=False
        )

    assert runner.retries == ["WorkerSilent"]
    assert [(t.namespace, t.measured["served"]) for t in runner.trials] == [
        (kube.namespace, 1),
        (kube.namespace, 2),
    ]
    far.assert_back_to(before)
