"""The promises that hold whichever algorithm is chosen."""

import json

import pytest

from kubetrial.search import Optimizer, SearchExhausted
from tests.search.experiments import COST, LATENCY, experiment, order, run, total

pytestmark = pytest.mark.filterwarnings("error")

MIXED = [
    {"name": "cpu", "min": 100, "max": 4000, "step": 50, "baseline": 1025},
    {"name": "heap", "min": 100, "max": 4000, "baseline": 500},
    {"name": "share", "min": -0.5, "max": 0.5, "baseline": 0.0},
    {"name": "gc", "values": ["serial", "g1", "z"], "baseline": "g1"},
    {"name": "port", "min": 80, "max": 80},
]
BASELINE = {"cpu": 1025, "heap": 500, "share": 0.0, "gc": "g1", "port": 80}


@pytest.fixture(params=["auto", "gp", "forest", "random", "grid"])
def algorithm(request):
    return request.param


@pytest.fixture
def mixed(algorithm):
    metrics = [COST, LATENCY | {"max": 3}]
    return experiment(MIXED, metrics, algorithm, burnIn=4, constraints=[order("heap", "cpu")])


def measure(settings):
    values = {"cost": settings["cpu"] / 100, "latency": 2000 / settings["cpu"] + settings["share"]}
    return None if settings["gc"] == "z" else values


@pytest.mark.slow
def test_starts_with_the_baseline_then_suggests_new_plain_valid_values(mixed):
    first, *rest = [trial.assignments for trial in run(Optimizer(mixed), measure, 6)]

    assert first == BASELINE
    assert len({json.dumps(each) for each in [first, *rest]}) == 6
    for each in rest:
        assert [type(value) for value in each.values()] == [int, int, float, str, int]
        assert all(p.admits(each[p.name]) for p in mixed.spec.parameters)
        assert each["cpu"] % 50 == 0
        assert each["heap"] <= each["cpu"]


@pytest.mark.slow
def test_an_optimiser_rebuilt_from_its_trials_carries_on_the_same(mixed):
    original, rebuilt = Optimizer(mixed, seed=3), Optimizer(mixed, seed=3)
    for trial in run(original, measure, 3):
        rebuilt.tell(trial.assignments, trial.values)
    rebuilt.running(original.ask())

    assert rebuilt.ask() == original.ask()


@pytest.mark.parametrize("report", ["running", "forget"])
def test_a_baseline_that_has_started_is_not_suggested(mixed, report):
    optimizer = Optimizer(mixed)
    getattr(optimizer, report)(BASELINE)

    assert optimizer.ask() != BASELINE


def test_carries_on_while_every_trial_fails(mixed):
    trials = run(Optimizer(mixed), lambda settings: None, 8)

    assert len({json.dumps(trial.assignments) for trial in trials}) == 8


def test_uses_up_a_small_space_without_repeats_and_then_says_so(algorithm):
    parameters = [{"name": name, "min": 0, "max": 2} for name in "ab"]
    optimizer = Optimizer(
        experiment(parameters, algorithm=algorithm, constraints=[order("a", "b")])
    )

    tried = [each.assignments for each in run(optimizer, lambda s: {"loss": s["a"]}, 4)]
    tried += [optimizer.ask(), optimizer.ask()]
    optimizer.forget(tried[-1])

    assert sorted((s["a"], s["b"]) for s in tried) == [
        (a, b) for a in range(3) for b in range(a, 3)
    ]
    with pytest.raises(SearchExhausted):
        optimizer.ask()


def test_a_space_of_constants_has_one_trial(algorithm):
    optimizer = Optimizer(experiment([{"name": "a", "min": 3, "max": 3}], algorithm=algorithm))

    assert run(optimizer, lambda settings: {"loss": 1}, 1)[0].assignments == {"a": 3}
    with pytest.raises(SearchExhausted):
        optimizer.ask()


def test_keeps_to_a_total_that_hardly_any_random_point_has(algorithm):
    parameters = [{"name": name, "min": 1, "max": 5000} for name in "abc"]
    exactly = [total(6000, upper, a=1, b=1, c=1) for upper in (True, False)]
    pinned = experiment(parameters, algorithm=algorithm, constraints=exactly, burnIn=3, budget=8)

    trials = run(Optimizer(pinned), lambda settings: {"loss": settings["a"]}, 4)

    assert [sum(trial.assignments.values()) for trial in trials] == [6000] * 4
