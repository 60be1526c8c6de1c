"""Dependencies on a real cluster: how they are found, and what their clones and volumes hold."""

import json
import threading
from pathlib import Path

import pytest

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.spec.sandbox import MOST_CLONES, Sandbox
from kubetrial.workloads.dependencies import sandbox_for
from kubetrial.workloads.discovery import discover, workload_named
from tests.support import manifests as m
from tests.support.command import kubetrial
from tests.support.kube import eventually
from tests.support.node import on_node
from tests.support.runs import Runner, run
from tests.support.services import load_images
from tests.trials.cluster.sandbox.support import ON_A_COPY, as_tuner, restrict, restricted, server

CASES = Path(__file__).with_name("cases")


def redis():
    command = ["redis-server", "--protected-mode", "no", "--repl-diskless-sync-delay", "0"]
    probe = {"tcpSocket": {"port": 6379}, "periodSeconds": 1}
    container = {"image": "redis:7", "command": command, "readinessProbe": probe}
    service = m.service("queue")
    service["spec"]["ports"] = [{"port": 6379}]
    return m.workload(name="queue", container=container), service


def with_claim(kube, workload):
    """Gives the workload a claim at /data, on a folder of the node that any user may write to."""
    size, folder = {"storage": "1Gi"}, f"/var/lib/volumes/{kube.namespace}"
    on_node(kube, "install", "-d", "-m", "777", folder)
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": kube.namespace}
    source = {"capacity": size, "hostPath": {"path": folder}}
    kube.apply_cluster_wide(m.core("PersistentVolume", kube.namespace, spec=common | source))
    kube.apply(
        m.core("PersistentVolumeClaim", "data", spec=common | {"resources": {"requests": size}})
    )
    pod = workload["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    return workload


def sandbox_of(kube, **asked):
    api = Api.connect(Kubeconfig.load(None))
    workload = discover(api, workload_named("deploy/web", kube.namespace))
    return sandbox_for(api, workload, Sandbox(**asked))


def needing(workload, **variables):
    env = workload["spec"]["template"]["spec"]["containers"][0]["env"]
    env += [{"name": name, "value": value} for name, value in variables.items()]
    return workload


@pytest.mark.long
def test_dependencies_come_from_settings_and_connections_and_bring_their_own(kube):
    other = kube.sibling("platform")
    other.apply(server("search"), m.service("search"))
    managed = m.core("Service", "db", spec={"type": "ExternalName", "externalName": "db.invalid"})
    web = needing(
        m.workload(),
        API_URL="http://api/v1",
        DB_HOST="db",
        SELF="http://web/",
        MAIL="smtp://mail.invalid:587",
        KIND="unused",
    )
    api = needing(server("api"), SEARCH_URL=f"http://search.{other.namespace}")
    names = ("web", "api", "hidden", "unused")
    kube.apply(managed, *map(m.service, names), web, api, server("hidden"), server("unused"))
    kube("exec", "deploy/web", "--", "sh", "-c", "(sleep 60 | nc hidden 80) >/dev/null 2>&1 &")

    found, narrowed = sandbox_of(kube), sandbox_of(kube, blocked=["api"], allow=["mail.invalid"])

    assert list(map(str, found.clone)) == ["api", "hidden", f"search.{other.namespace}"]
    assert found.blocked == ("db", "mail.invalid:587")
    assert (list(map(str, narrowed.clone)), narrowed.blocked) == (["hidden"], ("api", "db"))
    through = f"wget -qO- http://search.{other.namespace}/ && wget -qO- http://api/ && {m.FETCH}"
    trial = ON_A_COPY | {"sandbox": found.to_object(), "jobTemplate": m.job(through)}
    before = other.snapshot()
    assert run(m.experiment(kube.namespace, [1], trial=trial)).trials[0].measured == {"served": 1}
    assert "url:" not in other("logs", "deploy/search") + kube("logs", "deploy/api")
    assert other.snapshot() == before


@pytest.mark.long
def test_more_dependencies_than_the_limit_are_refused(kube):
    names = [f"part-{number}" for number in range(MOST_CLONES + 1)]
    spec = {
        "containers": [{"name": "part", "image": m.BUSYBOX}],
        "schedulingGates": [{"name": "never"}],
    }
    kube.apply(*(m.core("Pod", name, spec=spec) for name in names), *map(m.service, names))
    ready = json.dumps({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    kube("patch", "pod", *names, "--subresource=status", "-p", ready)
    kube.apply(needing(m.workload(), PART_HOSTS=",".join(names)))

    with pytest.raises(InputError, match=f"more than {MOST_CLONES} Services.*--block"):
        sandbox_of(kube)


@pytest.mark.long
def test_trials_side_by_side_start_from_the_same_queue_and_files_with_only_their_roles(
    kube, tmp_path, monkeypatch
):
    load_images(kube, "redis")
    restrict(kube)
    queue, service = redis()
    count = "/data/private/count"
    script = f"echo size=$(($(cat {count}) + SIZE)) >/tmp/index.html; echo $SIZE >{count}"
    start = f"[ $SIZE = 0 ] || {{ {script}; }}; exec httpd -f -p 8080 -h /tmp"
    web = m.workload(container={"command": ["sh", "-c", start]})
    kube.apply(restricted(queue), service, restricted(with_claim(kube, web)), m.service())
    kube(
        "exec", "deploy/web", "--", "sh", "-c", f"umask 077; mkdir /data/private; echo 100 >{count}"
    )
    kube("exec", "deploy/queue", "--", "redis-cli", "rpush", "jobs", "7", "8")
    take = r"printf 'lpop jobs\r\nquit\r\n' | nc queue 6379 | sed -n '2s/^/job=/p'"
    trial = ON_A_COPY | {"sandbox": {"clone": [{"service": "queue"}]}}
    trial["jobTemplate"] = restricted(m.job(f"{take}; {m.FETCH}"))
    metrics = [{"name": name, "type": "log", "query": rf"{name}=(\d+)"} for name in ("size", "job")]
    experiment = m.experiment(kube.namespace, [1, 2, 3], trial=trial, metrics=metrics, replicas=2)
    monkeypatch.setenv("KUBECONFIG", as_tuner(kube, experiment, tmp_path))
    runner, once = Runner(experiment), threading.Lock()

    def production_moves_on(_):
        if once.acquire(blocking=False):
            kube("exec", "deploy/queue", "--", "redis-cli", "lpush", "jobs", "6")

    runner.hooks["run"] = production_moves_on

    measured = [trial.measured for trial in runner.go().trials]

    assert sorted((values["size"], values["job"]) for values in measured) == [
        (101, 7),
        (102, 7),
        (103, 7),
    ]
    assert kube("exec", "deploy/web", "--", "cat", count) == "100\n"
    assert kube("exec", "deploy/queue", "--", "redis-cli", "lrange", "jobs", "0", "9").split() == [
        "6",
        "7",
        "8",
    ]


@pytest.mark.long
def test_too_much_data_and_a_real_database_beside_an_own_volume_are_refused(kube):
    load_images(kube, "redis")
    web = needing(with_claim(kube, m.workload()), QUEUE_HOST="queue")
    kube.apply(*redis(), web, m.service())

    def runner(**sandbox):
        return Runner(m.experiment(kube.namespace, [1], trial=ON_A_COPY | {"sandbox": sandbox}))

    for allowed in ("queue", "all", "db.invalid", "db.invalid:5432"):
        with pytest.raises(InputError, match=r"would write rows to the real .* own volume data"):
            _ = runner(allow=[allowed]).plan.changes
    mailing = runner(allow=["mail.invalid:587"], clone=[{"service": "queue"}])
    assert "starts empty, or its jobs would have real effects" in mailing.warnings
    with pytest.raises(
        InputError, match=r"over the limit of 0 MiB, and Deployment \S+/queue alone"
    ):
        runner(clone=[{"service": "queue"}], dataLimit="100Ki").go()


@pytest.mark.long
def test_storage_that_takes_snapshots_gives_each_pod_a_volume_from_one(kube):
    group, name = "snapshot.storage.k8s.io", kube.namespace
    classes = m.definition(group, "VolumeSnapshotClass")
    classes["spec"] |= {"scope": "Cluster"}
    classes["spec"]["names"]["plural"] = "volumesnapshotclasses"
    classes["metadata"]["name"] = f"volumesnapshotclasses.{group}"
    kube.apply_cluster_wide(classes, m.definition(group, "VolumeSnapshot"))
    kube(
        "wait",
        "--for=condition=Established",
        f"crd/volumesnapshotclasses.{group}",
        f"crd/volumesnapshots.{group}",
    )
    kube.apply(
        m.core("VolumeSnapshotClass", name, driver="disks.invalid", deletionPolicy="Delete")
        | {"apiVersion": f"{group}/v1"}
    )
    kube.apply_cluster_wide(
        m.core("StorageClass", name, provisioner="disks.invalid")
        | {"apiVersion": "storage.k8s.io/v1"}
    )
    kube.apply(with_claim(kube, m.workload()), m.service())
    runner = Runner(m.experiment(kube.namespace, [1], trial=ON_A_COPY))

    with runner.in_background():  # in which the test is the storage's driver
        (snapshot,) = eventually(lambda: kube.list("volumesnapshots"), every=1)
        ready = ("--subresource=status", "--type=merge", "-p", '{"status": {"readyToUse": true}}')
        kube("patch", "volumesnapshot", snapshot["metadata"]["name"], *ready)
        (claim,) = eventually(
            lambda: kube.list("pvc", "--field-selector=metadata.name!=data"), every=1
        )
        volume = {key: claim["spec"][key] for key in ("accessModes", "storageClassName")}
        volume |= {
            "capacity": {"storage": "1Gi"},
            "hostPath": {"path": f"/var/lib/volumes/{name}-restored"},
        }
        kube.apply_cluster_wide(m.core("PersistentVolume", f"{name}-restored", spec=volume))

    assert snapshot["spec"]["source"] == {"persistentVolumeClaimName": "data"}
    assert claim["spec"]["dataSource"]["name"] == snapshot["metadata"]["name"]
    assert runner.trials[0].measured == {"served": 1}
    assert kube.list("volumesnapshots") == []
    eventually(lambda: len(kube.list("pvc")) == 1)


@pytest.mark.long
def test_data_that_a_mesh_guards_is_not_cloned_where_no_policy_would(kube):
    group = "security.istio.io"
    definition = m.definition(group, "AuthorizationPolicy")
    definition["spec"]["names"]["plural"] = "authorizationpolicies"
    definition["metadata"]["name"] = f"authorizationpolicies.{group}"
    kube.apply_cluster_wide(definition)
    kube("wait", "--for=condition=Established", f"crd/authorizationpolicies.{group}")
    rule = m.core("AuthorizationPolicy", "deny-all", spec={}) | {"apiVersion": f"{group}/v1"}
    kube.apply(rule, with_claim(kube, m.workload()), m.service())

    with pytest.raises(InputError, match=r"cannot be sealed.*AuthorizationPolicy guards"):
        run(m.experiment(kube.namespace, [1], trial=ON_A_COPY))


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("case", ["calls-own-service", "labels-in-volume"])
def test_a_change_does_not_hold_by_the_originals_help_or_for_want_of_a_label(kube, case):
    load_images(kube, "node")
    kube("apply", "-f", CASES / f"{case}.yaml")
    kube("rollout", "status", "deploy/shop", "--timeout=120s")
    load = (
        "--path=/page",
        "--rate=5",
        "--duration=3",
        "--env=WARM_UP_SECONDS=0",
        "--max-latency=9000",
    )
    change = ("--set", "memory=120Mi", "--lower-limits", "--confirm=2", "--json")

    checked = kubetrial("check", "deploy/shop", "-n", kube.namespace, *load, *change, code=1)

    assert "does not hold" in checked.stdout
