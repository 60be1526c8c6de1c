"""The search, when trials say what their pods used."""

import math

import numpy as np
import pytest

from kubetrial.errors import InputError
from kubetrial.search import Confirmation, Observation, Optimizer, ResourceUsage
from kubetrial.search.candidates import CandidateChooser
from kubetrial.search.history import SearchHistory
from kubetrial.search.model.cost import CostModel
from kubetrial.search.model.usage import saturated_cpus
from tests.search.experiments import COST, LATENCY, experiment

pytestmark = pytest.mark.filterwarnings("error")

CPU = {"name": "cpu", "min": 10, "max": 2000, "baseline": 2000}
MEMORY = {"name": "memory", "min": 16, "max": 2048, "baseline": 2048}
METRICS = [
    COST | {"query": "{{ values.cpu * 0.02 + values.memory * 0.003 }}"},
    LATENCY | {"optimize": False, "maxIncrease": 20},
]


def pod(settings, memory_used=200):
    """It uses 100 millicores, and is 20% slower with 200."""
    cpu, memory = settings["cpu"], settings["memory"]
    usage = {
        "cpu": ResourceUsage("cpu", min(100, cpu), short=cpu < 210),
        "memory": ResourceUsage("memory", min(memory_used, memory), short=memory < memory_used),
    }
    values = {"cost": cpu * 0.02 + memory * 0.003, "latency": 20.01 * (1 + 0.2 * (200 / cpu) ** 4)}
    return Observation(settings, None if memory < memory_used else values, usage=usage)


def tune(subject, measure):
    optimizer, searched, confirmed = Optimizer(subject), [], []
    while len(searched) < 20 and not optimizer.stop_reason():
        searched.append(trial := measure(optimizer.ask()))
        optimizer.tell(trial.assignments, trial.values, usage=trial.usage)
    confirmation = Confirmation(subject, searched, 3)
    while assignments := confirmation.next(confirmed, []):
        confirmed.append(measure(assignments))
    return searched, confirmed, confirmation.recommendation(confirmed)


@pytest.mark.slow
@pytest.mark.parametrize("headroom", [15, 60])
def test_jumps_to_what_was_used_stops_by_itself_and_leaves_memory_its_headroom(headroom):
    subject = experiment([CPU, MEMORY], METRICS, search={"memoryHeadroom": headroom})

    searched, confirmed, advice = tune(subject, pod)

    assert searched[1].assignments["cpu"] <= 300
    assert searched[1].assignments["memory"] <= 400
    assert len(searched) + len(confirmed) <= 12
    assert advice.verdict == "proven gain"
    assert 200 <= advice.assignments["cpu"] <= 250
    assert 200 + 2 * headroom <= advice.assignments["memory"] <= 1.15 * (200 + 2 * headroom)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [2000, math.inf])
def test_under_a_limit_that_stays_the_request_goes_straight_to_its_use(limit):
    def measure(settings):
        usage = {
            "cpu": ResourceUsage("cpu", 100, burst=limit / settings["cpu"]),
            "memory": ResourceUsage("memory", 200),
        }
        cost = settings["cpu"] * 0.02 + settings["memory"] * 0.003
        return Observation(settings, {"cost": cost, "latency": 20.01}, usage=usage)

    searched, _, advice = tune(experiment([CPU | {"baseline": 500}, MEMORY], METRICS), measure)

    assert len(searched) <= 3
    assert 100 <= advice.assignments["cpu"] <= 115
    assert 230 <= advice.assignments["memory"] <= 260


@pytest.mark.slow
@pytest.mark.parametrize("today", [2000, 50])
def test_a_pod_with_no_limits_is_never_given_less_than_it_uses(today):
    def unlimited(settings):
        usage = {"cpu": ResourceUsage("cpu", 100), "memory": ResourceUsage("memory", 200)}
        cost = settings["cpu"] * 0.02 + settings["memory"] * 0.003
        return Observation(settings, {"cost": cost, "latency": 20.01}, usage=usage)

    subject = experiment([CPU | {"baseline": today}, MEMORY], METRICS)
    searched, confirmed, advice = tune(subject, unlimited)

    tried = [run.assignments for run in searched + confirmed if run.assignments != subject.baseline]
    assert min(each["cpu"] for each in tried) >= 100
    assert min(each["memory"] for each in tried) >= 230
    assert advice.verdict == "proven gain"
    assert advice.assignments["cpu"] <= 125


def saturated(cpu, latency):
    usage = {"cpu": ResourceUsage("cpu", 0.92 * cpu, short=True)}
    return Observation({"cpu": cpu}, {"cost": cpu * 0.02, "latency": latency}, usage=usage)


def cpu_alone():
    cost = COST | {"query": "{{ values.cpu * 0.02 }}"}
    return experiment([CPU], [cost, LATENCY | {"optimize": False, "max": 40}])


def test_a_load_that_uses_any_cpu_it_is_given_is_cut_until_it_nears_its_bound():
    _, _, advice = tune(cpu_alone(), lambda each: saturated(each["cpu"], 10_000 / each["cpu"]))

    assert advice.verdict == "proven gain"
    assert 250 <= advice.assignments["cpu"] <= 320


@pytest.mark.parametrize(
    ("trials", "axes"),
    [
        pytest.param([(500, 10), (100, 50)], [0], id="slower in proportion"),
        pytest.param([(500, 10), (400, 2000)], [], id="requests pile up"),
        pytest.param([(500, 35)], [], id="close to its bound"),
    ],
)
def test_use_counts_as_need_unless_the_load_slows_down_with_the_service(trials, axes):
    history = SearchHistory(cpu_alone())
    for cpu, latency in trials:
        history.record(saturated(cpu, latency))

    assert saturated_cpus(history) == axes


@pytest.mark.long
def test_a_heap_that_fills_whatever_it_is_given_is_not_taken_for_need():
    heap = {"name": "heap_percent", "min": 25, "max": 75, "step": 5, "baseline": 75}

    def jvm(settings):
        size = settings["memory"] * settings["heap_percent"] / 100
        return pod(settings, 80 + size if size >= 100 else 9999)

    searched, _, advice = tune(experiment([CPU, MEMORY, heap], METRICS), jvm)

    assert searched[0].usage["memory"].used > 1600
    assert advice.verdict == "proven gain"
    assert advice.assignments["memory"] < 700


def test_a_baseline_that_runs_out_of_memory_gets_more_of_it_and_nothing_else():
    optimizer = Optimizer(experiment([CPU, MEMORY | {"baseline": 128}], METRICS[:1]))
    killed = pod(optimizer.ask())
    optimizer.tell(killed.assignments, None, usage=killed.usage)

    assert optimizer.ask() == {"cpu": 2000, "memory": 256}


def test_without_usage_the_search_takes_its_whole_budget():
    optimizer = Optimizer(experiment([CPU, MEMORY], METRICS))
    for _ in range(3):
        trial = pod(optimizer.ask())
        optimizer.tell(trial.assignments, trial.values)

    assert (optimizer.stop_reason(), optimizer.trials_left()) == (None, None)


@pytest.mark.parametrize(
    "usage", [{"disk": ResourceUsage("cpu", 1)}, {"cpu": 5}, {"cpu": ResourceUsage("cpu", -1)}]
)
def test_bad_usage_is_refused(usage):
    optimizer = Optimizer(experiment([CPU, MEMORY], METRICS))

    with pytest.raises(InputError, match="parameter"):
        optimizer.tell(optimizer.ask(), None, usage=usage)


def test_a_cost_that_jumps_with_an_hpas_pods_still_rises_with_the_resources():
    ranges = {"cpu": 150, "proxy_cpu": 30, "memory": 768, "min_replicas": 3, "target": 80}
    parameters = [{"name": name, "min": 1, "max": most} for name, most in ranges.items()]
    space = SearchHistory(experiment(parameters, [COST])).space
    tried = [
        (100, 20, 512, 2, 60),
        (80, 15, 184, 2, 60),
        (40, 10, 176, 2, 60),
        (35, 10, 136, 2, 60),
    ]

    model = CostModel(space, np.array(tried, float), np.array([7.46, 4.4, 3.16, 4.76]))

    larger, today, smaller = model.predict(np.array([(150, 10, 768, 2, 80), *tried[::2]], float))
    assert larger > 0.9 * today > smaller


def test_the_first_suggestion_keeps_a_bound_that_is_known_before_the_trial():
    at_peak = {"name": "peak", "optimize": False, "max": 100, "query": "{{ 40000 / values.cpu }}"}
    optimizer = Optimizer(experiment([CPU, MEMORY], [*METRICS, at_peak]))
    today = pod(optimizer.ask())
    optimizer.tell(today.assignments, today.values | {"peak": 20}, usage=today.usage)

    assert 400 <= optimizer.ask()["cpu"] <= 800


@pytest.mark.slow
def test_a_candidate_that_was_short_of_cpu_is_not_tried_again_with_more_memory():
    def run(cpu, memory, used):
        usage = {"cpu": ResourceUsage("cpu", used, burst=20), "memory": ResourceUsage("memory", 99)}
        values = {"cost": cpu * 0.02 + memory * 0.003, "latency": 20.01}
        return Observation({"cpu": cpu, "memory": memory}, values, usage=usage)

    searched = [run(2000, 2048, 90), run(100, 128, 90), run(100, 160, 90), run(300, 160, 90)]
    chooser = CandidateChooser(experiment([CPU, MEMORY], METRICS), searched, seed=0)

    rejected = run(100, 128, 118)
    assert chooser.choose([rejected.assignments], [rejected] * 9, untried=False)["cpu"] == 300
