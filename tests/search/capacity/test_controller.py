"""One HPA's decisions. Each pod requests 100m, so its millicores are its utilisation too."""

import pytest

from kubetrial.search.capacity.controller import Controller, PodCensus
from kubetrial.spec.week import Autoscaler


def controller(replicas, target=50, **fields):
    settings = {"maxReplicas": 1000, "targetUtilization": target} | fields
    return Controller(Autoscaler.model_validate(settings), 100, replicas)


def followed(hpa, recommendations):
    """The number of pods after each sync."""
    replicas = []
    for sync, recommended in enumerate(recommendations, 1):
        hpa.scale(15 * sync, recommended)
        replicas.append(hpa.replicas)
    return replicas


@pytest.mark.parametrize(
    ("used", "wanted"),
    [(100, 40), (25, 10), (55, 20), (56, 23), (45, 20), (44, 18), (0, 1), (9000, 1000)],
)
def test_pods_follow_the_ratio_to_the_target_unless_it_is_within_a_tenth(used, wanted):
    assert controller(20).recommend(used, PodCensus(20)) == wanted


def test_utilisation_is_cut_to_a_whole_percentage():
    hpa = Controller(Autoscaler(max_replicas=100, target_utilization=50), 1000, 20)
    assert hpa.recommend(559, PodCensus(20)) == 20


def test_each_direction_may_have_its_own_tolerance():
    hpa = controller(20, behavior={"scaleUp": {"tolerance": "10m"}})
    assert [hpa.recommend(used, PodCensus(20)) for used in (51, 46)] == [21, 20]


@pytest.mark.parametrize(
    ("used", "pods", "wanted"),
    [
        (100, PodCensus(2, unready=2), 4),  # those on their way will do
        (80, PodCensus(2, unready=4), 6),  # counted as idle, they would turn the direction
        (200, PodCensus(2, unready=2), 8),
        (200, PodCensus(2, missing=2), 8),
        (10, PodCensus(8, unready=2), 2),  # on the way down, unready pods are ignored
        (10, PodCensus(8, missing=2), 6),  # and unmeasured ones are taken to be busy
        (40, PodCensus(2, missing=2), 4),
        (500, PodCensus(0, unready=3), 3),
    ],
)
def test_what_is_unknown_of_a_pod_speaks_against_the_change(used, pods, wanted):
    assert controller(sum(pods)).recommend(used, pods) == wanted


def test_with_no_behavior_pods_double_or_go_to_four():
    assert followed(controller(1), [30] * 4) == [4, 8, 16, 30]


def test_with_no_behavior_one_high_recommendation_is_followed_to_the_end():
    assert followed(controller(1), [30, 1, 1, 1]) == [4, 8, 16, 30]


def test_an_empty_behavior_adds_four_or_doubles_and_only_while_that_is_recommended():
    assert followed(controller(1, behavior={}), [30, 30, 1, 1]) == [5, 10, 10, 10]


@pytest.mark.parametrize("behavior", [None, {}])
def test_pods_stay_for_five_minutes_after_they_were_last_called_for(behavior):
    replicas = followed(controller(8, behavior=behavior), [8, 5, *[2] * 21])
    assert replicas == [8] * 20 + [5, 2, 2]


def test_a_window_for_scaling_up_takes_the_lowest_recommendation_in_it():
    hpa = controller(2, behavior={"scaleUp": {"stabilizationWindowSeconds": 45}})
    assert followed(hpa, [2, 3, 6, 6, 6, 6]) == [2, 2, 2, 3, 6, 6]


@pytest.mark.parametrize(
    ("select", "each_minute"),
    [("Max", [72, 64, 57]), ("Min", [76, 72, 68]), ("Disabled", [80, 80, 80])],
)
def test_policies_limit_the_change_in_each_period(select, each_minute):
    policies = [
        {"type": "Pods", "value": 4, "periodSeconds": 60},
        {"type": "Percent", "value": 10, "periodSeconds": 60},
    ]
    rules = {"policies": policies, "selectPolicy": select, "stabilizationWindowSeconds": 0}
    replicas = followed(controller(80, behavior={"scaleDown": rules}), [10] * 12)
    assert replicas == [pods for pods in each_minute for _ in range(4)]


def test_pods_that_were_just_removed_may_come_back_on_top_of_a_policy():
    behavior = {
        "scaleUp": {"policies": [{"type": "Pods", "value": 1, "periodSeconds": 600}]},
        "scaleDown": {"stabilizationWindowSeconds": 0},
    }
    assert followed(controller(10, behavior=behavior), [4, 20, 20]) == [4, 11, 11]
