"""`scan` on a real cluster, with a real Prometheus."""

import json

import pytest

from kubetrial.kube.client.api import connected
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.spec.objects import Ref
from kubetrial.workloads.scan.history import read_history
from kubetrial.workloads.scan.model import ListedWorkload
from kubetrial.workloads.scan.options import HistoryOptions, ScanOptions
from kubetrial.workloads.scan.run import scan_cluster
from tests.support import manifests as m
from tests.support.browser import page_at
from tests.support.command import kubetrial
from tests.support.history import Container, prometheus_with
from tests.support.kube import eventually
from tests.support.metrics_api import metrics_api
from tests.support.proxy import write_kubeconfig

ROOMY = {"resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}
MODEST = {"resources": {"requests": {"cpu": "50m", "memory": "128Mi"}}}


def create_unscheduled(kube, *objects):
    for obj in objects:
        spec = obj.get("spec", {})
        if template := spec.get("jobTemplate", obj).get("spec", {}).get("template"):
            template["spec"]["schedulingGates"] = [{"name": "example.com/never"}]
    kube("create", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def with_load(workload):
    workload["metadata"]["annotations"] = {"kubetrial.dev/load": "{path: /index.html}"}
    return workload


def cron_job(name):
    template = m.job("true")
    template["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": template}
    return m.core("CronJob", name, spec=spec) | {"apiVersion": "batch/v1"}


def history_of(api, ref, options):
    return read_history(api, [ListedWorkload(ref, {}, 0)], options).workloads.get(ref)


def scanned(*arguments, **environment):
    done = kubetrial("scan", "--json", *arguments, **environment)
    return {row["name"]: row for row in json.loads(done.stdout)}, done.stderr


def test_history_ranks_workloads_and_flags_risks(kube, tmp_path):
    ns = kube.namespace
    create_unscheduled(
        kube,
        with_load(m.workload(container=ROOMY, replicas=2)),
        m.workload(name="web-api", container=ROOMY),
        m.workload("StatefulSet", "db", container=ROOMY),
        m.workload(name="bare", container={"resources": {}}, replicas=0),
        cron_job("report"),
        m.service(),
        m.service("db"),
    )
    history = [
        # A pod that has gone had two busy hours, and a spike too short to count.
        Container(
            ns, "web-5d4f7c8b9d-x2x7k", lambda h: 0.4 if h > 22 else 0.1, 300, "web", (24, 9)
        ),
        Container(ns, "web-7c8b9d5d4f-qq2bz", lambda h: 0.9 if 3 < h < 3.2 else 0.1, 100),
        Container(ns, "web-7c8b9d5d4f-qq2bz", 5, 5000, name=""),  # the pod's own cgroup
        Container(ns, "web-7c8b9d5d4f-zzzzz", 5, 5000, cluster="elsewhere"),
        Container(ns, "web-api-7c8b9d5d4f-qq2bz", 0.5, 500, throttled=0.5),
        Container(ns, "db-0", 0.1, 100, oom_killed=True),
        Container(ns, "report-29000000-qq2bz", 0.8, 50, "load", (5.04, 5)),
    ]
    with prometheus_with(history) as url:
        options = ["-n", ns, "--prometheus", url, "--prometheus-label", "cluster=here"]
        rows, said = scanned(*options, "-o", tmp_path / "scan.html")
        with connected(Kubeconfig.load()) as api:
            source = HistoryOptions(prometheus=url, prometheus_label=("cluster=here",), days=2)
            web = history_of(api, Ref("apps/v1", "Deployment", ns, "web"), source)
            report = history_of(api, Ref("batch/v1", "CronJob", ns, "report"), source)
            assert history_of(api, Ref("apps/v1", "Deployment", ns, "we"), source) is None
        wrong = kubetrial("scan", "-n", ns, "--prometheus", f"{url}/graphs", code=2)
    assert "give --prometheus the address" in wrong.stderr

    used = web.containers["web"]
    assert (used.cpu_millicores, used.peak_memory_mib) == pytest.approx((400, 300), 0.02)
    assert web.hours == pytest.approx(24, 0.02)
    assert report.containers["load"].cpu_millicores == pytest.approx(800)
    assert list(rows)[:3] == ["web", "db", "web-api"]
    assert rows["web"] == {
        "namespace": ns,
        "kind": "Deployment",
        "name": "web",
        "monthlyCost": 40,
        "estimatedSaving": pytest.approx(2 * (0.54 * 17 + (1024 - 345) / 1024 * 3), abs=0.1),
        "risks": [],
        "tunable": True,
        "reason": None,
        "command": f"kubetrial tune deployment/web -n {ns}",
        "usageSource": "prometheus",
    }
    assert [rows[name]["risks"] for name in ("db", "web-api", "bare")] == [
        ["oom-killed"],
        ["throttled"],
        ["no-requests"],
    ]
    assert not rows["web-api"]["tunable"]
    assert rows["web-api"]["command"] is None
    assert "--replay" in rows["web-api"]["reason"]
    assert "no pods" in rows["bare"]["reason"]
    assert rows["report"]["tunable"]
    assert "from Prometheus's history" in said
    assert "estimates" in said

    with page_at("file://") as page:
        page.goto((tmp_path / "scan.html").as_uri())
        names = page.locator("tbody td:nth-child(2)")
        assert names.first.inner_text() == "deployment/web"
        page.get_by_role("button", name="workload").click()
        assert names.first.inner_text() == "cronjob/report"


def test_a_short_job_is_seen_wherever_it_falls_between_the_querys_steps(kube):
    ns, starts = kube.namespace, range(30, 38)  # two minutes apart, over one step of 15
    history = [
        Container(ns, f"job{n}-29000000-qq2bz", 0.8, 50, "load", ((n + 1) / 30, n / 30))
        for n in starts
    ]
    with prometheus_with(history) as url, connected(Kubeconfig.load()) as api:
        jobs = [Ref("batch/v1", "CronJob", ns, f"job{n}") for n in starts]
        found = [history_of(api, job, HistoryOptions(prometheus=url)) for job in jobs]

    used = [each and each.containers["load"].cpu_millicores for each in found]
    assert used == pytest.approx([800] * len(starts))


def test_with_no_monitoring_it_samples_and_changes_nothing(kube, tmp_path):
    bare = m.core("Pod", "bare", spec=m.workload()["spec"]["template"]["spec"])
    bare["spec"]["containers"][0]["env"][0]["value"] = str(m.OOM)
    kube.apply(with_load(m.workload(container=MODEST)), m.service(), bare)
    eventually(lambda: "OOMKilled" in json.dumps(kube.get("pod/bare")["status"]))
    before = kube.snapshot(), kube.list("pods", "-l", "app=web")
    done = kubetrial("scan", "-n", kube.namespace, cwd=tmp_path)
    assert (kube.snapshot(), kube.list("pods", "-l", "app=web")) == before
    _, web, pod = (line.split() for line in done.stdout.splitlines())
    assert web[1:3] == ["deployment/web", "1.23"]
    assert 0.3 < float(web[3]) < 1.23
    assert " ".join(web[-5:]) == f"kubetrial tune deployment/web -n {kube.namespace}"
    assert pod[1] == "pod/bare"
    assert "oom-killed" in pod[4]
    assert "deployment/web" in (tmp_path / "kubetrial-scan.html").read_text()

    assert list(scanned("-n", kube.namespace, "-l", "app in (bare)")[0]) == ["bare"]
    assert "not a label selector" in kubetrial("scan", "-n", kube.namespace, "-l=(", code=2).stderr


@pytest.mark.long
def test_metrics_server_comes_before_a_sample(kube):
    kube.apply(m.workload(container=MODEST))
    with metrics_api(kube.kubeconfig):
        path = f"/apis/metrics.k8s.io/v1beta1/namespaces/{kube.namespace}/pods"
        eventually(lambda: json.loads(kube("get", "--raw", path))["items"], every=2)
        rows, said = scanned("-n", kube.namespace)
    assert rows["web"]["usageSource"] == "metrics-server"
    assert 0.3 < rows["web"]["estimatedSaving"] < 1.23
    assert "metrics-server" in said


def test_it_scans_the_namespaces_that_it_may_read(kube, tmp_path):
    other = kube.sibling("other")
    viewer = m.core("ServiceAccount", "viewer")
    create_unscheduled(kube, with_load(m.workload()), m.service(), viewer)
    create_unscheduled(other, m.workload(name="hidden"))
    cluster = json.loads(kube("config", "view", "--raw", "--minify", "-ojson"))["clusters"][0]
    token = kube("create", "token", "viewer")
    config = write_kubeconfig(tmp_path / "config", token=token, **cluster["cluster"])
    assert "name your namespaces" in kubetrial("scan", "-A", code=2, KUBECONFIG=config).stderr

    account = f"--serviceaccount={kube.namespace}:viewer"
    kube("create", "rolebinding", "viewer", "--clusterrole=view", account)
    rows, said = scanned("-n", kube.namespace, "-n", other.namespace, KUBECONFIG=config)
    assert list(rows) == ["web"]
    assert f"in {other.namespace}, so they are left out" in said

    for command in (
        ["clusterrole", kube.namespace, "--verb=list", "--resource=namespaces"],
        ["clusterrolebinding", kube.namespace, f"--clusterrole={kube.namespace}", account],
    ):
        kube.apply_cluster_wide(json.loads(kube("create", *command, "--dry-run=client", "-ojson")))
    rows, _ = scanned("-A", KUBECONFIG=config)
    assert list(rows) == ["web"]
    assert rows["web"]["tunable"]


def test_more_workloads_take_no_more_requests(kube, caplog):
    def requests(count):
        create_unscheduled(kube, *(m.workload(name=f"w{count}-{n}") for n in range(count)))
        caplog.clear()
        with caplog.at_level("DEBUG", "kubetrial"), connected(Kubeconfig.load()) as api:
            found = scan_cluster(api, ScanOptions(namespaces=(kube.namespace,)))
        return len(found.rows), sum(message.startswith("GET") for message in caplog.messages)

    (few, first), (many, second) = requests(1), requests(12)
    assert (few, many) == (1, 13)
    assert 0 < first == second
