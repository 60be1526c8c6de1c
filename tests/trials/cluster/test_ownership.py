"""After a run, every field belongs to whoever owned it before."""

import json
import subprocess

import pytest

from kubetrial.cli import main
from kubetrial.errors import KubetrialError
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.trials.cluster.changes import patcher
from kubetrial.trials.cluster.sweep import sweep
from tests.support import manifests as m
from tests.support.runs import Runner, run

WEB = "deployment/web"
PATCHES = [
    m.container_patch(
        resources={"limits": None, "requests": {"cpu": "{{ values.size }}m", "memory": "1Mi"}},
        env=[{"name": "SIZE", "$patch": "delete"}, {"name": "N{{ values.size }}", "value": "1"}],
    ),
    {
        "targetRef": {"kind": "Secret", "name": "key"},
        "patch": "stringData: {A: '{{ values.size }}'}",
    },
]


def apply(kube, obj, manager="helm"):
    kube("apply", "--server-side", f"--field-manager={manager}", "-f=-", stdin=json.dumps(obj))


def resources(kube):
    return kube.get(WEB)["spec"]["template"]["spec"]["containers"][0]["resources"]


def upgrade_without_limits(kube):
    apply(kube, m.workload(container={"resources": {"requests": {"cpu": "7m"}}}, replicas=0))
    return resources(kube)


@pytest.fixture
def source(kube):
    apply(kube, m.workload(replicas=0))
    kube.apply(m.core("Secret", "key", stringData={"A": "0"}))
    return m.experiment(kube.namespace, patches=PATCHES, metrics=m.SIZE, trial=m.IDLE)


def test_the_next_server_side_apply_works_as_if_there_had_been_no_run(kube, source):
    before = kube.owners(WEB), kube.owners("secret/key")

    run(source)

    assert (kube.owners(WEB), kube.owners("secret/key")) == before
    assert upgrade_without_limits(kube) == {"requests": {"cpu": "7m"}}


def test_a_field_that_someone_sets_during_the_run_stays_theirs(kube, source):
    runner = Runner(source)
    runner.run.events.listeners.append(
        lambda event: (
            getattr(event, "phase", "") == "Restoring"
            and kube("set", "resources", WEB, "--requests=cpu=9m")
        )
    )

    runner.go()

    owners = {manager: "f:cpu" in str(fields) for (manager, _), fields in kube.owners(WEB).items()}
    assert owners == {"helm": False, "kubectl-set": True}


def test_a_sweep_finishes_a_restore_that_ended_between_values_and_owners(kube, source, monkeypatch):
    before = kube.owners(WEB)

    def cut_off(*_):
        raise KubetrialError("cut off")

    with monkeypatch.context() as patched:
        patched.setattr(patcher, "give_back", cut_off)
        with pytest.raises(KubetrialError, match="cut off"):
            run(source)
    assert kube.owners(WEB) != before

    sweep(Kubeconfig.load(), kube.namespace, print)

    assert kube.owners(WEB) == before
    assert upgrade_without_limits(kube) == {"requests": {"cpu": "7m"}}


def test_helm_upgrades_its_release_after_a_run_and_after_a_promotion(kube, tmp_path):
    def upgrade(**container):
        (tmp_path / "templates/web.yaml").write_text(
            json.dumps(m.workload(container=container, replicas=0))
        )
        command = ["helm", "upgrade", "--install", "web", tmp_path, "-n", kube.namespace]
        subprocess.run(command, check=True)

    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
    (tmp_path / ".helmignore").write_text("store.db*")
    upgrade()
    before = kube.owners(WEB)
    amounts = {"requests": {"cpu": "{{ values.size }}m"}, "limits": {"memory": "20Mi"}}
    patches = [m.container_patch(resources=amounts)]

    run(m.experiment(kube.namespace, (1,), patches=patches, metrics=m.SIZE, trial=m.IDLE))
    restored = kube.owners(WEB)
    assert main(["promote", "tune", "--trial=1", "--apply", "--yes", "--for=0"]) == 0

    assert resources(kube)["requests"] == {"cpu": "1m"}
    assert [restored, kube.owners(WEB)] == [before, before]
    upgrade(resources={"requests": {"cpu": "7m"}})
    assert resources(kube) == {"requests": {"cpu": "7m"}}
