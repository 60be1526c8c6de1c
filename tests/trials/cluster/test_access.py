"""Least privilege, secrets, and the verbs, through the command line."""

import base64
import json

import pytest

from kubetrial.errors import Stopped
from tests.support import manifests as m
from tests.support.charts import chart_task
from tests.support.command import background, kubetrial, trials
from tests.support.kube import eventually
from tests.support.prefect import Api
from tests.support.proxy import write_kubeconfig
from tests.support.runs import Runner, run

PLANTED = "planted-7f3a9c"


@pytest.fixture
def restricted(kube, tmp_path):
    """The kubeconfig of a service account with no roles."""
    kube.apply(m.core("ServiceAccount", "kubetrial"))
    cluster = json.loads(kube("config", "view", "--raw", "--minify", "-o", "json"))["clusters"][0][
        "cluster"
    ]
    return write_kubeconfig(
        tmp_path / "restricted", token=kube("create", "token", "kubetrial"), **cluster
    )


@pytest.mark.long
def test_an_experiment_runs_under_exactly_the_roles_that_rbac_prints(
    kube, restricted, tmp_path, monkeypatch
):
    kube.apply(
        m.workload(
            name="other", container={"envFrom": [{"secretRef": {"name": "token"}}]}, replicas=0
        ),
        m.core("Secret", "token", stringData={"A": "1"}),
    )
    seed = {"name": "seed", "image": m.BUSYBOX, "command": ["true"]}
    patches = [
        m.container_patch(),
        {"targetRef": {"kind": "Secret", "name": "token"}, "patch": "stringData: {A: '2'}"},
    ]
    metrics = [
        {"name": "served", "type": "log", "query": r"size=(\d+)"},
        {"name": "up", "type": "prometheus", "query": "scalar(up)"},
    ]
    tasks = [chart_task(), seed, {"name": "monitoring", "args": ["prometheus", "$(MODE)"]}]
    file = tmp_path / "experiment.yaml"
    file.write_text(
        m.experiment(
            kube.namespace,
            (3,),
            m.core("ConfigMap", "extra"),
            patches=patches,
            metrics=metrics,
            trial={"setupTasks": tasks},
        )
    )

    refusal = kubetrial("run", file, code=2, KUBECONFIG=restricted).stderr
    roles = kubetrial("rbac", file).stdout.replace("kubetrial-tune", kube.namespace)
    kube("create", "-f", "-", stdin=roles)
    before = kube.snapshot()
    monkeypatch.setenv("KUBECONFIG", restricted)
    runner = run(file)
    kube("delete", "clusterrole,clusterrolebinding", kube.namespace)

    assert "kubetrial rbac" in refusal
    assert "'*'" not in roles
    assert (runner.trials[0].measured, runner.warnings) == ({"served": 3, "up": 1}, "")
    kube.assert_back_to(before)


def test_every_missing_permission_is_listed_before_anything_changes(kube, restricted, tmp_path):
    kube.apply(m.workload(replicas=0))
    kube(
        "create",
        "role",
        "reader",
        "--verb=get,list,watch",
        "--resource=deployments,replicasets,pods,pods/log,jobs,events",
    )
    kube(
        "create",
        "rolebinding",
        "reader",
        "--role=reader",
        f"--serviceaccount={kube.namespace}:kubetrial",
    )
    before = kube.snapshot()

    said = kubetrial(
        "run", "-", stdin=m.experiment(kube.namespace), code=2, KUBECONFIG=restricted
    ).stderr

    assert f"patch deployments.apps in namespace {kube.namespace}" in said
    assert "create, delete, patch jobs.batch" in said
    assert kube.snapshot() == before


def test_a_secrets_value_appears_nowhere(kube, prefect):
    name = kube.namespace
    kube.apply(m.core("Secret", "theirs", stringData={"THEIRS": PLANTED[::-1]}))
    job = m.job("echo size=1 $TOKEN $THEIRS; [ $SIZE = 1 ]")
    job["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [
        {"secretRef": {"name": n}} for n in ("token", "theirs")
    ]
    patch = {
        "targetRef": {"kind": "Secret", "name": "token"},
        "patch": f"stringData: {{OTHER: {PLANTED}-2}}",
    }
    source = m.experiment(
        name,
        (1, 2),
        m.core("Secret", "token", stringData={"TOKEN": PLANTED}),
        name=name,
        patches=[patch],
        trial={"jobTemplate": job},
    )

    done = kubetrial("run", "-", "--confirm=0", stdin=source)

    api = Api(prefect.url)
    runs = [parent := api.flow_run(name), *api.subflows(parent)]
    eventually(lambda: "size=1 *** ***" in api.logs(runs[-1]))
    shown = [
        done.stdout,
        done.stderr,
        runs,
        trials(name),
        api.artifacts(parent),
        *map(api.logs, runs),
    ]
    shown += [kubetrial(verb, "-", "--json", stdin=source).stdout for verb in ("plan", "render")]
    assert PLANTED not in str(shown)
    assert base64.b64encode(PLANTED.encode()).decode() not in str(shown)


def test_plan_changes_nothing(kube):
    kube.apply(m.workload(replicas=0), m.service())
    before = kube.snapshot()
    source = m.experiment(kube.namespace, (1,), m.service(), m.core("ConfigMap", "extra"))

    planned = json.loads(kubetrial("plan", "-", "--json", stdin=source).stdout)

    assert [(step["action"], step["kind"], step["name"]) for step in planned] == [
        ("create", "ConfigMap", "extra"),
        ("noop", "Service", "web"),
        ("update", "Deployment", "web"),
        ("create", "Job", "tune-001"),
    ]
    assert kube.snapshot() == before
    assert kubetrial("status", "--json").stdout.strip() == "[]"


@pytest.mark.long
def test_destroy_cleans_up_after_a_dead_run(kube, prefect, tmp_path):
    kube.apply(m.workload(), m.service())
    before, file = kube.snapshot(), tmp_path / "experiment.yaml"
    file.write_text(m.experiment(kube.namespace, trial={"jobTemplate": m.job("sleep 600")}))
    with background("run", file):
        eventually(lambda: kube.get("job/tune-001"), 180)

    status = json.loads(kubetrial("status", "tune", "--json", "-l", "item=resource").stdout)
    kubetrial("destroy", "tune", stdin="y\n")

    assert status["phase"] == "Stopped"
    assert [(item["kind"], item["state"]) for item in status["items"]] == [
        ("Deployment", "Patched"),
        ("Job", "Created"),
    ]
    kube.assert_back_to(before)
    assert [trial["phase"] for trial in trials("tune")] == ["Interrupted"]


def test_free_stops_a_live_run_and_leaves_its_settings_for_good(kube):
    kube.apply(m.workload(), m.service())
    runner = Runner(m.experiment(kube.namespace, (5,), trial={"jobTemplate": m.job("sleep 600")}))

    def free_it():
        with runner.in_background():
            runner.reach("Running")
            kubetrial("free", "tune")

    with pytest.raises(Stopped, match="kubetrial free"):
        free_it()
    kubetrial("destroy", "tune", "--yes")

    web = kube.get("deployment/web")
    assert web["spec"]["template"]["spec"]["containers"][0]["env"] == [
        {"name": "SIZE", "value": "5"}
    ]
    assert "kubetrial.dev/undo" not in web["metadata"]["annotations"]
    assert (len(kube.list("jobs")), kube.list("leases")) == (1, [])
