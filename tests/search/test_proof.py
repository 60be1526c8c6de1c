"""What counts as proof when runs are noisy, drift, spike or tie."""

import numpy as np
import pytest

from benchmarks.search.services import NoisyMachine
from kubetrial.report import comparison, confirmation_table
from kubetrial.search import Confirmation, Observation, ResourceUsage
from kubetrial.search.comparison import CandidateComparison, ProofRules
from kubetrial.search.evidence import MetricEvidence
from kubetrial.search.observations import lacks_headroom
from tests.search.experiments import COST, LATENCY, LOSS, experiment

pytestmark = pytest.mark.filterwarnings("error")

X = {"name": "x", "min": 1, "max": 100, "baseline": 100}
FORMULA = COST | {"query": "{{ values.x }}"}
RELATIVE = experiment([X], [FORMULA, LATENCY | {"optimize": False, "maxIncrease": 20}])
ABSOLUTE = experiment([X], [FORMULA, LATENCY | {"optimize": False, "max": 28.5}])


def observed(x, latency):
    return Observation({"x": x}, None if latency is None else {"cost": x, "latency": latency})


def prove(subject, latencies):
    """`latencies` has, for each `x`, its value in the search and then in each further run."""
    sources = {x: iter(values * 9) for x, values in latencies.items()}
    searched = [observed(x, next(source)) for x, source in sources.items()]
    confirmation, runs = Confirmation(subject, searched, 3), []
    while assignments := confirmation.next(runs, []):
        assert confirmation.runs_left(runs, []) >= 1
        runs.append(observed(assignments["x"], next(sources[assignments["x"]])))
    assert confirmation.runs_left(runs, []) == 0
    return confirmation.recommendation(runs)


def test_a_mean_within_a_fixed_bound_is_no_proof_if_one_run_broke_it():
    advice = prove(ABSOLUTE, {100: [22.1, 22.4, 21.8], 50: [24.0, 24.2, 24.4, 29.1, 24.1]})

    assert (advice.assignments, advice.verdict) == ({"x": 100}, "no proven gain")
    assert "broke the bound on latency in 1 of 3 runs" in advice.summary
    assert [run.broken for run in advice.runs if not run.baseline] == [(), (), ("latency",)]


def test_a_spike_in_the_baseline_is_shown_and_is_no_gain():
    advice = prove(RELATIVE, {100: [22.1, 22.4, 61.0, 21.8, 22.2], 50: [22.3, 21.9, 22.6, 22.0]})

    assert advice.verdict == "proven gain"
    assert advice.changes == {"cost": "lower", "latency": "no change"}
    assert comparison(RELATIVE, advice)[-1][-1] == "no change"
    assert ["4", "baseline", "100", "61", "a spike in latency, left out of its mean"] in (
        confirmation_table(RELATIVE, advice)
    )


def test_a_spike_of_the_candidate_alone_counts():
    advice = prove(RELATIVE, {100: [22.1, 22.4, 21.8], 50: [22.3, 21.9, 70.0, 22.6, 22.0, 22.2]})

    assert (advice.assignments, advice.verdict) == ({"x": 100}, "no proven gain")
    assert "broke the bound on latency in 1 of 2 runs" in advice.summary


@pytest.mark.parametrize(("spike", "verdict"), [(70.0, "proven gain"), (3721.0, "no proven gain")])
def test_a_spike_is_set_aside_if_the_baseline_had_as_bad_a_one_next_to_it(spike, verdict):
    baseline, candidate = [22.1, 22.4, 61.0, 21.8, 22.2], [22.3, 21.9, 22.1, spike, 22.6, 22.0]

    assert prove(ABSOLUTE, {100: baseline, 50: candidate}).verdict == verdict


def test_drift_that_hits_both_alike_does_not_hide_the_proof():
    baseline, candidate = [20.0, 33.0, 40.1, 48.3], [20.2, 30.2, 36.5, 44.1, 53.2]

    assert prove(RELATIVE, {100: baseline, 50: candidate}).verdict == "proven gain"


def test_a_noisy_machine_is_blamed_and_todays_settings_are_kept():
    advice = prove(RELATIVE, {100: [22, 15, 31, 18, 29], 50: [21, 30, 17, 33, 16, 25]})

    assert (advice.assignments, advice.noisy, advice.confidence) == ({"x": 100}, True, None)
    assert "too noisy to judge" in advice.summary


def test_every_run_is_listed_with_those_of_a_candidate_that_failed():
    steady = [22.1, 22.4, 21.8]
    advice = prove(RELATIVE, {100: steady, 50: [22.0, None], 70: steady})

    rows = confirmation_table(RELATIVE, advice)
    assert (advice.assignments, advice.verdict) == ({"x": 70}, "proven gain")
    assert rows[1] == ["1", "dropped: x=50", "", "", "failed"]
    assert {row[1] for row in rows[2:]} == {"best", "baseline"}


def test_ties_in_a_rounded_metric_prove_no_small_gain():
    subject = experiment([X], [LOSS])
    losses = {100: 11.0, 50: 10.0}
    searched = [Observation({"x": x}, {"loss": loss}) for x, loss in losses.items()]
    confirmation, runs = Confirmation(subject, searched, 1), []
    while assignments := confirmation.next(runs, []):
        runs.append(Observation(assignments, {"loss": losses[assignments["x"]]}))

    assert confirmation.recommendation(runs).verdict == "no proven gain"


def test_intervals_cover_the_truth_and_chance_is_seldom_proven():
    rng, metric = np.random.default_rng(0), experiment([X], [LOSS]).spec.metrics[0]

    def runs(*xs):
        return [Observation({"x": x}, {"loss": rng.lognormal(0, 0.1)}) for x in xs]

    covered = proven = 0
    for _ in range(300):
        luckiest = min(runs(*[50] * 10), key=lambda run: run.values["loss"])
        searched, confirmed = [*runs(100), luckiest], runs(50, 100, 50, 100, 50)
        evidence = MetricEvidence(metric, {"x": 50}, {"x": 100}, searched, confirmed, exact=False)
        covered += evidence.estimate().low <= 1 <= evidence.estimate().high
        proven += evidence.margin(float, 1).proven

    assert covered >= 0.92 * 300
    assert proven <= 0.04 * 300


def test_runs_side_by_side_come_in_pairs():
    confirmation = Confirmation(RELATIVE, [observed(100, 22.0), observed(50, 22.1)], 3)
    running = []
    while assignments := confirmation.next([], running):
        running.append(assignments)

    assert [each["x"] for each in running] == [50, 100] * 3


@pytest.mark.long
@pytest.mark.parametrize(("noise", "spikes"), [(0.015, 0), (0.05, 1 / 12)])
def test_a_candidate_right_on_its_bound_is_proven_no_more_often_than_the_confidence_allows(
    noise, spikes
):
    def is_proven(machine):
        def run(x):
            return observed(x, (24 if x == 50 else 20) * machine.slowdown())

        rules = ProofRules(RELATIVE, [run(100)], {"cost"}, 3)
        runs = [run(x) for x in [50, 100] * 6]
        for count in range(5, 12):
            candidate = CandidateComparison(rules, {"x": 50}, runs[:count])
            if candidate.rejection or not candidate.unproven_bounds:
                return not candidate.rejection
        return False

    assert sum(is_proven(NoisyMachine(seed, noise, spikes)) for seed in range(1000)) <= 50


@pytest.mark.parametrize(
    ("used", "lacks"), [([71], False), ([72, 66, 73], False), ([80], True), ([76, 77, 75], True)]
)
def test_cpu_is_short_only_if_its_mean_use_is_above_it_by_more_than_noise(used, lacks):
    runs = [Observation({"cpu": 70}, {}, usage={"cpu": ResourceUsage("cpu", u)}) for u in used]

    assert bool(lacks_headroom(runs, 15)) == lacks


def test_settings_that_only_cost_more_than_a_sound_baseline_are_not_run_again():
    subject = experiment(
        [X | {"min": 100, "max": 200}], [FORMULA, LATENCY | {"optimize": False, "max": 50}]
    )

    advice = prove(subject, {100: [22.1, 22.4, 21.8], 150: [22.0, 22.3], 180: [21.9, 22.2]})

    assert advice.assignments == {"x": 100}
    assert all(run.baseline for run in advice.runs)
