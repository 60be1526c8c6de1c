"""Whole experiments on real pods."""

from datetime import timedelta

import pytest

from tests.support import manifests as m
from tests.support.runs import Runner, run


def most_at_once(trials):
    return max(sum(t.started_at <= u.started_at < t.finished_at for t in trials) for u in trials)


def test_each_value_comes_from_a_fresh_pod_with_the_trials_settings(kube):
    # An old pod that ignores SIGTERM would keep answering for its whole grace period.
    stubborn = m.workload(replicas=2)
    stubborn["spec"]["template"]["spec"]["containers"][0]["lifecycle"] = {
        "preStop": {"exec": {"command": ["sleep", "2"]}}
    }
    kube.apply(stubborn, m.service())
    before, first_pods = kube.snapshot(), {p["metadata"]["name"] for p in kube.list("pods")}
    script = (
        f"{m.FETCH}; for i in $(seq 20); do wget -qO- http://web/; done | sort -u | tee /tmp/all"
    )
    script += '; echo "strays=$(grep -vc "size=$SIZE " /tmp/all)"'
    metrics = [
        {"name": "served", "type": "log", "query": r"size=(\d+)"},
        {"name": "strays", "type": "log", "query": r"strays=(\d+)", "optimize": False},
    ]
    runner = Runner(
        m.experiment(
            kube.namespace, (0, 1, 2), trial={"jobTemplate": m.job(script)}, metrics=metrics
        )
    )
    serving = []
    runner.hooks["run"] = lambda _: serving.append(
        {
            p["metadata"]["name"]
            for p in kube.list("pods", "-l", "app=web")
            if p["status"]["phase"] == "Running" and "deletionTimestamp" not in p["metadata"]
        }
    )

    trials = runner.go().trials

    assert [t.measured for t in trials] == [
        {"served": int(t.assignments["size"]), "strays": 0} for t in trials
    ]
    assert trials[0].role == "baseline"
    assert len(first_pods.union(*serving)) == 8, "the baseline too must have pods of its own"
    assert {c.type: c.status for c in trials[0].conditions} == dict.fromkeys(
        ("SetupCreated", "Patched", "Stable", "Observed", "SetupDeleted", "Complete"), "True"
    )
    assert trials[1].patch_operations[0].target_ref["name"] == "web"
    kube.assert_back_to(before)


def test_replicas_trials_run_at_once_and_a_freed_place_is_refilled_at_once(kube):
    places = [kube.sibling(suffix, group=kube.namespace) for suffix in "abc"]
    source = m.experiment(
        kube.namespace,
        (20, 0, 1, 2),
        trial={"jobTemplate": m.job("sleep $SIZE; echo size=$SIZE")},
        patches=[],
        replicas=2,
        namespaceSelector={"matchLabels": {"group": kube.namespace}},
    )

    slow, *quick = trials = run(source).trials

    assert most_at_once(trials) == 2
    assert all(t.namespace != slow.namespace for t in quick[:2])
    assert quick[1].started_at < slow.finished_at, "no waiting for the whole batch"
    assert [place.list("jobs,pods,leases") for place in places] == [[], [], []]


def test_bad_settings_fail_their_trial_with_the_cause_and_the_experiment_goes_on(kube):
    kube.apply(m.workload(), m.service())
    before = kube.snapshot()
    load = f"{m.FETCH}; wget -qO- http://web/cgi-bin/load"
    load += f"; [ $SIZE != {m.OOM_UNDER_LOAD} ] || sleep 600"
    sizes = (m.OOM, m.CRASH, m.OOM_UNDER_LOAD, 5)

    trials = run(m.experiment(kube.namespace, sizes, trial={"jobTemplate": m.job(load)})).trials

    oom, crash, under_load, fine = (
        next(t for t in trials if t.assignments["size"] == str(s)) for s in sizes
    )
    assert (oom.phase, oom.reason, oom.values) == ("Failed", "OOMKilled", ())
    assert "limit 32Mi" in oom.message
    assert (crash.reason, crash.fault) == ("CrashLoopBackOff", "configuration")
    assert "size is out of range" in crash.logs
    assert under_load.reason == "OOMKilled"
    assert under_load.passed("Stable")
    assert fine.measured == {"served": 5}
    kube.assert_back_to(before)


def test_a_request_that_fits_no_node_or_quota_is_the_configurations_fault(kube, monkeypatch):
    monkeypatch.setattr("kubetrial.kube.node_autoscalers.ANSWER_TIMEOUT", 1)
    kube.apply(
        m.workload(),
        m.service(),
        m.core("ResourceQuota", "disk", spec={"hard": {"requests.ephemeral-storage": "10Mi"}}),
    )
    requests = {
        "cpu": "{{ 4000 if values.size == '1' else '10m' }}",
        "ephemeral-storage": "{{ 20 if values.size == '2' else 1 }}Mi",
    }
    patch = m.container_patch(resources={"requests": requests})

    trials = run(m.experiment(kube.namespace, (1, 2), patches=[patch])).trials

    assert [(t.reason, t.fault) for t in trials] == [
        ("Unschedulable", "configuration"),
        ("PodRejected", "configuration"),
    ]


def test_a_pod_that_never_gets_ready_fails_the_trial(kube):
    kube.apply(m.workload(), m.service())

    (trial,) = run(
        m.experiment(kube.namespace, (m.NEVER_READY,), trial={"readyTimeout": 12})
    ).trials

    assert (trial.reason, trial.fault) == ("ReadinessFailureThreshold", "configuration")
    assert "to be ready" in trial.message


def test_a_failing_job_fails_the_trial_with_its_output(kube):
    script = "echo giving up; exit 7"

    (trial,) = run(
        m.experiment(
            kube.namespace, (1,), patches=[], trial={"jobTemplate": m.job(script, backoffLimit=1)}
        )
    ).trials

    assert (trial.reason, trial.logs) == ("JobFailed", "giving up")
    assert "code 7" in trial.message


def test_with_no_job_the_trial_waits_and_the_offset_is_left_out(kube):
    seconds = {"name": "seconds", "query": "{{ duration(start_time, completion_time) }}"}
    trial = {
        "jobTemplate": {},
        "approximateRuntime": "2s",
        "startTimeOffset": "1s",
        "initialDelaySeconds": 1,
    }

    (done,) = run(
        m.experiment(kube.namespace, (1,), patches=[], metrics=[seconds], trial=trial)
    ).trials

    assert done.measured == {"seconds": 2}
    assert done.finished_at - done.started_at >= timedelta(seconds=4)


def test_a_ttl_keeps_the_job_until_the_run_ends(kube):
    trial = {"jobTemplate": m.job("echo size=$SIZE"), "ttlSecondsAfterFinished": 600}
    runner, seen = Runner(m.experiment(kube.namespace, patches=[], trial=trial)), []
    runner.hooks["run"] = lambda _: seen.append(
        [j["spec"]["ttlSecondsAfterFinished"] for j in kube.list("jobs")]
    )

    runner.go()

    assert seen == [[], [600]]
    assert kube.list("jobs,pods") == []


def test_documents_go_into_namespaces_made_from_the_template_and_all_go_again(kube):
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    source = m.experiment(
        kube.namespace,
        (1, 2),
        m.workload(),
        m.service(),
        replicas=2,
        namespaceTemplate={
            "metadata": {"generateName": f"{kube.namespace}-", "labels": {"from": kube.namespace}}
        },
        trial={"setupServiceAccountName": "setup", "setupDefaultRules": rules},
    )
    runner, allowed = Runner(source), []
    runner.hooks["run"] = lambda t: allowed.append(
        kube(
            "auth",
            "can-i",
            "get",
            "configmaps",
            "-n",
            t.namespace,
            f"--as=system:serviceaccount:{t.namespace}:setup",
        )
    )

    trials = runner.go().trials

    assert [t.measured["served"] for t in trials] == [1, 2]
    assert len({t.namespace for t in trials}) == 2
    assert allowed == ["yes\n"] * 2
    assert kube.list("namespaces", "-l", f"from={kube.namespace}") == []


def test_patches_act_in_the_target_namespace_and_the_job_in_the_trials(kube):
    app = kube.sibling("app")
    app.apply(m.workload(), m.service())
    script = m.FETCH.replace("//web/", f"//web.{app.namespace}/")

    (trial,) = run(
        m.experiment(
            kube.namespace,
            (4,),
            trial={"targetNamespace": app.namespace, "jobTemplate": m.job(script)},
        )
    ).trials

    assert (trial.namespace, trial.measured) == (kube.namespace, {"served": 4})


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
@pytest.mark.long
def test_other_workloads_recover_after_a_failed_trial(kube, kind):
    kube.apply(m.workload(kind), m.service())
    before = kube.snapshot()

    trials = run(
        m.experiment(kube.namespace, (m.CRASH, 2), patches=[m.container_patch(kind)])
    ).trials

    assert [(t.reason, t.measured) for t in trials] == [
        ("CrashLoopBackOff", {}),
        ("", {"served": 2}),
    ]
    kube.assert_back_to(before)


def test_pods_are_replaced_even_where_the_controller_would_not(kube):
    kube.apply(m.workload("StatefulSet", updateStrategy={"type": "OnDelete"}), m.service())

    (trial,) = run(
        m.experiment(kube.namespace, (3,), patches=[m.container_patch("StatefulSet")])
    ).trials

    assert trial.measured == {"served": 3}
    assert kube.get("pod/web-0")["spec"]["containers"][0]["env"][0]["value"] == "0"
