"""Simulating a week, and choosing an HPA for it."""

import random

import pytest

from kubetrial.search.capacity import simulation
from kubetrial.search.capacity.planning import headroom, planned
from kubetrial.search.capacity.pod_model import PodRun, fit_cpu
from kubetrial.search.capacity.simulation import pods_wanted, simulate
from tests.support.weeks import days, week_of

TODAY = {"cpu": 1000, "peak_pods": 4}


def random_week(seed):
    chance = random.Random(seed)
    traffic = days(1, high=chance.uniform(200, 3000), noise=chance.uniform(0, 0.15), seed=seed)
    for _ in range(chance.randrange(3)):
        traffic[chance.randrange(len(traffic))] *= 3
    slow = {"policies": [{"type": "Pods", "value": 1, "periodSeconds": 120}]}
    behaviors = [None, {}, {"scaleUp": slow}, {"scaleDown": slow | {"tolerance": 0.3}}]
    behaviors.append({"scaleUp": {"stabilizationWindowSeconds": 120}})
    return week_of(
        traffic,
        pod={"idleMillicores": chance.choice([0, 10, 150]), "secondsToHelp": chance.randrange(300)},
        autoscaler={"behavior": behaviors[seed % 5], "metricsSeconds": chance.choice([15, 60])},
    )


def test_a_step_in_the_load_is_borne_by_the_old_pods_until_new_ones_have_started():
    week = week_of([120] * 4 + [270] * 10, pod={"idleMillicores": 0}, stepSeconds=15)
    result = simulate(week, week.autoscaler, 100)
    # It takes 15 s to measure the step, 15 s until the figure is read, and 30 s to start.
    assert result.pods == [3] * 6 + [6] * 8
    assert result.serving == [3] * 8 + [6] * 6
    assert max(result.loads_per_pod()) == 90
    assert max(result.loads_per_pod(pods_lost=1)) == 135


@pytest.mark.parametrize("seed", range(10))
def test_passing_over_quiet_minutes_changes_nothing(seed, monkeypatch):
    week = random_week(seed)
    quick = simulate(week, week.autoscaler, 400)
    monkeypatch.setattr(simulation._Workload, "_calls_for_no_change", lambda *_: False)
    assert simulate(week, week.autoscaler, 400) == quick


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_no_plan_gives_a_pod_more_than_its_trial_did_or_lowers_the_peak_capacity(seed):
    week = planned(random_week(seed), (1, 2, 3, 6, 8), 4, 1000)
    for plan in week.plans:
        borne = week.borne_by_one_of(plan.peak_pods)
        request = round(week.pod.millicores(borne) * random.Random(seed).uniform(1, 2))
        autoscaler = week.autoscaler_for({"cpu": request, "peak_pods": plan.peak_pods}, TODAY)
        result = simulate(week, autoscaler, request)

        assert max(result.loads_per_pod()) <= borne
        assert result.mean_pods == pytest.approx(plan.mean_pods, rel=0.08)
        assert autoscaler.min_replicas >= 2
        assert autoscaler.max_replicas * request >= 10 * 1000
        assert autoscaler.max_replicas * borne >= 10 * week.borne_by_one_of(4) * 0.999999


def test_smooth_traffic_is_followed_and_a_sudden_peak_is_provided_for():
    smooth = days()
    sudden = [*smooth[:100], max(smooth), *smooth[101:]]
    following, providing = (planned(week_of(t), (8,), 4, 1000).plans[-1] for t in (smooth, sudden))
    assert following.min_replicas == 2
    assert following.mean_pods < 5
    assert providing.min_replicas == 8


def test_where_the_fewest_pods_bear_the_whole_week_the_hpa_adds_none_for_its_peak():
    waves = ([40] * 3 + [600] * 3) * 240
    plan = planned(week_of(waves), (8,), 4, 1000).plans[-1]

    assert plan.min_replicas == 8
    assert plan.mean_pods == pytest.approx(8, rel=0.01)


@pytest.mark.parametrize("cpu", range(300, 1000, 65))
def test_a_target_in_whole_percent_runs_no_more_pods_than_its_plan_costs(cpu):
    week = planned(week_of(([40] * 3 + [600] * 3) * 240), (8,), 4, 1000)
    settings = {"cpu": cpu, "peak_pods": 8}

    result = simulate(week, week.autoscaler_for(settings, TODAY), cpu)

    assert result.mean_pods <= week.derived_values(settings, TODAY)["mean_pods"] + 0.01


@pytest.mark.slow
def test_pods_that_start_slowly_need_a_lower_target():
    def target(seconds):
        week = week_of(days(), pod={"secondsToHelp": seconds})
        return planned(week, (8,), 4, 1000).plans[-1].target_millicores

    assert target(3000) < target(15)


def test_todays_settings_keep_todays_hpa():
    week = planned(week_of(days()), (4,), 4, 1000)
    assert week.autoscaler_for(TODAY, TODAY) == week.autoscaler
    assert week.derived_values(TODAY, TODAY)["mean_pods"] == week.mean_pods_today
    assert week.autoscaler_for(TODAY | {"cpu": 500}, TODAY).max_replicas == 20


@pytest.mark.parametrize("change", [{"memory": 128}, {"workers": 2}])
@pytest.mark.parametrize("traffic", [days(1), [100] * 60 + [1900] * 5], ids=["ramp", "spike"])
def test_a_change_that_leaves_the_cpu_alone_gets_no_more_load_than_in_its_trials(change, traffic):
    today = TODAY | {"memory": 256, "workers": 4}
    week = planned(week_of(traffic, autoscaler={"minReplicas": 2}), (4,), 4, 1000)

    def worst_load(settings):
        return max(simulate(week, week.autoscaler_for(settings, today), 1000).loads_per_pod())

    assert worst_load(today | change) <= week.borne_by_one_of(4) < worst_load(today)


def test_the_pods_at_the_peak_are_those_that_the_hpa_aims_at():
    week = week_of(days())
    wanted = [pods_wanted(week.autoscaler, 1000, week.pod, load) for load in (1, 1960, 1961, 1e6)]
    assert wanted == [3, 4, 5, 10]


def test_headroom_ends_where_the_most_pods_are_full():
    week = week_of([300] * 60)
    whole, one_lost = (headroom(week, week.autoscaler, 200, 200, lost) for lost in (0, 1))
    assert (whole.ceiling, one_lost.ceiling) == (2000, 1800)
    assert whole.growth == pytest.approx(2000 / 300, rel=0.03)
    assert one_lost.growth == pytest.approx(1800 / 300, rel=0.03)


def test_headroom_ends_sooner_where_the_hpa_is_late():
    week = week_of([10] * 30 + [300] * 30)
    whole, one_lost = (headroom(week, week.autoscaler, 1000, 120, lost) for lost in (0, 1))
    assert (whole.growth, whole.steps_over) == (pytest.approx(1.2, abs=0.03), 0)
    assert (one_lost.growth, one_lost.steps_over) == (pytest.approx(0.8, abs=0.03), 30)


def test_idle_cpu_is_told_from_work_only_by_runs_at_different_loads():
    assert fit_cpu([PodRun(100, 60), PodRun(25, 30)]) == pytest.approx((20, 0.4))
    assert fit_cpu([PodRun(100, 60), PodRun(100, 40)]) == pytest.approx((0, 0.5))


def test_cpu_that_the_load_hardly_moves_has_no_model():
    assert fit_cpu([PodRun(100, 52), PodRun(25, 50)]) is None
    assert fit_cpu([PodRun(100, 0)]) is None
