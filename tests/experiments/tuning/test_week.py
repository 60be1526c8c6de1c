"""Sizing for the week, from the measuring runs to the report, with a pod that is a formula."""

from dataclasses import replace

import pytest

from kubetrial.experiments.tuning.calibration import MatchedLoad
from kubetrial.experiments.tuning.draft import compose
from kubetrial.experiments.tuning.evidence import Evidence
from kubetrial.experiments.tuning.week import WeekSizing
from kubetrial.files.templates import exact_value, render_trial
from kubetrial.report.week import autoscaler_rows, simulated
from kubetrial.report.week_charts import week_charts
from kubetrial.search import Observation, Optimizer, ResourceUsage
from kubetrial.search.candidates import CandidateChooser
from kubetrial.search.capacity.doubts import hpa_is_late
from kubetrial.spec.usage import ContainerUsage
from kubetrial.store import TrialRecord
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.scaling import simulable_autoscaler
from kubetrial.workloads.traffic import CpuWeek, LoggedWeek
from tests.support.weeks import days
from tests.workloads.support import live, service, workload

IDLE, WORK = 10, 1400
"""The millicores of an idle pod, and those that the peak's requests take in all."""
OPTIONS = WorkloadOptions(path="/orders")
CPU = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}
MEMORY = {"name": "memory", "target": {"type": "Utilization", "averageUtilization": 80}}
REQUESTS = LoggedWeek(0, [6000 * share for share in days(1, low=50, high=1000, noise=0)], 6e6, 0)


def autoscaled(resources=(CPU,), active="True", **spec):
    metrics = [{"type": "Resource", "resource": resource} for resource in resources]
    hpa = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"minReplicas": 3, "maxReplicas": 10, "metrics": metrics} | spec,
        "status": {"conditions": [{"type": "ScalingActive", "status": active}]},
    }
    obj = workload(resources={"requests": {"cpu": "1", "memory": "256Mi"}})
    return Workload(obj, [service()], hpa)


def cpu_history(start=0):
    work = [WORK * load / 1000 for load in days(1, low=50, high=1000, noise=0)]
    return CpuWeek(start, [3 * IDLE + used for used in work], [3] * len(work), {"web": WORK + 30})


def used_by(pods, work=WORK):
    figures = {"cpu_millicores": IDLE + work / pods, "peak_memory_mib": 100}
    return (ContainerUsage(workload="web", kind="Deployment", container="web", **figures),)


class Runs:
    """Stands in for the calibration's runs on a cluster, and notes their numbers of pods."""

    def __init__(self, options, work):
        self.options, self.work, self.pods = options, work, []

    def __call__(self, scaling):
        self.pods.append(scaling.parameters[0].baseline)
        return self

    def matched(self, *_):
        usage = used_by(self.pods[-1], self.work)
        trial = TrialRecord(number=1, role="search", assignments={}, usage=usage, startup_seconds=8)
        return MatchedLoad(self.options, WORK, trial, replace(self.options, headroom=0), 100)

    measured = matched


def sized(traffic, options=OPTIONS, work=WORK, earlier=None, found=None):
    found, runs = found or autoscaled(), Runs(options, work)
    sizing = WeekSizing(found, options, simulable_autoscaler(found), traffic)
    return sizing.sized(runs, None, lambda line: None, earlier).scaling, runs.pods


@pytest.fixture(scope="module")
def experiment():
    found, (scaling, _) = autoscaled(), sized(cpu_history())
    evidence = replace(Evidence.of(live(cpu=480, pods=3), found, OPTIONS), load_cpu=WORK)
    return compose(found, OPTIONS, copy=True, evidence=evidence, scaling=scaling).experiment()


@pytest.mark.parametrize(
    "found",
    [
        autoscaled([CPU, MEMORY]),
        autoscaled([MEMORY]),
        autoscaled([{"name": "cpu", "target": {"type": "AverageValue", "averageValue": "1"}}]),
        autoscaled(active="False"),
        Workload(workload()),
    ],
)
def test_only_an_active_hpa_on_cpu_utilisation_alone_is_simulated(found):
    assert simulable_autoscaler(found) is None


def test_an_hpas_behavior_is_read_as_the_api_server_gives_it():
    policies = [{"type": "Percent", "value": 100, "periodSeconds": 15}]
    behavior = {"scaleDown": {"selectPolicy": "Max", "policies": policies, "tolerance": "50m"}}
    rules = simulable_autoscaler(autoscaled(behavior=behavior)).behavior.scale_down
    assert (rules.tolerance, rules.stabilization_window_seconds) == (0.05, None)


def test_two_runs_tell_a_pods_idle_cpu_from_the_traffics():
    scaling, pods = sized(cpu_history())
    week = scaling.week
    assert pods == [3, 6]
    assert (week.pod.idle_millicores, week.pod.millicores_per_unit) == (IDLE, 1)
    assert max(week.traffic) == week.trial_load == WORK
    assert week.pod.seconds_to_help == 10 + scaling.longest_start == 30
    assert scaling.parameters[0].baseline == 3


@pytest.mark.slow
def test_a_logs_peak_is_measured_again_if_the_pods_of_now_were_too_few_for_it():
    scaling, pods = sized(REQUESTS, work=4000)
    assert pods == [4, 9, 18]
    assert scaling.week.pod.millicores(6e6 / 9) == pytest.approx(IDLE + 4000 / 9, rel=0.001)


def test_headroom_and_a_replays_bursts_are_a_reserve_that_no_plan_spends():
    bursty = replace(REQUESTS, replayed=1.2 * 6e6)
    week = sized(bursty, replace(OPTIONS, headroom=50))[0].week
    assert week.trial_load == pytest.approx(1.8 * 6e6)
    assert week.borne_by_one_of(1) == pytest.approx(6e6)


def test_a_load_that_does_not_move_the_cpu_gives_no_week():
    assert sized(cpu_history(), work=1)[0] is None


def test_a_rerun_keeps_its_week_for_a_day():
    first = sized(cpu_history())[0].week
    assert sized(cpu_history(start=3600), earlier=first)[0].week == first
    assert sized(cpu_history(start=25 * 3600), earlier=first)[0].week != first
    changed = autoscaled(maxReplicas=12)
    assert sized(cpu_history(start=3600), earlier=first, found=changed)[0].week != first


def test_a_trial_holds_the_hpa_and_the_answer_sets_all_of_it(experiment):
    settings = experiment.baseline | {"cpu": 250, "peak_pods": 6}
    pods, answer, held = render_trial(experiment, settings, number=1, namespace="shop").patches
    assert "replicas" not in pods.data["spec"]
    assert (held.trial_only, held.data["spec"]) == (True, {"minReplicas": 6, "maxReplicas": 6})
    spec = answer.data["spec"]
    assert (answer.trial_only, spec["minReplicas"], spec["maxReplicas"]) == (False, 2, 40)
    assert 50 < spec["metrics"][0]["resource"]["target"]["averageUtilization"] < 80


def test_the_load_is_steady_and_a_slower_start_than_was_simulated_fails(experiment):
    assert "up to" not in experiment.trial.load.description
    assert next(m.max for m in experiment.spec.metrics if m.name == "startup_seconds") == 20


@pytest.mark.slow
def test_the_search_finds_smaller_pods_that_follow_the_traffic(experiment):
    """The trials report half of the pods' use, as a load that is slow to start makes them."""
    cost, *_, utilization = experiment.spec.metrics
    experiment = experiment.with_spec(metrics=(cost, utilization))
    optimizer, trials = Optimizer(experiment), []
    for _ in range(3):
        settings = optimizer.ask()
        cpu = IDLE + WORK / settings["peak_pods"]
        usage = {"cpu": ResourceUsage("cpu", cpu / 2), "memory": ResourceUsage("memory", 100)}
        values = {m.name: exact_value(experiment, m, settings) for m in (cost, utilization)}
        optimizer.tell(settings, values, usage=usage)
        trials.append(Observation(settings, values, usage=usage))

    answer = CandidateChooser(experiment, trials, seed=0).choose([], [], untried=True)

    assert answer["cpu"] >= IDLE + WORK / answer["peak_pods"]
    assert exact_value(experiment, cost, answer) < 0.4 * trials[0].values["cost"]


def test_an_answer_whose_pods_use_much_less_cpu_than_planned_is_in_doubt(experiment):
    settings = experiment.baseline | {"cpu": 250, "peak_pods": 6}

    def doubt(todays_work, own_work):
        today = Observation(experiment.baseline, {"cost": 1}, containers=used_by(3, todays_work))
        own = Observation(settings, {"cost": 1}, containers=used_by(6, own_work))
        return hpa_is_late(experiment, settings, [today, own])

    assert doubt(WORK, 0.95 * WORK) == ""
    assert doubt(WORK / 2, WORK / 2) == ""
    assert "used 52% of the CPU that was predicted" in doubt(WORK, WORK / 2)


def test_the_report_has_the_hpa_the_limits_and_the_week_before_and_after(experiment):
    settings = experiment.baseline | {"cpu": 250, "peak_pods": 6}
    assert autoscaler_rows(experiment, settings)[1] == ["max_replicas", "10 pods", "40 pods", ""]
    trials, whole, one_lost = simulated(experiment, settings).capacity()
    assert "each pod had 233 millicores of work" in trials
    assert whole.startswith("With every pod up, it holds up to")
    assert whole.endswith("the limit is 9,333 millicores of work.")
    assert one_lost.endswith("the limit is 9,100 millicores of work.")

    traffic, pods, cost, load = (chart["data"] for chart in week_charts(experiment, settings))
    assert (traffic[0]["x"][0], max(traffic[0]["y"])) == ("1970-01-01 00:00", WORK)
    assert [min(trace["y"]) for trace in pods] == [3, 2]
    assert [min(trace["y"]) for trace in cost] == [3 * 17.75, 2 * 5]
    assert max(load[1]["y"]) <= 100
