"""`tune` on a real cluster: trials run on copies, and what serves users is left alone."""

import json
import subprocess
import threading

import pytest
import yaml

from kubetrial.experiments.tuning.steps import Tuning, TuningRequest
from tests.support import manifests as m
from tests.support import services
from tests.support.command import background, kubetrial, trials
from tests.support.kube import eventually
from tests.support.metrics_api import metrics_api
from tests.support.runs import Runner, run

BRIEFLY = ("--duration=2", "--env=WARM_UP_SECONDS=0", "--max-latency=20000")
SIZED = {"cpu": "100m", "memory": "64Mi"}
ON_A_COPY = {"runOn": "copy"}


def untouched(kube):
    """A snapshot that also shows any write to the workloads, and any new pod or restart."""
    written = [o["metadata"]["generation"] for o in kube.list("deploy,sts,ds")]
    pods = [
        (pod["metadata"]["uid"], [s["restartCount"] for s in pod["status"]["containerStatuses"]])
        for pod in kube.list("pods")
    ]
    return kube.snapshot(), kube.list("networkpolicies"), written, pods


def test_copies_run_side_by_side_and_the_services_name_leads_each_job_to_its_own(kube):
    reader = m.workload(container={"env": [], "envFrom": [{"configMapRef": {"name": "size"}}]})
    kube.apply(m.core("ConfigMap", "size", data={"SIZE": "0"}), reader, m.service())
    before, serving = untouched(kube), []
    patch = {
        "targetRef": {"kind": "ConfigMap", "name": "size"},
        "patch": "data: {SIZE: '{{ values.size }}'}",
    }
    runner = Runner(m.experiment(kube.namespace, trial=ON_A_COPY, patches=[patch], replicas=2))
    slices = ("endpointslices", "-l", "kubernetes.io/service-name=web")
    both_ready = threading.Barrier(2, timeout=120)

    def look_at_the_original(_):
        both_ready.wait()
        serving.extend(kube.list(*slices)[0]["endpoints"])

    runner.hooks["run"] = look_at_the_original

    first, second = runner.go().trials

    assert [trial.measured["served"] for trial in (first, second)] == [1, 2]
    assert second.started_at < first.finished_at
    assert {endpoint["targetRef"]["uid"] for endpoint in serving} == {uid for uid, _ in before[-1]}
    assert [usage.workload for usage in first.usage] == ["web"]
    assert untouched(kube) == before


def test_a_stateful_sets_copy_answers_to_its_pods_names_and_leaves_its_volume_alone(kube, tmp_path):
    obj = m.workload("StatefulSet", serviceName="web")
    pod = obj["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "data", "hostPath": {"path": f"/tmp/{kube.namespace}"}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/tmp/www"}]
    headless = m.service()
    headless["spec"]["clusterIP"] = "None"
    kube.apply(obj, headless)
    trial = ON_A_COPY | {"jobTemplate": m.job(m.FETCH.replace("//web/", "//web-0.web:8080/"))}

    (only,) = run(
        m.experiment(kube.namespace, [7], trial=trial, patches=[m.container_patch("StatefulSet")])
    ).trials

    assert only.measured["served"] == 7
    assert kube("exec", "web-0", "--", "cat", "/tmp/www/index.html").startswith("size=0")


def guarded(kube):
    """The application in a namespace with every kind of rule, and a user with only our roles."""
    kube("label", "namespace", kube.namespace, "pod-security.kubernetes.io/enforce=restricted")
    limits = {
        "type": "Container",
        "min": {"cpu": "20m"},
        "max": {"cpu": "500m"},
        "maxLimitRequestRatio": {"cpu": "4"},
    }
    hard = {"requests.cpu": "1", "limits.cpu": "2", "limits.memory": "2Gi"}
    deny = m.core(
        "NetworkPolicy", "deny", spec={"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
    )
    harmless = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    obj = m.workload(container={"resources": {"limits": SIZED}, "securityContext": harmless})
    obj["spec"]["template"]["spec"]["securityContext"] = {
        "runAsNonRoot": True,
        "runAsUser": 1000,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    kube.apply(
        m.core("LimitRange", "cpu", spec={"limits": [limits]}),
        m.core("ResourceQuota", "team", spec={"hard": hard}),
        deny | {"apiVersion": "networking.k8s.io/v1"},
        m.core("ServiceAccount", "tuner"),
    )
    eventually(lambda: kube.get("quota/team").get("status"))
    kube.apply(obj, m.service())


@pytest.mark.usefixtures("prefect")
def test_tune_works_with_only_its_roles_in_a_guarded_namespace_and_asks_first(kube, tmp_path):
    guarded(kube)
    target = ("deploy/web", "-n", kube.namespace, "--path=/", *BRIEFLY, "--lower-limits")
    drafted = kubetrial("init", *target, "--copy").stdout
    roles = kubetrial("rbac", "-", "--service-account=tuner", stdin=drafted).stdout
    kube("apply", "-f", "-", stdin=roles)
    config = json.loads(kube("config", "view", "--raw", "--flatten", "-o", "json"))
    config["users"][0]["user"] = {"token": kube("create", "token", "tuner").strip()}
    (tmp_path / "config").write_text(json.dumps(config))
    before, as_tuner = untouched(kube), {"KUBECONFIG": str(tmp_path / "config")}
    tune = ("tune", *target, "--budget=2", "--confirm=0", "--json")

    declined = kubetrial(*tune, stdin="n\n", code=1, **as_tuner)
    done = kubetrial(*tune, stdin="y\n", **as_tuner)

    assert "removes the sandboxes if the run dies" in declined.stderr
    assert "objects: for the sandboxes, until the run ends" in declined.stderr
    assert json.loads(done.stdout)["recommendation"]
    baseline, *_, tried = trials("web")
    assert baseline["values"]["errors_percent"] == 0
    assert 20 <= tried["assignments"]["cpu"] <= 100
    assert tried["reason"] != "PodRejected"
    assert untouched(kube) == before
    can_patch = ["kubectl", "auth", "can-i", "patch", "deploy/web", "-n", kube.namespace]
    assert subprocess.run([*can_patch, "--kubeconfig", tmp_path / "config"]).returncode == 1


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_killed_tune_has_touched_nothing_and_its_copy_is_swept(kube):
    kube.apply(m.workload(container={"resources": {"limits": SIZED}}), m.service())
    before = untouched(kube)

    with background("tune", "deploy/web", "-n", kube.namespace, "--path=/", "--yes") as running:
        eventually(lambda: kube.list("jobs", "-l", "kubetrial.dev/trial"), 200)
        running.kill()
    swept = kubetrial("sweep", "-n", kube.namespace, "--json")

    assert "Deployment" in str(json.loads(swept.stdout))
    assert untouched(kube) == before


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_live_trials_patch_the_workload_itself_and_put_it_back(kube):
    kube.apply(m.workload(container={"resources": {"limits": SIZED}}), m.service())
    before, generation = kube.snapshot(), kube.get("deploy/web")["metadata"]["generation"]
    briefly = ("--path=/", *BRIEFLY, "--budget=2", "--confirm=0", "--lower-limits")

    done = kubetrial("tune", "deploy/web", "-n", kube.namespace, "--live", "-y", *briefly)

    assert "a copy for each trial" not in done.stderr
    assert trials("web")[0]["values"]["errors_percent"] == 0
    assert kube.get("deploy/web")["metadata"]["generation"] > generation
    assert kube.snapshot() == before


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_baseline_that_mostly_errors_stops_the_run_with_a_sample(kube):
    kube.apply(m.workload(container={"resources": {"limits": SIZED}}), m.service())

    failed = kubetrial(
        "tune", "deploy/web", "-n", kube.namespace, "--path=/absent", "-y", *BRIEFLY, code=1
    )

    assert "404 Not Found" in failed.stderr
    assert {trial["role"] for trial in trials("web")} == {"baseline"}


@pytest.mark.long
def test_a_daemon_set_a_cron_job_and_a_pods_own_resources_are_tuned(kube):
    daemon = m.workload("DaemonSet", container={"resources": {}})
    daemon["spec"]["template"]["spec"]["resources"] = {"requests": SIZED, "limits": SIZED}
    job = m.job("sleep 1")
    job["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    job["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": SIZED}
    cron = m.core("CronJob", "nightly", spec={"schedule": "@yearly", "jobTemplate": job})
    kube.apply(daemon, m.service(), cron | {"apiVersion": "batch/v1"})
    before, init = untouched(kube), ("init", "-n", kube.namespace, "--copy", "--lower-limits")
    smaller = {"assignments": [{"cpu": 50, "memory": 32}]}

    (pods,) = run(kubetrial(*init, "ds/web", "--path=/", *BRIEFLY).stdout, **smaller).trials
    (jobs,) = run(kubetrial(*init, "cronjob/nightly").stdout, **smaller).trials

    assert pods.measured["cost"] == pytest.approx(17 * 0.05 + 3 / 32)
    assert jobs.measured["run_seconds"] >= 1
    assert untouched(kube) == before


@pytest.mark.long
def test_the_real_hpa_scales_a_copy_under_locust_and_cost_follows_its_pods(kube):
    services.load_images(kube, "locust")
    locustfile = services.SERVICES / "gunicorn/locustfile.py"
    starved = {"cpu": 10, "proxy_cpu": 10, "workers": 2, "memory": 128}
    # On a fast CPU, the load leaves even the smallest pods below the example's target of 60%.
    target = "/spec/metrics/0/resource/target/averageUtilization"
    lower_target = json.dumps([{"op": "replace", "path": target, "value": 25}])

    with metrics_api(kube.kubeconfig):
        services.deploy(kube, "gunicorn")
        kube("patch", "hpa/invoices", "--type=json", "-p", lower_target)
        kube("wait", "hpa/invoices", "--for=condition=ScalingActive", "--timeout=180s")
        load = ("--locust", locustfile, "--duration=75", "--max-latency=20000", "--lower-limits")
        done = kubetrial("init", "deploy/invoices", "-n", kube.namespace, "--copy", *load)
        experiment, *others = yaml.safe_load_all(done.stdout)
        for parameter in experiment["spec"]["parameters"]:
            if parameter["name"] in starved:  # its range begins at what the live pods just used
                parameter["min"] = min(parameter["min"], starved[parameter["name"]])
        drafted = yaml.safe_dump_all([experiment, *others])
        baseline = Runner(drafted).plan.experiment.baseline
        (trial,) = run(drafted, assignments=[baseline | starved]).trials

    (counts,) = trial.pod_counts
    assert counts.min == 2 < counts.max
    millicores = starved["cpu"] + starved["proxy_cpu"]
    one_pod = 17 * millicores / 1000 + 3 * (128 + 64) / 1024
    utilization = 100 * sum(container.cpu_millicores for container in trial.usage) / millicores
    called_for = counts.mean * utilization / baseline["target_utilization"]
    assert trial.measured["cost"] == pytest.approx(max(counts.mean, called_for) * one_pod)
    assert trial.measured["errors_percent"] < 5


def test_the_live_process_and_a_config_maps_other_readers_are_discovered(kube):
    reads = {"envFrom": [{"configMapRef": {"name": "common"}}]}
    web = m.workload(container={"envFrom": [*reads["envFrom"], {"secretRef": {"name": "hidden"}}]})
    hidden = {"NODE_OPTIONS": "-r a.js", "PASSWORD": "hush"}
    kube.apply(m.core("Secret", "hidden", stringData=hidden))
    (container,) = web["spec"]["template"]["spec"]["containers"]
    container["args"] = container.pop("command")
    spec = {"containers": [container | {"command": ["sleep"], "args": ["60"]}]}
    neighbour = m.core("Pod", "billing", spec=spec | {"schedulingGates": [{"name": "never"}]})
    kube.apply(m.core("ConfigMap", "common", data={"A": "1"}), web, neighbour)
    kube("rollout", "status", "deploy/web")

    found = Tuning(TuningRequest(workload="deploy/web", namespace=kube.namespace)).workload

    assert found.shared_config_maps == {"common": "billing"}
    assert "httpd" in " ".join(found.processes["web"].command_line)
    assert found.processes["web"].given.keys() == {"HOSTNAME", "NODE_OPTIONS"}
