"""Each form of setup task."""

import json
import os
import time

import pytest

from kubetrial import InputError
from tests.conftest import TOOLS
from tests.support import manifests as m
from tests.support.charts import CHART, chart_task, helm, serving_charts
from tests.support.runs import Runner, run


@pytest.fixture(params=[pytest.param("3", marks=pytest.mark.long), "4"])
def each_helm(request, monkeypatch):
    folder = TOOLS / ("helm3/bin" if request.param == "3" else "bin")
    if not (folder / "helm").exists():
        pytest.skip(f"Helm {request.param} is not installed; run tools/provision.sh programs")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    return m.core("PersistentVolumeClaim", name, spec=spec)


def with_tasks(kube, sizes, *tasks, documents=(), trial=None, **spec):
    trial = {"setupTasks": list(tasks)} | (trial or {})
    return Runner(
        m.experiment(kube.namespace, sizes, *documents, trial=trial, **{"patches": []} | spec)
    )


@pytest.mark.usefixtures("each_helm")
def test_a_release_lasts_for_its_trial_and_takes_its_claims_and_hooks_with_it(kube):
    kube.apply(claim("data-database-7"))  # which was there before, and so is not ours
    before = kube.snapshot()
    values = [
        {"name": "size", "valueFrom": {"parameterRef": {"name": "size"}}},
        {"name": "note", "value": "1,2", "forceString": True},
    ]
    task = chart_task(helmValues=values, helmValuesFrom=[{"configMap": {"name": "values"}}])
    files = m.core("ConfigMap", "values", data={"test-values.yaml": "offset: 100\nsize: 50"})
    pods = {"kind": "PodList", "matchLabels": {"kubetrial.dev/trial-role": "trialResource"}}
    metrics = [
        {"name": "served", "type": "log", "query": r"size=(\d+)"},
        {"name": "cpu", "query": '{{ resource_requests(target, "cpu=1") }}', "target": pods},
    ]
    runner, notes = with_tasks(kube, (1, 2), task, documents=[files], metrics=metrics), []

    def meanwhile(_):
        notes.append(kube.get("deployment/web")["metadata"]["annotations"]["note"])
        kube.apply(claim("data-database-0"))  # as the StatefulSet would, had it a volume to use

    runner.hooks["run"] = meanwhile

    assert [t.measured for t in runner.go().trials] == [
        {"served": 101, "cpu": 20},
        {"served": 102, "cpu": 20},
    ]
    assert notes == ["string 1,2"] * 2
    assert helm("list", "-n", kube.namespace, "--short") == ""
    kube.assert_back_to(before)


@pytest.mark.parametrize("source", ["chart", "manifest"])
def test_a_claim_from_the_same_second_as_the_setup_is_not_taken_for_ours(kube, source):
    database = m.workload("StatefulSet", "database", replicas=0)
    database["spec"]["volumeClaimTemplates"] = [claim("data")]
    kube.apply(m.core("ConfigMap", "app", data={"database.yaml": json.dumps(database)}))
    mount = {"name": "app", "mountPath": "/workspace/base/resources"}
    task = chart_task() if source == "chart" else {"name": "app", "volumeMounts": [mount]}
    trial = m.IDLE | {"setupVolumes": [{"name": "app", "configMap": {"name": "app"}}]}
    runner = with_tasks(kube, (1,), task, trial=trial, metrics=m.SIZE)

    def at_the_start_of_a_second(_):
        time.sleep(1 - time.time() % 1)
        kube.apply(claim("data-database-7"))

    runner.hooks["setup"] = at_the_start_of_a_second

    assert runner.go().trials[0].measured == {"size": 1}
    assert [each["metadata"]["name"] for each in kube.list("pvc,sts")] == ["data-database-7"]


@pytest.mark.usefixtures("each_helm")
@pytest.mark.long
def test_a_release_kept_with_skip_delete_is_upgraded_over_our_own_patches(kube):
    patch = m.container_patch(resources={"requests": {"cpu": "3{{ values.size }}m"}})

    runner = with_tasks(kube, (1, 2), chart_task(skipDelete=True), patches=[patch]).go()

    assert [t.measured["served"] for t in runner.trials] == [1, 2]
    assert helm("list", "-n", kube.namespace, "--short") == "app\n"


@pytest.mark.parametrize("source", ["repository", "oci"])
def test_a_chart_is_fetched_at_its_version(kube, tmp_path, source):
    with serving_charts(tmp_path) as address:
        named = {"helmChart": "web", "helmRepository": f"http://{address}"}
        if source == "oci":
            named = {"helmChart": f"oci://{address}/charts/web"}
        runner = with_tasks(kube, (1,), chart_task(helmChartVersion="1.0.0", **named))
    charts = []
    runner.hooks["run"] = lambda _: charts.extend(
        r["chart"] for r in json.loads(helm("list", "-n", kube.namespace, "-o", "json"))
    )

    assert runner.go().trials[0].measured == {"served": 1}
    assert charts == ["web-1.0.0"]


def test_someone_elses_release_is_refused_and_left_alone(kube):
    helm("install", "app", CHART, "-n", kube.namespace)

    with pytest.raises(InputError, match="release app that this experiment did not install"):
        with_tasks(kube, (1,), chart_task()).go()

    assert helm("list", "-n", kube.namespace, "--short") == "app\n"


def test_tasks_with_an_image_run_as_jobs_before_and_after_the_trial(kube):
    # The application notes each request's path, which is how the Jobs report what they were given.
    recorder = m.workload(container={"command": ["httpd", "-fvv", "-p", "8080"]})
    kube.apply(
        recorder,
        m.service(),
        m.core("ServiceAccount", "setup"),
        m.core("ConfigMap", "files", data={"word": "hello"}),
    )
    before = kube.snapshot()
    token = "/var/run/secrets/kubernetes.io/serviceaccount/token"
    account = f"$(cut -d. -f2 {token} | base64 -d 2>&1 | grep -c ':setup')"
    told = f"$0/$MODE/$NAME/$TRIAL/$SIZE/$(cat /files/word)/$EXTRA/{account}/$FAILURE_REASON"
    request = f'wget -qO- "http://web.$NAMESPACE/{told}" 2>&1'
    script = f"for i in 1 2 3; do {request} | grep -q 404 && break; sleep 1; done"
    task = {
        "name": "seed",
        "image": m.BUSYBOX,
        "command": ["sh", "-c", script],
        "env": [{"name": "EXTRA", "value": "x"}],
        "volumeMounts": [{"name": "files", "mountPath": "/files"}],
    }
    skipped = {
        "name": "never",
        "image": m.BUSYBOX,
        "command": ["false"],
        "skipCreate": True,
        "skipDelete": True,
    }
    trial = {
        "jobTemplate": m.job("exit 1"),
        "setupServiceAccountName": "setup",
        "setupVolumes": [{"name": "files", "configMap": {"name": "files"}}],
    }

    with_tasks(kube, (5,), task, skipped, trial=trial).go()

    assert [
        line.partition("url:")[2]
        for line in kube("logs", "deployment/web").splitlines()
        if "url:" in line
    ] == [
        "/create/create/seed/tune-001/5/hello/x/1/",
        "/delete/delete/seed/tune-001/5/hello/x/1/JobFailed",
    ]
    assert kube.snapshot() == before


def test_a_failing_setup_job_fails_the_trial(kube):
    task = {
        "name": "seed",
        "image": m.BUSYBOX,
        "command": ["sh", "-c", "echo no data; false"],
        "skipDelete": True,
    }

    (trial,) = with_tasks(kube, (1,), task).go().trials

    assert (trial.reason, trial.logs) == ("SetupJobFailed", "no data")
    assert kube.list("jobs,pods") == []


def test_mounted_manifests_are_created_with_their_patches(kube):
    sized = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}
    sized["spec"] = {
        "template": {
            "spec": {"containers": [{"name": "web", "env": [{"name": "SIZE", "value": "9"}]}]}
        }
    }
    files = {
        "web.yaml": f"{json.dumps(m.workload())}\n---\n{json.dumps(m.service())}",
        "size_patch.yaml": json.dumps(sized),
    }
    kube.apply(m.core("ConfigMap", "app", data=files))
    before = kube.snapshot()
    task = {
        "name": "app",
        "volumeMounts": [{"name": "app", "mountPath": "/workspace/base/resources"}],
    }

    runner = with_tasks(
        kube, (1,), task, trial={"setupVolumes": [{"name": "app", "configMap": {"name": "app"}}]}
    ).go()

    assert runner.trials[0].measured == {"served": 9}
    assert kube.snapshot() == before


def test_cluster_wide_roles_need_the_flag_and_existing_documents_are_left_alone(kube):
    kube.apply(m.core("ConfigMap", "theirs", data={"a": "1"}))
    role = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": kube.namespace},
    }
    documents = (role, m.core("ConfigMap", "theirs", data={"a": "2"}))
    source = m.experiment(
        kube.namespace, (1,), *documents, patches=[], trial={"jobTemplate": m.job("echo size=1")}
    )
    with pytest.raises(InputError, match="--allow-cluster-roles"):
        run(source)
    runner, seen = Runner(source, allow_cluster_roles=True), []
    runner.hooks["run"] = lambda _: seen.append(kube.get(f"clusterrole/{kube.namespace}")["kind"])

    runner.go()

    assert seen == ["ClusterRole"]
    assert kube.get(f"clusterrole/{kube.namespace}") is None
    assert kube.get("configmap/theirs")["data"] == {"a": "1"}
