import itertools

import pytest

from kubetrial.errors import InputError
from kubetrial.search import Confirmation, Observation, Recommendation, best_observed
from tests.search.experiments import BOUNDED_LATENCY, COST, LATENCY, LOSS, experiment

pytestmark = pytest.mark.filterwarnings("error")

X = {"name": "x", "min": 1, "max": 100}
BOUNDED = experiment([X | {"baseline": 100}], [COST, BOUNDED_LATENCY])
SINGLE = experiment([X | {"baseline": 100}], [LOSS])


def truth(x):
    """The bound holds from 50 up."""
    return {"cost": x, "latency": 30 - x / 5}


def searched(xs, measure=truth):
    return [Observation({"x": x}, measure(x)) for x in xs]


def confirm(subject, trials, measure=truth, repeats=3):
    """The values of `x` that were run, and the conclusion."""
    confirmation, runs = Confirmation(subject, trials, repeats), []
    while assignments := confirmation.next(runs, []):
        runs.append(Observation(assignments, measure(assignments["x"])))
    return [run.assignments["x"] for run in runs], confirmation.recommendation(runs)


TRIALS = searched([100, 20, 40, 60, 70, 80, 90])


def test_interleaves_the_choice_with_the_baseline_and_proves_the_gain():
    order, advice = confirm(BOUNDED, TRIALS)

    assert order == [60, 100, 60, 100, 60]
    assert (advice.assignments, advice.confirmed, advice.verdict) == (
        {"x": 60},
        True,
        "proven gain",
    )
    assert advice.summary == (
        "Proven gain: against the baseline, cost is 40% lower. "
        "Every bound holds, with 95% confidence."
    )
    assert advice.confidence == 0.95
    assert Recommendation.model_validate_json(advice.model_dump_json()) == advice


def test_passes_over_a_lucky_trial():
    wobble = itertools.cycle([1, -1])
    trials = searched(
        range(100, 20, -4), lambda x: {"cost": x, "latency": 30 - x / 5 + next(wobble)}
    )
    trials.append(Observation({"x": 42}, {"cost": 42, "latency": 19.9}))

    assert trials[best_observed(BOUNDED, trials)].assignments == {"x": 42}
    assert 50 <= confirm(BOUNDED, trials)[1].assignments["x"] <= 64


def test_counts_running_trials_and_resumes_from_the_runs_alone():
    running = []
    while assignments := Confirmation(BOUNDED, TRIALS, 2, seed=1).next(searched([100]), running):
        running.append(assignments)

    assert running == [{"x": 60}, {"x": 100}] * 2


@pytest.mark.parametrize("result", [{"cost": 60, "latency": 21}, None])
def test_falls_back_when_the_choice_breaks_a_bound_or_fails(result):
    order, advice = confirm(BOUNDED, TRIALS, lambda x: result if x == 60 else truth(x))

    assert [order.count(x) for x in (60, 70)] == [1, 3]
    assert (advice.assignments, advice.confirmed) == ({"x": 70}, True)


def test_keeps_the_baseline_when_no_candidate_holds():
    order, advice = confirm(BOUNDED, TRIALS, lambda x: truth(x if x == 100 else 1))

    assert len(set(order) - {100}) == 3
    assert (advice.assignments, advice.verdict) == ({"x": 100}, "no proven gain")


def test_recommends_nothing_when_everything_fails():
    assert confirm(BOUNDED, TRIALS, lambda x: None)[1] is None
    assert confirm(BOUNDED, searched([100, 50], lambda x: None)) == ([], None)
    assert confirm(BOUNDED, []) == ([], None)


def test_a_difference_within_noise_is_no_proven_gain():
    losses = {50: itertools.cycle([9.1, 10.2, 11.0]), 100: itertools.cycle([11.1, 9.2, 10.4])}

    def measure(x):
        return {"loss": next(losses[x])}

    trials = [Observation({"x": 100}, {"loss": 10.5}), Observation({"x": 50}, {"loss": 9.0})]
    _, advice = confirm(SINGLE, trials, measure)

    assert advice.assignments == {"x": 100}
    assert advice.summary == (
        "No proven gain: keep the baseline, "
        "as the best alternative made no change to loss beyond noise."
    )


def test_keeps_the_baseline_when_the_choice_does_worse():
    _, advice = confirm(SINGLE, searched([100, 50], lambda x: {"loss": x}), lambda x: {"loss": -x})

    assert (advice.assignments, advice.verdict) == ({"x": 100}, "no proven gain")


@pytest.mark.parametrize("query", ["{{ values.x }}", "0"], ids=["a formula", "measured"])
def test_one_repeat_proves_a_large_gain(query):
    subject = experiment([X | {"baseline": 100}], [COST | {"query": query}, BOUNDED_LATENCY])

    order, advice = confirm(subject, TRIALS, repeats=1)

    assert len(order) <= 3
    assert (advice.verdict, advice.values["cost"].mean) == ("proven gain", 60)


@pytest.mark.parametrize(
    ("in_search", "reruns", "low"),
    [
        pytest.param(5, [1, 2, 12], 0.39, id="always positive"),
        pytest.param(5, [0, 3, 12], 0, id="never negative"),
        pytest.param(-5, [1, 2, 12], -7.9, id="of either sign"),
    ],
)
def test_an_interval_is_negative_only_if_the_metric_can_be(in_search, reruns, low):
    trials, losses = searched([50], lambda x: {"loss": in_search}), iter(reruns)

    _, advice = confirm(experiment([X]), trials, lambda x: {"loss": next(losses)})

    assert advice.values["loss"].low == pytest.approx(low, rel=0.05)


@pytest.mark.parametrize(("result", "fault"), [(None, "fails"), (truth(10), "breaks the bound")])
def test_holding_where_the_baseline_does_not_is_a_gain(result, fault):
    subject = experiment([X | {"baseline": 10}], [COST, BOUNDED_LATENCY])

    _, advice = confirm(subject, TRIALS, lambda x: result if x == 10 else truth(x))

    assert (advice.assignments, advice.verdict) == ({"x": 60}, "proven gain")
    assert f"the baseline {fault}" in advice.summary


@pytest.mark.parametrize(
    ("baseline", "choice", "verdict"), [((95, 3), 90, "proven gain"), ((0.5, 200), 10, "trade-off")]
)
def test_on_a_front_prefers_what_beats_the_baseline_and_else_the_knee(baseline, choice, verdict):
    outcomes = {100: baseline, 1: (1, 100), 10: (10, 10), 90: (90, 1)}
    names = {"name": "x", "values": [f"v{x}" for x in outcomes], "baseline": "v100"}

    def measure(name):
        return dict(zip(["cost", "latency"], outcomes[int(name[1:])], strict=True))

    subject = experiment([names], [COST, LATENCY])
    _, advice = confirm(subject, searched(names["values"] * 2, measure), measure)

    assert (advice.assignments, advice.verdict) == ({"x": f"v{choice}"}, verdict)


def test_without_a_baseline_only_the_choice_runs():
    order, advice = confirm(experiment([X], [COST, BOUNDED_LATENCY]), TRIALS)

    assert order == [60] * 3
    assert (advice.verdict, advice.confirmed, advice.baseline) == ("no baseline", True, None)


def test_zero_repeats_run_nothing_and_prove_nothing():
    order, advice = confirm(BOUNDED, TRIALS, repeats=0)

    assert order == []
    assert (advice.assignments, advice.verdict, advice.confirmed) == (
        {"x": 60},
        "unconfirmed",
        False,
    )
    with pytest.raises(InputError, match="0 or more"):
        Confirmation(BOUNDED, TRIALS, -1)
