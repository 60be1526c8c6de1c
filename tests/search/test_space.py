import itertools
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.errors import InputError
from kubetrial.search import Optimizer, SearchExhausted
from tests.search.experiments import experiment, floats, order, total

NAMES = "abc"
weights = st.dictionaries(st.sampled_from(NAMES), st.sampled_from([-2, -1, 0.1, 1, 3]), min_size=1)
sums = st.builds(lambda b, up, w: total(b, up, **w), st.integers(-6, 12), st.booleans(), weights)
orders = st.permutations(NAMES).map(lambda names: order(*names[:2]))
ranges = st.tuples(st.integers(-2, 3), st.integers(0, 2), st.integers(1, 3))


def ask(count, parameters, algorithm="random", seed=0, **spec):
    optimizer = Optimizer(experiment(parameters, algorithm=algorithm, **spec), seed)
    return [tuple(optimizer.ask().values()) for _ in range(count)]


def drain(optimizer):
    found = []
    try:
        while True:
            found.append(tuple(optimizer.ask().values()))
    except SearchExhausted:
        return found


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.tuples(ranges, ranges, ranges), st.lists(sums | orders, max_size=3))
def test_suggests_exactly_the_points_that_satisfy_the_constraints(shapes, constraints):
    parameters = [
        {"name": name, "min": low, "max": low + steps * step, "step": step}
        for name, (low, steps, step) in zip(NAMES, shapes, strict=True)
    ]
    subject = experiment(parameters, algorithm="random", constraints=constraints)
    grid = itertools.product(*(range(p["min"], p["max"] + 1, p["step"]) for p in parameters))
    allowed = [
        point
        for point in grid
        if all(c.holds(dict(zip(NAMES, point, strict=True))) for c in subject.spec.constraints)
    ]

    if allowed:
        assert sorted(drain(Optimizer(subject))) == allowed
    else:
        with pytest.raises(InputError, match="No configuration satisfies"):
            Optimizer(subject)


def test_finds_the_only_points_of_a_vast_space():
    parameters = [{"name": name, "min": 0, "max": 100_000} for name in "ab"]
    exactly = [total(20_000_000, upper, a=3001, b=2999) for upper in (True, False)]
    expected = [(a, b) for a in range(6665) if (b := (20_000_000 - 3001 * a) / 2999) % 1 == 0]

    found = drain(Optimizer(experiment(parameters, algorithm="random", constraints=exactly)))

    assert sorted(found) == expected != []


def test_a_long_chain_of_orders_holds():
    names = "abcdefghijkl"
    chain = [order(*pair) for pair in itertools.pairwise(names)]

    assert all(list(point) == sorted(point) for point in ask(5, floats(*names), constraints=chain))


def test_fractions_can_be_made_to_sum_to_one():
    exactly = [total(1, upper, a=1, b=1, c=1) for upper in (True, False)]

    points = ask(10, floats(*"abc"), constraints=exactly)

    assert [sum(point) for point in points] == pytest.approx([1] * 10)


def test_fractional_steps_give_round_numbers():
    points = ask(4, [{"name": "a", "min": 0.1, "max": 0.45, "step": 0.1}])

    assert sorted(points) == [(0.1,), (0.2,), (0.3,), (0.4,)]


@pytest.mark.parametrize(("scale", "median"), [("auto", 1000), ("log", 1000), ("linear", 5000)])
def test_the_scale_sets_how_a_wide_range_is_spread(scale, median):
    points = ask(200, [{"name": "a", "min": 100, "max": 10_000, "scale": scale}])

    assert statistics.median(a for (a,) in points) == pytest.approx(median, rel=0.3)


@pytest.mark.parametrize("algorithm", ["auto", "random"])
def test_the_seed_decides_the_suggestions(algorithm):
    first, again, other = (ask(3, floats("a"), algorithm, seed) for seed in (1, 1, -1))

    assert first == again != other


def test_a_grid_fills_the_budget_evenly_and_then_refines():
    points = ask(25, floats("a", "b"), "grid", budget=9)

    assert set(points[:9]) == set(itertools.product([0, 0.5, 1], repeat=2))
    assert set(points) == set(itertools.product([0, 0.25, 0.5, 0.75, 1], repeat=2))
