"""Trials as local processes."""

import json
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from kubetrial import InputError
from kubetrial.trials.local.variables import expand
from tests.support import manifests as m
from tests.support.kube import eventually
from tests.support.runs import Runner, run


def test_patched_config_maps_reach_the_job_through_env_and_env_from():
    container = {
        "name": "load",
        "image": "unused",
        "command": ["sh", "-c", "echo size=$(A)$X_B$C"],
        "envFrom": [{"configMapRef": {"name": "settings"}, "prefix": "X_"}],
        "env": [
            {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "A"}}},
            {"name": "C", "value": "$(SIZE)"},
        ],
    }
    settings = m.core("ConfigMap", "settings", data={"A": "9", "B": "7"})
    patch = {
        "targetRef": {"kind": "ConfigMap", "name": "settings"},
        "patch": "{% if values.size == '1' %}data: {A: '5'}{% endif %}",
    }
    job = {"spec": {"template": {"spec": {"containers": [container]}}}}

    trials = run(
        m.local_experiment("", (1, 2), settings, patches=[patch], trial={"jobTemplate": job}),
        local=True,
    ).trials

    assert [trial.measured["served"] for trial in trials] == [571, 972]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_teardown_runs_after_a_failure_and_ends_even_daemons(tmp_path):
    script = f"""
        cd {tmp_path}
        echo "$0 $NAME $SIZE $FAILURE_REASON" >> log
        echo $TMPDIR > tmp
        [ $0 = create ] || exit 0
        {sys.executable} -c 'import os, time; os.setsid(); time.sleep(600)' &
        echo $! > pid
    """
    trial = {"setupTasks": [{"name": "server", "command": ["sh", "-c", script]}]}

    (failed,) = run(m.local_experiment("echo broken; exit 4", (1,), trial=trial), local=True).trials

    assert (failed.reason, failed.message, failed.logs) == (
        "JobFailed",
        "load exited with code 4",
        "broken",
    )
    assert (tmp_path / "log").read_text() == "create server 1 \ndelete server 1 JobFailed\n"
    assert eventually(lambda: is_gone(int((tmp_path / "pid").read_text())))
    scratch = Path((tmp_path / "tmp").read_text().strip())
    assert scratch.is_relative_to(tempfile.gettempdir())
    assert not scratch.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trial", "reason"),
    [
        ({"timeout": "300ms"}, "TrialTimeout"),
        ({"jobTemplate": m.job("sleep 600", activeDeadlineSeconds=1)}, "DeadlineExceeded"),
        ({"jobTemplate": m.job("true"), "startTimeOffset": "1h"}, "JobTooShort"),
        ({"jobTemplate": m.job("echo nothing")}, "MetricFailed"),
        (
            {"setupTasks": [{"name": "broken", "command": ["false"], "skipDelete": True}]},
            "SetupJobFailed",
        ),
    ],
)
def test_a_trial_fails_by_name(trial, reason):
    (failed,) = run(m.local_experiment("sleep 600", (1,), trial=trial), local=True).trials

    assert (failed.phase, failed.reason, failed.values) == ("Failed", reason, ())


def test_the_backoff_limit_allows_another_go_and_a_sidecar_holds_nothing_up():
    script = "[ -e $TMPDIR/tried ] && echo size=3 || { touch $TMPDIR/tried; false; }"
    sidecar = {"name": "sidecar", "image": "unused", "command": ["sleep", "600"]}

    (trial,) = run(
        m.local_experiment("", (1,), trial={"jobTemplate": m.job(script, sidecar, backoffLimit=1)}),
        local=True,
    ).trials

    assert trial.measured == {"served": 3}


def test_a_command_that_does_not_exist_ends_the_run():
    source = m.local_experiment().replace('"sh"', json.dumps("no-such-program"))

    with pytest.raises(InputError, match=r"cannot start load.*no-such-program"):
        run(source, local=True)


def test_all_that_needs_a_cluster_is_refused_by_name():
    metric = {"name": "up", "type": "prometheus", "query": "up"}
    trial = {"setupTasks": [{"name": "db", "helmChart": "stable/postgresql"}]}
    source = m.experiment(
        None, (1,), m.service(), metrics=[metric], trial=trial, namespaceTemplate={}
    )

    with pytest.raises(InputError) as refusal:
        Runner(source, local=True)

    for part in (
        "namespaceTemplate",
        "Service web",
        "setup task db",
        "Deployment web",
        "metric up",
    ):
        assert part in str(refusal.value)


def test_references_expand_as_the_kubelets_do():
    assert expand("$(A) $$(A) $(B) $A", {"A": "1"}) == "1 $(A) $(B) $A"
