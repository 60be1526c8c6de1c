"""What production's evidence does to the experiments of `tune` and `check`, with no cluster."""

import math
from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.experiments.checking.change import ProposedChange, with_settings
from kubetrial.experiments.checking.experiment import PROPOSED, experiment_for
from kubetrial.experiments.rounds import is_same
from kubetrial.experiments.tuning.draft import compose
from kubetrial.experiments.tuning.evidence import Evidence
from kubetrial.files.templates import render_query, render_trial
from kubetrial.files.templates.model import QueryContext
from kubetrial.spec.usage import ContainerUsage, TrialUsage
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.production import UNOBSERVED
from kubetrial.workloads.runtimes import Process
from tests.experiments.tuning.test_draft import CPU_TARGET, hpa
from tests.metrics.support import WINDOW
from tests.workloads.support import SIZED, Drafted, live, service, workload

BURSTABLE = {"requests": SIZED, "limits": {"cpu": "2", "memory": "1Gi"}}
WEEK = {"hours": 168, "source": "prometheus"}
BY_CPU = {"type": "Resource", "resource": CPU_TARGET}
BY_MEMORY = {"type": "Resource", "resource": deepcopy(CPU_TARGET) | {"name": "memory"}}
JVM = {"command": ["java", "-Xmx768m", "Main"]}


def least(drafted):
    return {name: parameter.lowest for name, parameter in drafted.parameters.items()}


def test_by_default_requests_fall_to_what_the_live_pods_used_and_limits_stay():
    drafted = Drafted(workload(resources=BURSTABLE), production=live(100, 400), load_cpu=400)

    assert drafted.resources(**least(drafted)) == {
        "requests": {"cpu": "115m", "memory": "460Mi"},
        "limits": {"cpu": "2", "memory": "1024Mi"},
    }
    assert drafted.resources(**least(drafted), in_trial=True) == drafted.resources(**least(drafted))
    assert drafted.resources(memory=1200)["limits"]["memory"] == "1200Mi"
    assert "counters of 4 of 4 live pods, which cover 6 min" in drafted.scope.evidence[0]
    assert drafted.scope.doubts == drafted.scope.further == ()


@pytest.mark.parametrize(
    ("production", "options", "cpu", "memory"),
    [
        (UNOBSERVED, {}, 500, 1024),
        (live(), {}, 500, 1024),
        (live(hours=150, source="prometheus"), {}, 500, 1024),
        (live(40, **WEEK), {}, 95, 116),
        (live(40, **WEEK, throttled_share=0.5), {}, 500, 116),
        (live(hours=200), {}, 500, 140),
        (live(hours=200, peak_with_cache_mib=None, peak_is_sampled=True), {}, 500, 1024),
        (live(**WEEK, oom_killed=True), {}, 15, 1024),
        (live(40), {"lower_limits": True}, 50, 116),
        (live(oom_killed=True), {"lower_limits": True}, 10, 1024),
        (live(mib=990), {"lower_limits": True}, 10, 1024),
    ],
    ids=[
        "unread",
        "young",
        "six days",
        "a week",
        "throttled",
        "old counters",
        "no recorded peak",
        "killed",
        "on the user's word",
        "killed despite that word",
        "full despite that word",
    ],
)
def test_a_guaranteed_pod_falls_only_as_far_as_its_evidence(production, options, cpu, memory):
    drafted = Drafted(production=production, options=options)

    amounts = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
    assert drafted.resources(**least(drafted)) == {"requests": amounts, "limits": amounts}


def test_it_says_what_more_could_be_saved_and_how():
    (further,) = Drafted(production=live()).scope.further

    assert "Guaranteed" in further
    assert "up to 96% less" in further
    assert all(way in further for way in ("--prometheus", "canary", "--lower-limits"))


def test_a_passed_canary_supports_its_own_limits():
    found, options = Workload(workload(), [service()]), WorkloadOptions(path="/")
    passed = {"containers": [{"name": "web", "resources": {"limits": {"memory": "300Mi"}}}]}

    earlier = Drafted(production=live(hours=200, peak_with_cache_mib=600)).scope

    evidence = Evidence.of(
        live(hours=200, peak_with_cache_mib=600), found, options, earlier, [passed]
    )

    drafted = compose(found, options, copy=True, evidence=evidence).experiment()
    assert [parameter.min for parameter in drafted.spec.parameters[:2]] == [500, 300]


def test_a_full_heap_is_need_until_its_cap_may_fall():
    obj, production = workload(resources=BURSTABLE, **JVM), live(mib=860)

    kept = Drafted(obj, production=production)
    cut = Drafted(obj, production=production, options={"lower_limits": True})

    assert kept.parameters["memory"].min == 992
    assert kept.pod(**least(kept))["containers"][0]["command"] == JVM["command"]
    assert "--lower-limits" in kept.scope.further[0]
    assert cut.parameters["memory"].min == 108


def test_a_missing_request_is_guessed_above_what_the_live_pods_use():
    drafted = Drafted(workload(resources={}), production=live(mib=900))

    assert drafted.parameters["memory"].min == drafted.parameters["memory"].baseline == 1035


def test_a_limit_that_stays_keeps_the_request_within_a_limit_ranges_ratio():
    rule = {"type": "Container", "maxLimitRequestRatio": {"cpu": "10"}}

    drafted = Drafted(workload(resources=BURSTABLE), limit_ranges=[{"spec": {"limits": [rule]}}])

    assert drafted.parameters["cpu"].min == 200


sizes = st.integers(16, 3000)


@pytest.mark.slow
@settings(max_examples=40, deadline=None, derandomize=True)
@given(sizes, st.none() | st.integers(0, 900), sizes, st.integers(0, 3000), st.booleans())
def test_no_default_trial_lowers_a_limit_or_requests_more_than_it(memory, room, peak, cpu, high):
    limits = {} if room is None else {"memory": f"{memory + room}Mi"}
    resources = {"requests": {"cpu": "100m", "memory": f"{memory}Mi"}, "limits": limits}
    drafted = Drafted(workload(resources=resources), production=live(cpu, peak))
    chosen = {name: p.max if high else p.min for name, p in drafted.parameters.items()}

    after = drafted.resources(**chosen, in_trial=True)

    limit = int(after["limits"].get("memory", "0Mi")[:-2])
    assert after["limits"].keys() == limits.keys()
    assert room is None or limit >= max(memory + room, chosen["memory"])
    assert chosen["memory"] >= min(memory, peak * 1.15 - 0.01)


@pytest.mark.parametrize(
    ("later", "resumes"),
    [
        (live(110, 412), True),
        (live(2, 30), True),
        (UNOBSERVED, True),
        (live(100, 440), False),
        (live(200, 400), False),
        (live(100, 400, oom_killed=True), False),
        (live(100, 150, **WEEK), False),
    ],
    ids=[
        "a little more",
        "restarted",
        "unread",
        "more memory",
        "more CPU",
        "killed",
        "a week of less",
    ],
)
def test_a_rerun_resumes_while_the_earlier_floors_cover_production(later, resumes):
    obj = workload(resources=BURSTABLE)
    first = Drafted(obj, production=live(100, 400), load_cpu=400)

    again = Drafted(obj, production=later, earlier=first.scope, load_cpu=400)

    assert is_same(first.experiment, again.experiment) == resumes


def test_a_lighter_load_proves_nothing_and_the_ratio_is_given():
    lighter, equal = (Drafted(production=live(150), load_cpu=cpu).scope for cpu in (200, 560))

    assert "0.33 times the 600m" in lighter.doubts[0]
    assert "0.93 times the 600m" in equal.evidence[-1]
    assert not equal.doubts


def test_no_fewer_pods_are_tried_under_a_load_that_was_not_compared():
    assert Drafted(production=live(150)).parameters["replicas"].min == 4
    assert Drafted(production=live(2)).parameters["replicas"].min == 2


@pytest.mark.parametrize(
    ("metrics", "values", "most"),
    [
        ([BY_CPU], {"cpu": 150, "memory": 100}, 34),
        ([BY_CPU], {"cpu": 700}, 10),
        ([BY_CPU, BY_MEMORY], {"cpu": 250, "memory": 256}, 40),
    ],
)
def test_under_an_hpa_smaller_pods_get_as_many_more_at_a_peak(metrics, values, most):
    drafted = Drafted(workload(resources=BURSTABLE), autoscaler=hpa(*metrics))

    assert drafted.trial(**values).patches[1].data["spec"]["maxReplicas"] == most


def test_an_hpas_target_for_memory_is_never_the_one_tuned():
    scaler = Drafted(autoscaler=hpa(BY_MEMORY, BY_CPU)).trial(target_utilization=80).patches[1]

    targets = [metric["resource"]["target"] for metric in scaler.data["spec"]["metrics"]]
    assert [target["averageUtilization"] for target in targets] == [60, 80]
    assert "target_utilization" not in Drafted(autoscaler=hpa(BY_MEMORY)).parameters


def test_pods_that_keda_removes_are_no_saving():
    target = {"type": "AverageValue", "averageValue": "5"}
    queue = {"type": "External", "external": {"metric": {"name": "s0-queue"}, "target": target}}
    owned = hpa(BY_CPU)
    owned["metadata"]["ownerReferences"] = [{"kind": "ScaledObject", "name": "web"}]

    for autoscaler in (hpa(queue), owned):
        drafted = Drafted(workload(resources=BURSTABLE), autoscaler=autoscaler)

        assert least(drafted) == {"cpu": 500, "memory": 16}
        assert drafted.cost() == 4 * 11.5
        assert not drafted.scope.further
        assert [patch.target.kind for patch in drafted.trial().patches] == ["Deployment"]


def test_a_pod_with_a_claim_for_one_node_is_offered_no_second_replica():
    obj = workload(spec={"replicas": 1})

    assert Drafted(obj).parameters["replicas"].max == 2
    assert Drafted(obj, unshared_claims=["data"]).parameters["replicas"].constant


class Checked:
    """The experiment that checks these settings, or this other workload."""

    def __init__(self, *settings, obj=None, to=None, production=None, around=(), **options):
        found = Workload(obj or workload(resources=BURSTABLE), [service()], **dict(around))
        options = WorkloadOptions(path="/", **options)
        change = ProposedChange(found, to or found.workload)
        self.change = with_settings(change, settings, None, lower_limits=options.lower_limits)
        evidence = Evidence.of(production or live(), found, options)
        drafted = compose(found, options, copy=True, evidence=replace(evidence, load_cpu=math.inf))
        self.experiment = experiment_for(self.change, drafted, options)
        self.doubts = " ".join(self.experiment.spec.scope.doubts)
        self.resources = self.change.after.template["spec"]["containers"][0]["resources"]

    def broken(self, cpu=5, mib=50):
        """The bounds on usage that a run of the change breaks, if its copy uses this much."""
        used = ContainerUsage(
            workload="web",
            kind="Deployment",
            container="web",
            cpu_millicores=cpu,
            peak_memory_mib=mib,
        )
        trial = render_trial(self.experiment, PROPOSED, number=1, namespace="shop")
        context = QueryContext(trial, WINDOW, None, list, TrialUsage((used,)))
        return [
            metric.name
            for metric in self.experiment.spec.metrics
            if metric.name.endswith("_used_percent")
            if float(render_query(self.experiment, metric.query, context)) > metric.max
        ]


def test_check_lowers_a_request_alone_and_holds_it_to_what_the_copy_and_production_used():
    checked = Checked("cpu=100m", "memory=256Mi")

    assert checked.resources["limits"] == BURSTABLE["limits"]
    assert (checked.doubts, checked.broken()) == ("", [])
    assert checked.broken(cpu=300, mib=240) == ["memory_used_percent", "cpu_used_percent"]
    busy = Checked("cpu=100m", "memory=256Mi", production=live(300, 240))
    assert busy.broken() == ["memory_used_percent", "cpu_used_percent"]
    assert Checked("memory=900Mi", production=live(oom_killed=True)).broken()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "doubt"),
    [
        ({}, "lowers the memory limit of container web to 256Mi"),
        ({"lower_limits": True}, None),
        ({"production": live(mib=200, **WEEK)}, None),
        ({"production": live(mib=230, **WEEK)}, "evidence supports 265Mi"),
    ],
)
def test_check_doubts_a_lower_limit_without_evidence(arguments, doubt):
    explicit = Checked("memory=256Mi", "memory_limit=256Mi", **arguments)
    guaranteed = Checked("memory=256Mi", obj=workload(), **arguments)

    for checked in (explicit, guaranteed):
        assert checked.resources["limits"]["memory"] == "256Mi"
        assert doubt in checked.doubts if doubt else not checked.doubts
        assert checked.experiment.spec.scope.limit_doubts == checked.experiment.spec.scope.doubts


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (JVM, {"command": ["java", "-Xmx128m", "Main"]}),
        ({"command": ["node", "a.js"]}, {"command": ["node", "--max-old-space-size=128", "a.js"]}),
        ({"image": "golang"}, {"env": [{"name": "GOMEMLIMIT", "value": "128MiB"}]}),
    ],
)
def test_check_takes_a_smaller_heap_for_a_lower_limit(before, after):
    objects = {"obj": workload(**before), "to": workload(**after)}
    around = {"processes": {"web": Process()}}

    assert "heap of container web to 128Mi" in Checked(**objects, around=around).doubts
    assert not Checked(**objects, around=around, production=live(**WEEK)).doubts


def test_check_doubts_a_change_that_lowers_peak_capacity():
    scaled = {"autoscaler": hpa(BY_CPU)}

    assert "20% of today's capacity" in Checked("cpu=100m", around=scaled).doubts
    assert "--set max_replicas=50" in Checked("cpu=100m", "max_replicas=20", around=scaled).doubts
    assert not Checked("cpu=100m", "max_replicas=50", around=scaled).doubts
    assert "claim data" in Checked("replicas=5", around={"unshared_claims": ["data"]}).doubts
