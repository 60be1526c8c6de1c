"""The default algorithm finds good settings in few trials. The benchmark says how few."""

import math
import statistics

import numpy as np
import pytest

from kubetrial.search import Confirmation, Observation, Optimizer, best_observed, pareto_front
from kubetrial.search.samplers.trust_region import TrustRegion
from kubetrial.search.space import SearchSpace
from tests.search.experiments import (
    BOUNDED_LATENCY,
    COST,
    LATENCY,
    LOSS,
    POD,
    PRICE,
    experiment,
    floats,
    run,
    service,
)

pytestmark = pytest.mark.filterwarnings("error")

OPTIMUM = 21.8
SIZING = experiment(POD, [COST, BOUNDED_LATENCY])


def best(subject, trials):
    return trials[best_observed(subject, trials)]


def search(subject, measure, trials):
    return best(subject, run(Optimizer(subject), measure, trials))


@pytest.mark.slow
@pytest.mark.parametrize(
    "cost",
    [
        pytest.param({"query": PRICE}, id="a formula"),
        pytest.param({"query": "0"}, id="a placeholder"),
        pytest.param({"query": "{{ 5000 - values.cpu }}"}, id="a formula that the trials belie"),
    ],
)
def test_sizes_a_service_whose_cost_is(cost):
    found = search(experiment(POD, [COST | cost, BOUNDED_LATENCY]), service, 16)

    assert found.values["cost"] < 1.2 * OPTIMUM


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, 100], ids=["no baseline", "a failing baseline"])
def test_sizes_a_service_from(memory):
    pod = [
        p | {"baseline": memory and (memory if p["name"] == "memory" else p["baseline"])}
        for p in POD
    ]

    assert (
        search(experiment(pod, [COST, BOUNDED_LATENCY]), service, 20).values["cost"] < 1.3 * OPTIMUM
    )


@pytest.mark.slow
def test_never_breaks_a_bound_that_it_can_compute():
    cost = COST | {"optimize": False, "max": 60, "query": "{{ (values.cpu / 10) ** 0.5 * 5 }}"}
    subject = experiment(POD, [cost, {"name": "throughput"}])

    def measure(s):
        return {"cost": (s["cpu"] / 10) ** 0.5 * 5, "throughput": s["cpu"] * s["replicas"]}

    trials = run(Optimizer(subject), measure, 6)[1:]

    assert all(trial.values["cost"] <= 60 for trial in trials)
    assert best(subject, trials).values["throughput"] > 0.8 * 1440 * 8


@pytest.mark.slow
def test_leaves_a_cheap_choice_that_truly_holds_despite_noise():
    rng = np.random.default_rng(0)

    def measure(settings):
        values = service(settings)
        return values and values | {"latency": values["latency"] * rng.lognormal(0, 0.05)}

    trials = run(Optimizer(SIZING), measure, 24)
    truth = service(Confirmation(SIZING, trials, repeats=0).recommendation([]).assignments)

    assert truth["latency"] <= 20
    assert truth["cost"] < 1.15 * OPTIMUM


@pytest.mark.parametrize(
    "cpu",
    [{"min": 100, "max": 4000}, {"values": ["250m", "500m", "1", "2", "4"]}],
    ids=["millicores", "quantities"],
)
def test_roaming_reaches_fewer_larger_pods_and_distant_settings(cpu):
    others = [{"name": "replicas", "min": 1, "max": 8}, {"name": "batch", "min": 0, "max": 100}]
    space = SearchSpace(experiment([{"name": "cpu"} | cpu, *others]))
    one, two = ("1", "2") if "values" in cpu else (1000, 2000)
    start = space.point({"cpu": one, "replicas": 2, "batch": 50})
    goal = space.point({"cpu": two, "replicas": 1, "batch": 80})

    def score(points):
        return -np.abs(space.to_unit(points) - space.to_unit(goal[None])).sum(axis=1)

    def distance(wide):
        region = TrustRegion(space, start[None], 0.09, wide=wide)
        return -score(region.best(score, 4, np.random.default_rng(0)))[0]

    assert distance(wide=True) < 0.03 < 0.2 < distance(wide=False)


def test_spreads_along_a_pareto_front():
    subject = experiment(POD, [COST, LATENCY])
    trials = run(Optimizer(subject), service, 20)

    costs = [trials[index].values["cost"] for index in pareto_front(subject, trials)]

    assert len(costs) >= 10
    assert max(costs) > 5 * min(costs)


def test_maximises_negative_values_of_mixed_parameters():
    sizes = {"name": "size", "values": ["64Mi", "256Mi", "1Gi", "4Gi"]}
    subject = experiment(
        [*floats("x"), {"name": "mode", "values": list("abc")}, sizes], [{"name": "y"}]
    )

    def measure(s):
        return {"y": -5 - 4 * (s["x"] - 0.7) ** 2 - (s["mode"] != "c") - (s["size"] != "1Gi") / 2}

    assert search(subject, measure, 24).values["y"] == pytest.approx(-5, abs=0.02)


def test_finds_the_edge_of_a_bound_of_zero():
    subject = experiment(floats("x"), [LOSS, {"name": "errors", "optimize": False, "max": 0}])

    found = search(subject, lambda s: {"loss": s["x"], "errors": max(0.4 - s["x"], 0)}, 14)

    assert found.values["loss"] < 0.43


@pytest.mark.slow
def test_leaves_a_local_optimum():
    subject = experiment([p | {"baseline": 0.15} for p in floats("x", "y")])

    def measure(s):
        near, far = (math.dist(s.values(), (centre, centre)) for centre in (0.15, 0.8))
        return {"loss": -math.exp(-((near / 0.25) ** 2)) - 2 * math.exp(-((far / 0.15) ** 2))}

    assert search(subject, measure, 32).values["loss"] < -1.5


def test_learns_where_trials_fail():
    def measure(s):
        return None if s["x"] + s["y"] < 0.6 else {"loss": s["x"] + 2 * s["y"]}

    subject = experiment(floats("x", "y"))
    trials = run(Optimizer(subject), measure, 24)

    assert sum(trial.values is None for trial in trials) <= 12
    assert best(subject, trials).values["loss"] < 0.75


def test_discounts_a_value_with_a_large_reported_error():
    def next_after(error):
        optimizer = Optimizer(experiment(floats("x"), burnIn=0))
        for x in np.linspace(0, 1, 9):
            optimizer.tell({"x": x}, {"loss": (x - 0.3) ** 2})
        optimizer.tell({"x": 0.8}, {"loss": -1}, {"loss": error})
        return optimizer.ask()["x"]

    assert next_after(error=10) == pytest.approx(0.3, abs=0.1)
    assert next_after(error=0) != pytest.approx(0.3, abs=0.05)


def test_running_trials_are_kept_apart():
    optimizer = Optimizer(SIZING)
    run(optimizer, service, 5)

    batch = np.log([list(optimizer.ask().values()) for _ in range(4)])

    assert min(math.dist(a, b) for i, a in enumerate(batch) for b in batch[:i]) > 0.1


def test_burn_in_ignores_results():
    def tried(sign):
        optimizer = Optimizer(experiment(floats("x"), burnIn=7))
        return [t.assignments for t in run(optimizer, lambda s: {"loss": sign * s["x"]}, 8)]

    down, up = tried(1), tried(-1)

    assert down[:7] == up[:7]
    assert down[7]["x"] < up[7]["x"]


def test_a_warm_start_saves_trials_although_values_have_drifted():
    earlier = [
        Observation(t.assignments, t.values and {k: 0.9 * v for k, v in t.values.items()})
        for t in run(Optimizer(SIZING, seed=1), service, 14)
    ]
    warm = Optimizer(SIZING)
    warm.warm_start(earlier)

    costs = [
        statistics.mean(t.values["cost"] for t in run(optimizer, service, 3)[1:] if t.values)
        for optimizer in (warm, Optimizer(SIZING))
    ]

    assert costs[0] < 1.5 * OPTIMUM < costs[1]


@pytest.mark.parametrize(
    "metrics",
    [
        pytest.param([{"name": name} for name in "abcde"], id="many objectives"),
        pytest.param([{"name": "a", "optimize": False, "min": -1, "max": 2}], id="no objective"),
    ],
)
@pytest.mark.parametrize("values", [[0], [5], [1e-200, 1e12, 3], [-1e9, 0, 1e-9]])
def test_carries_on_through_awkward_values(metrics, values):
    rng = np.random.default_rng(0)

    def measure(settings):
        return {metric["name"]: rng.choice(values) for metric in metrics}

    trials = run(Optimizer(experiment(POD, metrics)), measure, 4)

    assert len({tuple(trial.assignments.values()) for trial in trials}) == 4
