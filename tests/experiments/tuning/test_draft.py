"""The experiments that `tune` and `init` write, judged by what their trials would do."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.errors import InputError
from kubetrial.experiments.tuning.draft import compose
from kubetrial.spec.objects import parse_quantity
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.reservation import reserved
from kubetrial.workloads.runtimes import Process
from tests.support import manifests as m
from tests.workloads.support import SIZED, Drafted, live, service, workload

ACTIVE = {"conditions": [{"type": "ScalingActive", "status": "True"}]}
CPU_TARGET = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 60}}


def hpa(*metrics, status=ACTIVE):
    spec = {"minReplicas": 3, "maxReplicas": 10, "metrics": list(metrics)}
    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    return head | {"metadata": {"name": "scaler"}, "spec": spec, "status": status}


def sized(name, cpu, memory, **fields):
    amounts = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
    return {
        "name": name,
        "image": "a",
        "resources": {"requests": amounts, "limits": amounts},
        **fields,
    }


def lowering(*arguments, options=None, **more):
    """As drafted with --lower-limits."""
    return Drafted(*arguments, options={"lower_limits": True} | (options or {}), **more)


def with_pod(obj, **fields):
    obj["spec"]["template"]["spec"] |= fields
    return obj


def test_the_baseline_is_today_and_sidecars_are_tuned_too():
    proxy = {"name": "envoy", "image": "envoy", "resources": {"requests": {"cpu": "100m"}}}
    obj = workload(proxy, name="on", resources={"requests": {"cpu": "500m", "memory": "1024Mi"}})

    drafted = Drafted(obj, options={"cpu_price": 20, "memory_price": 2.5})
    only_one = Drafted(obj, options={"container": "on"})

    baseline = {"cpu": 500, "envoy_cpu": 100, "memory": 1024, "replicas": 4}
    assert drafted.experiment.baseline == baseline
    assert all(p.min < p.baseline < p.max for p in drafted.parameters.values())
    assert drafted.patched(in_trial=True) == obj
    assert drafted.cost() == 4 * 14.5
    assert only_one.pod(cpu=100)["containers"][0] == proxy


@pytest.mark.parametrize(
    ("today", "limits"),
    [
        ({"limits": SIZED}, {"cpu": "100m", "memory": "1024Mi"}),
        ({"requests": SIZED, "limits": {"cpu": 2}}, {"cpu": "400m"}),
        ({"requests": SIZED}, None),
    ],
)
def test_limits_keep_their_ratio_when_lowered_and_no_trial_gets_a_new_one(today, limits):
    drafted = lowering(workload(resources=today))

    assert drafted.resources(cpu=100)["requests"] == {"cpu": "100m", "memory": "1024Mi"}
    assert drafted.resources(cpu=100).get("limits") == limits
    assert drafted.resources(cpu=100, in_trial=True) == drafted.resources(cpu=100)


def test_with_no_requests_the_baseline_is_a_limit_ranges_or_an_admitted_guess():
    bare = workload(resources={})
    pod = workload(resources={"requests": {"cpu": "5m", "memory": "10M"}})["spec"]["template"]

    guessed, defaulted = Drafted(bare), Drafted(bare, pod=pod)

    assert "requests no cpu" in guessed.warnings
    assert "limits" not in guessed.resources()
    assert defaulted.experiment.baseline == {"cpu": 5, "memory": 10, "replicas": 4}
    assert not defaulted.warnings


amounts = st.tuples(st.integers(10, 900), st.integers(16, 900))


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(amounts, st.booleans()), max_size=3), amounts, st.randoms(), st.booleans()
)
def test_cost_is_what_the_scheduler_would_reserve(inits, own, random, lower_limits):
    containers = [
        sized(f"init{index}", *each, **{"restartPolicy": "Always"} if sidecar else {})
        for index, (each, sidecar) in enumerate(inits)
    ]
    obj = with_pod(workload(resources=sized("web", *own)["resources"]), initContainers=containers)
    options = {"cpu_price": 1000, "memory_price": 1024, "lower_limits": lower_limits}
    drafted = Drafted(obj, options=options, production=live(hours=200, source="prometheus"))
    chosen = {
        p.name: random.choice([p.min, p.baseline, p.max]) for p in drafted.parameters.values()
    }

    pod = drafted.pod(**chosen)

    assert drafted.pod() == obj["spec"]["template"]["spec"]
    assert drafted.cost(**chosen) == pytest.approx(chosen["replicas"] * sum(reserved(pod)))
    for container in (*pod["containers"], *pod["initContainers"]):  # it is still Guaranteed
        assert container["resources"]["requests"] == container["resources"]["limits"]


def test_an_init_container_falls_with_the_application_unless_it_is_the_larger():
    same = lowering(with_pod(workload(), initContainers=[sized("migrate", 500, 1024)]))
    larger = lowering(with_pod(workload(), initContainers=[sized("migrate", 600, 2048)]))

    assert reserved(same.pod(cpu=100, memory=64)) == (100, 64)
    assert larger.cost(cpu=100, memory=64) == larger.cost()
    assert "init container migrate requests more cpu" in larger.warnings


def test_a_pods_own_resources_are_tuned_in_place_of_its_containers():
    obj = workload(resources={"requests": {"memory": "40Mi"}})
    drafted = lowering(with_pod(obj, resources=sized("", 100, 128)["resources"]))

    assert drafted.experiment.baseline == {"cpu": 100, "memory": 128, "replicas": 4}
    assert drafted.pod(cpu=50, memory=64)["resources"] == sized("", 50, 64)["resources"]
    assert drafted.resources(memory=64) == {"requests": {"memory": "40Mi"}}
    assert drafted.parameters["memory"].min == 40


def test_ranges_and_the_load_keep_to_a_limit_range():
    rule = {"min": {"cpu": "120m"}, "max": {"cpu": "600m"}, "maxLimitRequestRatio": {"cpu": "4"}}
    limit_range = {"spec": {"limits": [rule | {"type": "Container"}]}}

    drafted = lowering(limit_ranges=[limit_range])

    assert (drafted.parameters["cpu"].min, drafted.parameters["cpu"].max) == (120, 600)
    load = drafted.load["resources"]
    assert (load["requests"]["cpu"], load["limits"]["cpu"]) == ("150m", "600m")


def test_a_quota_caps_the_ranges_and_the_load():
    quota = {"hard": {"requests.cpu": "3", "limits.memory": "1Gi"}}
    status = {"used": {"requests.cpu": "2"}}

    drafted = Drafted(quotas=[{"metadata": {"name": "team"}, "spec": quota, "status": status}])

    assert drafted.parameters["cpu"].max == 500
    assert parse_quantity(drafted.load["resources"]["limits"]["memory"]) <= 2**28


@pytest.mark.parametrize(
    ("budget", "asked", "fewest"),
    [({}, None, 2), ({}, 1, 1), ({"minAvailable": 2}, 1, 3), ({"minAvailable": "75%"}, None, 4)],
)
def test_replicas_stay_where_a_node_can_be_drained(budget, asked, fewest):
    drafted = Drafted(options={"min_replicas": asked}, disruption_budgets=[{"spec": budget}])

    assert drafted.parameters["replicas"].min == fewest


def test_a_jvms_heap_shrinks_with_its_memory_in_the_config_map_that_sets_it():
    obj = workload(command=["java"], envFrom=[{"configMapRef": {"name": "jvm"}}])
    options = "JAVA_TOOL_OPTIONS"

    drafted = lowering(obj, config_maps={"jvm": {options: '-Da="{{\\" -Xmx768m'}})

    changed, _ = drafted.trial(memory=200, heap_percent=50).patches
    assert changed.data == {"data": {options: '-Da="{{\\" -Xmx100m'}}


def test_an_hpa_is_tuned_in_place_of_replicas_and_keeps_its_other_metrics():
    queue = {"metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "30"}}
    metrics = [{"type": "Pods", "pods": queue}, {"type": "Resource", "resource": CPU_TARGET}]

    drafted = Drafted(autoscaler=hpa(*metrics))
    by_queue = Drafted(autoscaler=hpa(metrics[0])).trial(target_percent=150)

    pods, scaler = drafted.trial().patches
    assert "replicas" not in pods.data["spec"]
    assert scaler.data["spec"] == {"minReplicas": 3, "maxReplicas": 10, "metrics": metrics}
    assert drafted.metrics["cost"].cost.pods[0].autoscaled == "web"
    assert drafted.load["env"]["SHAPE"] == "peak"
    assert "'averageValue': '45000m'" in str(by_queue.patches[1].data)


def test_an_inactive_hpa_is_named_and_left_out_and_keeps_its_capacity():
    drafted = Drafted(autoscaler=hpa({"type": "Resource", "resource": CPU_TARGET}, status={}))

    assert drafted.parameters.keys() == {"cpu", "memory"}
    assert drafted.parameters["cpu"].min == drafted.parameters["cpu"].baseline
    assert "HPA scaler is not active" in drafted.warnings


def test_a_stateful_set_with_volumes_keeps_its_replicas():
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}

    assert Drafted(workload(kind="StatefulSet", spec=claims)).parameters["replicas"].constant
    assert not Drafted(workload(kind="StatefulSet")).parameters["replicas"].constant


def test_a_daemon_set_costs_a_pod_on_every_node():
    obj = workload(kind="DaemonSet") | {"status": {"desiredNumberScheduled": 7}}

    assert Drafted(obj).cost() == 7 * 11.5


def test_a_cron_jobs_trials_run_its_job_and_promote_changes_the_cron_job():
    job = m.job("true")
    job["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": SIZED}
    metadata = {"name": "nightly", "namespace": "shop"}
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata}
    cron["spec"] = {"jobTemplate": job}

    drafted = lowering(cron, services=[])

    (ran,) = drafted.trial(cpu=100).job["spec"]["template"]["spec"]["containers"]
    promoted = drafted.patched(cpu=100)["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert ran["resources"] == promoted["containers"][0]["resources"]
    assert ran["resources"]["limits"]["cpu"] == "100m"
    assert drafted.metrics["run_seconds"].max_increase == 20
    assert drafted.metrics["run_seconds"].tolerance == 2, "each of two times is rounded down"
    with pytest.raises(InputError, match="drop --rate"):
        Drafted(cron, services=[], options={"rate": 5})


@pytest.mark.parametrize(
    ("options", "bounds"),
    [({}, (20, None)), ({"max_latency": 90}, (None, 90)), ({"max_slowdown": 0}, (0, None))],
)
def test_latency_is_bounded_against_today_unless_a_number_is_given(options, bounds):
    latency = Drafted(options=options).metrics["p95_ms"]

    assert (latency.max_increase, latency.max) == bounds


def test_headroom_raises_the_load_and_the_margin_over_peak_memory():
    drafted = Drafted(options={"headroom": 50})

    assert drafted.load["env"]["LOAD_PERCENT"] == "150"
    assert drafted.experiment.spec.search.memory_headroom == 50


def test_a_config_map_that_other_pods_read_is_left_alone():
    obj = workload(command=["java"], envFrom=[{"configMapRef": {"name": "jvm"}}])
    maps = {"jvm": {"JAVA_TOOL_OPTIONS": "-Xmx768m"}}

    drafted = lowering(obj, config_maps=maps, shared_config_maps={"jvm": "billing-1"})

    assert [patch.target.kind for patch in drafted.trial(memory=900).patches] == ["Deployment"]
    assert "heap_percent" not in drafted.parameters
    assert "pod billing-1 reads ConfigMap jvm too" in drafted.warnings


def test_a_runtime_that_only_the_live_process_shows_is_tuned():
    obj = workload(command=None)

    assert "heap_percent" not in lowering(obj).parameters
    assert "heap_percent" in lowering(obj, processes={"web": Process(["java", "App"])}).parameters


def test_memory_stays_under_the_target_of_an_hpa():
    memory = {"name": "memory", "target": {"type": "Utilization", "averageUtilization": 80}}
    metrics = [{"type": "Resource", "resource": each} for each in (CPU_TARGET, memory)]

    assert Drafted(autoscaler=hpa(*metrics)).experiment.spec.search.memory_headroom == 25
    assert Drafted(autoscaler=hpa(metrics[0])).experiment.spec.search.memory_headroom == 15


def test_a_slow_start_is_awaited_and_bounded_by_the_startup_probe():
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 10, "failureThreshold": 60}

    drafted = Drafted(workload(startupProbe=probe))

    assert drafted.experiment.trial.ready_timeout > 600
    assert 480 < drafted.metrics["startup_seconds"].max <= 490


def test_the_sandbox_is_written_to_the_file_as_the_options_have_it():
    options = WorkloadOptions(
        path="/", allow=("Mail.example.com:587",), stand_in=("db=10.0.0.7",), clone=("api.core",)
    )

    draft = compose(
        Workload(workload(), [service()]), options, copy=True, sandbox=options.sandbox()
    )

    assert draft.experiment().trial.sandbox.description() == [
        "Cloned for each trial: api.core.",
        "10.0.0.7 stands in for db.",
        "Reached for real: mail.example.com:587.",
        "Blocked: everything outside the sandbox.",
    ]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"allow": ("postgres://app:hunter2@db",)}, "--allow: this must be HOST or HOST:PORT"),
        ({"allow": ("db:70000",)}, "--allow: this must be"),
        ({"stand_in": ("db",)}, "--stand-in takes NAME=HOST"),
        ({"stand_in": ("db=restored:5433",)}, "with no ports"),
        ({"allow": ("all",), "clone": ("db",)}, "leaves nothing to clone"),
    ],
)
def test_a_bad_way_out_of_the_sandbox_is_refused_without_repeating_it(options, problem):
    with pytest.raises(InputError, match=problem) as refusal:
        WorkloadOptions(**options)

    assert "hunter2" not in str(refusal.value)
