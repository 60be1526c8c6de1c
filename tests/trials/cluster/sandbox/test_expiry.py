"""What a killed run leaves of its sandbox goes by itself, whatever becomes of a sweep."""

import json
import time

import pytest

from kubetrial.errors import KubetrialError
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.trials.cluster.changes.undo import Undoer
from kubetrial.trials.cluster.namespaces.lease import DURATION
from kubetrial.trials.cluster.sweep import sweep
from tests.support import manifests as m
from tests.support.command import background, kubetrial
from tests.support.kube import eventually
from tests.trials.cluster.sandbox.support import ON_A_COPY, sandboxed, server

pytestmark = pytest.mark.long


@pytest.fixture
def before_a_killed_run(kube, prefect, tmp_path):
    """Kills a run in the middle of a trial, and gives the namespace's snapshot from before it."""
    kube.apply(server("ledger"), m.service("ledger"), m.workload(), m.service())
    before, file = kube.snapshot(), tmp_path / "experiment.yaml"
    trial = ON_A_COPY | {
        "sandbox": {"clone": [{"service": "ledger"}]},
        "jobTemplate": m.job("sleep 900"),
    }
    file.write_text(m.experiment(kube.namespace, [1], m.core("ConfigMap", "script"), trial=trial))
    with background("run", file) as running:
        eventually(lambda: len(sandboxed(kube)) == 3, 200, every=1)
        running.kill()
    return before


def expire(kube):
    """Delete the anchor now, as Kubernetes would at its deadline. It has the Lease's name."""
    (lease,) = kube.list("leases")
    kube("delete", "job", lease["metadata"]["name"])


def test_after_kill_9_the_sandbox_is_gone_within_five_minutes(kube, before_a_killed_run):
    eventually(lambda: kube.snapshot() == before_a_killed_run, 300, every=10)

    assert kube.list("networkpolicies") == []
    assert json.loads(kubetrial("sweep", "-n", kube.namespace, "--json").stdout) == []


def test_it_goes_after_a_sweep_that_was_cut_off(kube, before_a_killed_run, monkeypatch):
    def cut_off(*_):
        raise KubetrialError("cut off")

    monkeypatch.setattr(Undoer, "replay", cut_off)
    with pytest.raises(KubetrialError, match="cut off"):
        sweep(Kubeconfig.load(), kube.namespace, print)

    expire(kube)

    eventually(lambda: kube.snapshot() == before_a_killed_run, every=2)


def test_a_sweep_goes_on_when_it_expires_meanwhile(kube, before_a_killed_run, monkeypatch):
    replay = Undoer.replay

    def replay_too_late(*arguments):
        expire(kube)
        eventually(lambda: not kube.list("leases"), every=1)
        time.sleep(DURATION / 2)  # after which the next write looks at the Lease
        replay(*arguments)

    monkeypatch.setattr(Undoer, "replay", replay_too_late)

    assert sweep(Kubeconfig.load(), kube.namespace, print)
    eventually(lambda: kube.snapshot() == before_a_killed_run, every=2)
