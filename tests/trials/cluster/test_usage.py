"""Measuring real containers."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubetrial.kube.client.api import Api
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.usage import counters
from kubetrial.report import as_json
from tests.support import manifests as m
from tests.support.command import kubetrial
from tests.support.kube import eventually
from tests.support.metrics_api import metrics_api
from tests.support.proxy import write_kubeconfig
from tests.support.runs import run

HOLD_16_MIB = "dd if=/dev/zero bs=16M count=1 | sleep 1000"
SPIN = "while :; do :; done"
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1234,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def container(name, script, cpu="50m", **fields):
    resources = {
        "requests": {"cpu": "5m", "memory": "8Mi"},
        "limits": {"cpu": cpu, "memory": "96Mi"},
    }
    command = ["sh", "-c", f"trap exit TERM; {{ {script}; }} & wait"]
    return {"name": name, "image": m.BUSYBOX, "command": command, "resources": resources} | fields


def deployment(*containers, **pod):
    workload = m.workload(replicas=1)
    workload["spec"]["template"]["spec"] |= {"containers": list(containers), **pod}
    return workload


def experiment(kube, seconds, query="1", **trial):
    return m.experiment(
        kube.namespace,
        (1,),
        trial={"approximateRuntime": seconds, "jobTemplate": {}} | trial,
        metrics=[{"name": "value", "query": query}],
    )


def test_cpu_memory_throttling_and_start_up_are_measured_with_nothing_installed(kube):
    cache = "dd if=/dev/zero of=/tmp/f bs=1M count=48; cat /tmp/f /tmp/f >/dev/null"
    probe = {"exec": {"command": ["true"]}, "initialDelaySeconds": 2, "periodSeconds": 1}
    leak = "i=0; while sleep 0.5; do dd if=/dev/zero of=/dev/shm/$((i+=1)) bs=1M count=1; done"
    kube.apply(
        deployment(
            container("web", SPIN, "100m"),
            container("cached", f"{cache}; {HOLD_16_MIB}", "1", readinessProbe=probe),
            initContainers=[container("leaky", leak, "1", restartPolicy="Always")],
        )
    )
    query = "{{ usage('web').pod_seconds + 1000 * startup_seconds }}"

    (trial,) = run(experiment(kube, 8, query)).trials

    shown = as_json(trial)
    web, cached, leaky = shown["usage"]
    assert (web["workload"], web["container"], web["source"]) == ("web", "web", "exec")
    assert (web["cpuRequestMillicores"], web["memoryRequestMiB"]) == (5, 8)
    assert 0 < web["cpuMillicores"] < 120
    assert web["peakMemoryMiB"] < 8
    assert web["throttledShare"] > cached["throttledShare"]
    assert 16 < cached["peakMemoryMiB"] < 32, "48 MiB of page cache is not need"
    assert cached["memoryGrowthMiBPerMinute"] == 0 < leaky["memoryGrowthMiBPerMinute"]
    assert shown["startupSeconds"] >= 2
    assert trial.measured["value"] == 8 + 1000 * shown["startupSeconds"]


def without_shell(name, *wrapper, **fields):
    """Its /bin is hidden, and it runs busybox's web server from a volume."""
    mounts = [{"name": "empty", "mountPath": "/bin"}, {"name": "app", "mountPath": "/app"}]
    command = [*wrapper, "-f", "-p", str(8000 + len(name))]
    return container(name, "", "200m", command=command, volumeMounts=mounts, **fields)


@pytest.mark.long
def test_an_image_with_no_shell_is_measured_from_beside_it_whoever_it_runs_as(kube):
    copy = "cp /bin/busybox /app/httpd; ln -s httpd /app/start-stop-daemon"
    mounts = [{"name": "app", "mountPath": "/app"}]
    as_nobody = [
        "/app/start-stop-daemon",
        "-Sp",
        "/none",
        "-c",
        "65534:65534",
        "-x",
        "/app/httpd",
        "--",
    ]
    kube.apply(
        deployment(
            without_shell("web", "/app/httpd", securityContext=RESTRICTED),
            without_shell("undeclared", *as_nobody, image="localhost/busybox:1"),
            initContainers=[container("copy", copy, "1", volumeMounts=mounts)],
            volumes=[{"name": name, "emptyDir": {}} for name in ("empty", "app")],
            terminationGracePeriodSeconds=1,
        )
    )

    (trial,) = run(experiment(kube, 4)).trials

    assert [used.source for used in trial.usage] == ["ephemeral", "ephemeral"]
    assert all(0 < used.peak_memory_mib < 8 for used in trial.usage)
    assert "ephemeralContainers" not in json.dumps(
        kube.list("pods", "--field-selector=status.phase=Running")[-1]["spec"]
    )


def test_a_sample_of_running_pods_needs_no_trial(kube):
    tiny = container("tiny", "sleep 1000", resources={"limits": {"memory": "12Mi"}})
    kube.apply(deployment(container("web", "sleep 1000", "1"), tiny))

    found = counters.sample(Api.connect(Kubeconfig.load()), kube.list("pods"), 1)

    assert [key.container for key in found] == ["web"], "entering `tiny` might kill it"
    assert all(reading.cpu_millicores < 20 for reading in found.values())


def without_exec(kube, tmp_path, monkeypatch, source):
    """From here on, run with the roles that `rbac` prints, less the right to enter pods."""
    kube.apply(m.core("ServiceAccount", "kubetrial"))
    roles = kubetrial("rbac", "-", stdin=source).stdout
    assert "pods/exec" in roles
    assert "nodes/proxy" not in roles
    roles = roles.replace("pods/exec", "pods/none").replace("kubetrial-tune", kube.namespace)
    kube("create", "-f", "-", stdin=roles)
    kube("delete", "clusterrole,clusterrolebinding", kube.namespace)
    config = json.loads(kube("config", "view", "--raw", "--minify", "-o", "json"))
    token, cluster = kube("create", "token", "kubetrial"), config["clusters"][0]["cluster"]
    monkeypatch.setenv("KUBECONFIG", write_kubeconfig(tmp_path / "config", token=token, **cluster))


def test_without_the_rights_usage_is_unknown_and_the_trial_stands(kube, tmp_path, monkeypatch):
    kube.apply(m.workload())
    source = experiment(kube, 1, usage={"sources": ["exec", "ephemeral"]})
    without_exec(kube, tmp_path, monkeypatch, source)

    runner = run(source)

    (trial,) = runner.trials
    (used,) = trial.usage
    assert "pods/exec" in runner.warnings
    assert (trial.phase, trial.pod_counts[0].mean) == ("Completed", 1)
    assert (used.cpu_millicores, used.peak_memory_mib, used.source) == (None, None, None)


@pytest.mark.long
def test_the_metrics_api_serves_where_pods_cannot_be_entered(kube, cluster, tmp_path, monkeypatch):
    kube.apply(deployment(container("web", f"{HOLD_16_MIB} & {SPIN}")))
    source = experiment(kube, 45)
    with metrics_api(cluster):
        without_exec(kube, tmp_path, monkeypatch, source)
        (used,) = run(source).trials[0].usage

    assert (used.source, used.throttled_share) == ("metrics-server", None)
    assert 10 < used.cpu_millicores < 70
    assert 16 < used.peak_memory_mib < 24


@pytest.mark.long
def test_prometheus_serves_where_pods_are_not_to_be_entered(kube):
    kube.apply(deployment(container("web", f"{HOLD_16_MIB} & {SPIN}")))
    source = m.experiment(
        kube.namespace,
        (1,),
        trial={
            "approximateRuntime": 45,
            "jobTemplate": {},
            "usage": {"sources": ["prometheus"]},
            "setupTasks": [{"name": "monitoring", "args": ["prometheus", "$(MODE)"]}],
        },
        metrics=[
            {"name": "cpu", "type": "prometheus", "query": "{{ cpu_utilization('app=web') }}"}
        ],
    )

    (used,) = run(source, allow_cluster_roles=True).trials[0].usage

    assert used.source == "prometheus"
    assert 10 < used.cpu_millicores < 70
    assert 16 < used.peak_memory_mib < 24
    assert used.throttled_share > 0.2


def test_the_start_up_of_a_pod_that_is_added_under_load_is_no_use_under_load(kube):
    start_up = f"timeout 6 sh -c '{SPIN}'; nc -ll -p 8080 -e true"
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    kube.apply(deployment(container("web", start_up, "300m", readinessProbe=probe)))

    def add_a_pod():
        eventually(lambda: kube.list("pods", "-l", "job-name"), 120, every=0.5)
        kube("scale", "deployment/web", "--replicas=2")

    with ThreadPoolExecutor() as pool:
        adding = pool.submit(add_a_pod)
        (trial,) = run(experiment(kube, 20, jobTemplate=m.job("sleep 20"))).trials
        adding.result()

    (used,) = trial.usage
    assert trial.pod_counts[0].max == 2
    assert used.cpu_millicores < 15


def test_a_job_whose_resources_are_tuned_is_measured_itself(kube):
    job = m.job(f"{HOLD_16_MIB} & sleep 6")
    pod = {"containers": [{"name": "load", "resources": {"limits": {"memory": "64Mi"}}}]}
    patch = {
        "targetRef": {"apiVersion": "batch/v1", "kind": "Job"},
        "patch": json.dumps({"spec": {"template": {"spec": pod}}}, indent=1),
    }
    metrics = [{"name": "peak", "query": "{{ usage('job').peak_memory_mib }}"}]
    trial = {"jobTemplate": job}

    (only,) = run(
        m.experiment(kube.namespace, (1,), trial=trial, patches=[patch], metrics=metrics)
    ).trials

    assert 16 < only.measured["peak"] < 32
    assert (only.usage[0].memory_growth_mib_per_minute, only.startup_seconds) == (None, None)
