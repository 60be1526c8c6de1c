import pytest

from kubetrial.search import Observation, best_observed, pareto_front, stop_reason
from tests.search.experiments import COST, LATENCY, experiment

X = [{"name": "x", "min": 0, "max": 100}]
FAILED = Observation({"x": 99}, None)


def trials(*pairs):
    return [Observation({"x": x}, {"cost": c, "latency": t}) for x, (c, t) in enumerate(pairs)]


def test_the_front_leaves_out_beaten_failed_and_out_of_bounds_trials():
    subject = experiment(X, [COST, LATENCY | {"max": 50}])
    results = [*trials((9, 1), (9, 2), (1, 51), (4, 50), (9, 1)), FAILED]

    assert pareto_front(subject, results) == [0, 3, 4]


def test_higher_is_better_unless_a_metric_is_minimised():
    subject = experiment(X, [{"name": "cost"}, LATENCY | {"optimize": False}])

    assert best_observed(subject, trials((1, 1), (3, 9), (2, 0))) == 1


def test_the_best_of_a_front_beats_the_baseline_or_else_is_the_knee():
    results = trials((2, 100), (1, 99), (4, 20), (20, 10))

    assert best_observed(experiment(X, [COST, LATENCY]), results) == 2
    assert best_observed(experiment([X[0] | {"baseline": 0}], [COST, LATENCY]), results) == 1


def test_nothing_is_best_without_a_trial_within_bounds():
    assert best_observed(experiment(X, [COST | {"max": 1}]), [FAILED, *trials((2, 2))]) is None


@pytest.mark.parametrize(
    ("results", "reached"),
    [([(5, 10)], True), ([(5, 11), (6, 10)], False), ([(1, 1)], False), ([], False)],
)
def test_goals_are_reached_by_one_trial_within_bounds(results, reached):
    subject = experiment(X, [COST | {"goal": 5, "min": 2}, LATENCY | {"goal": 10}])

    ending = stop_reason(subject, trials(*results))

    assert bool(ending) == reached
    assert not ending or (not ending.failed and "cost is 5, latency is 10" in ending.message)


def test_only_failures_in_a_row_end_the_search():
    subject = experiment(X, [COST | {"max": 1}], search={"maxConsecutiveFailures": 2})
    (over_bound,) = trials((5, 5))

    assert stop_reason(subject, [FAILED]) is None
    assert stop_reason(subject, [FAILED, FAILED, over_bound, FAILED]) is None
    assert stop_reason(subject, [over_bound, FAILED, FAILED]).failed
