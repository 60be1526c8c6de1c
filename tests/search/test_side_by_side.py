"""What runs side by side show, in single batches and in whole runs on a simulated cluster."""

import pytest

from benchmarks.search.proof import check, side_by_side
from benchmarks.search.services import Service
from benchmarks.search.simulated_cluster import THIN, Fault, SimulatedCluster, as_tune_would
from kubetrial.search import Confirmation, Observation
from kubetrial.spec.load_report import LoadWindow, percentile
from kubetrial.spec.usage import ContainerUsage
from tests.search.experiments import COST, LATENCY, experiment

pytestmark = pytest.mark.filterwarnings("error")

TODAY, PROPOSED = {"x": 100}, {"x": 50}
BOUNDED = {"optimize": False, "minimize": True, "maxIncrease": 20}
ERRORS = LATENCY | BOUNDED | {"name": "errors", "maxIncrease": 0, "tolerance": 0.1}


def checking(**latency_bound):
    metrics = [
        COST | {"query": "{{ values.x }}"},
        LATENCY | BOUNDED | {"role": "p95Latency"} | latency_bound,
        ERRORS | {"role": "errorRate"},
    ]
    subject = experiment([{"name": "x", "min": 1, "max": 100, "baseline": 100}], metrics)
    search = subject.spec.search.model_copy(update={"side_by_side": True, "candidate": PROPOSED})
    return subject.with_spec(search=search)


def run(settings, batch, ms=20.0, *, slow=None, failing=(), containers=(), late=0):
    """Thirty seconds of load. `slow` has milliseconds by second, and `failing` some seconds."""
    windows = tuple(
        LoadWindow(
            start=100 * batch + late + second,
            requests=20,
            failed=6 * (second in failing),
            latencies=(((slow or {}).get(second, ms + second % 3 / 10), 20),),
        )
        for second in range(30)
    )
    latency = percentile(tuple(pair for window in windows for pair in window.latencies), 0.95)
    values = {"cost": settings["x"], "latency": latency, "errors": len(failing)}
    span = (100 * batch, 100 * batch + 30)
    return Observation(settings, values, containers=containers, span=span, windows=windows)


def conclude(measure, subject=None, at_once=3, first=None, repeats=3):
    """`measure` is given the settings, the batch from 1, and the run's place in that batch."""
    confirmation = Confirmation(subject or checking(), [first or run(TODAY, 0)], repeats)
    runs, batches = [], 0
    while batch := confirmation.next_batch(runs, at_once):
        batches += 1
        runs += [measure(settings, batches, place) for place, settings in enumerate(batch)]
    advice = confirmation.recommendation(runs)
    return advice, None if advice else confirmation.obstacle(runs), batches


@pytest.mark.parametrize(
    ("at_once", "repeats", "batches"), [(2, 3, 3), (3, 3, 4), (4, 3, 4), (8, 3, 3), (6, 2, 2)]
)
def test_a_clear_check_takes_one_more_batch_if_few_of_its_pods_fit(at_once, repeats, batches):
    def measure(settings, batch, _):
        return run(settings, batch)

    advice, _, made = conclude(measure, at_once=at_once, repeats=repeats)

    assert (advice.confidence, made) == (0.95, batches)


def test_a_machine_that_gets_busier_hits_both_sides():
    advice, _, _ = conclude(lambda settings, batch, _: run(settings, batch, 20 * 1.2**batch))

    assert advice.confidence == 0.95


STANDSTILL = dict.fromkeys(range(10, 14), 3721.0)


@pytest.mark.parametrize(
    ("ours", "theirs", "holds"),
    [
        pytest.param({"slow": STANDSTILL}, {}, False, id="slow alone"),
        pytest.param({"failing": range(10, 14)}, {}, False, id="errors alone"),
        pytest.param({"slow": STANDSTILL}, {"slow": {11: 1900.0, 12: 2500.0}}, True, id="shared"),
        pytest.param({"failing": range(10, 14)}, {"failing": (11, 12)}, True, id="shared errors"),
        pytest.param({"slow": STANDSTILL}, {"slow": {25: 3721.0}}, False, id="at another moment"),
        pytest.param({"slow": STANDSTILL}, {"slow": {11: 50.0, 12: 50.0}}, False, id="far worse"),
        pytest.param({"failing": (11,)}, {"slow": {11: 3721.0}}, False, id="another trouble"),
    ],
)
def test_a_bad_moment_counts_unless_the_baseline_shared_it(ours, theirs, holds):
    def measure(settings, batch, place):
        trouble = [theirs, ours, {}][place] if batch == 1 else {}
        return run(settings, batch, **trouble)

    advice, obstacle, _ = conclude(measure, checking(max=1500))

    if holds:
        assert advice.confidence == 0.95
        assert [each.seconds_set_aside for each in advice.runs[:3]] == [2, 4, 0]
    else:
        assert obstacle[0] == "does not hold"


@pytest.mark.parametrize(
    ("ours", "others_late", "holds"),
    [
        pytest.param({"slow": dict.fromkeys(range(4), 900.0)}, 3, True, id="while others start"),
        pytest.param({"slow": dict.fromkeys(range(27, 30), 900.0)}, -3, True, id="while they stop"),
        pytest.param({"slow": dict.fromkeys(range(4), 900.0)}, 0, False, id="in step"),
        pytest.param({"slow": STANDSTILL}, 3, False, id="once all have started"),
        pytest.param({"failing": range(3)}, 3, False, id="errors"),
    ],
)
def test_a_pod_is_not_blamed_for_the_start_of_the_loads_beside_it(ours, others_late, holds):
    def measure(settings, batch, place):
        if (batch, place) == (1, 1):
            return run(settings, batch, **ours)
        return run(settings, batch, late=others_late)

    advice, _, _ = conclude(measure)

    assert bool(advice and advice.confidence) == holds


def test_a_batch_in_which_the_baseline_broke_the_bound_too_is_made_again():
    def measure(settings, batch, _):
        return run(settings, batch, 90 if batch == 1 else 20)

    advice, _, batches = conclude(measure, checking(max=50), at_once=2)

    assert (advice.confidence, batches) == (0.95, 4)
    assert [each.spikes for each in advice.runs[:2]] == [("latency",)] * 2


def test_runs_with_one_figure_each_are_still_provable():
    def measure(settings, batch, place):
        values = {"cost": settings["x"], "latency": 20 + place / 7 + batch / 3, "errors": 0}
        return Observation(settings, values, span=(100 * batch, 100 * batch + 30))

    advice, _, batches = conclude(measure)

    assert (advice.confidence, batches) == (0.95, 4)


@pytest.mark.parametrize("at_once", [1, 3])
@pytest.mark.parametrize(
    ("first_ms", "outcome"),
    [pytest.param(20, "cluster busy", id="later"), pytest.param(90, "baseline fails", id="always")],
)
def test_a_bound_that_the_baseline_breaks_too_is_no_fault_of_the_change(first_ms, outcome, at_once):
    _, obstacle, _ = conclude(
        lambda settings, batch, _: run(settings, batch, 90),
        checking(max=50),
        at_once,
        first=run(TODAY, 0, first_ms),
    )

    assert obstacle[0] == outcome


def test_a_baseline_that_crashes_beside_the_change_is_named():
    _, obstacle, _ = conclude(lambda settings, *_: Observation(settings, None))

    assert obstacle == ("baseline fails", "Today's settings failed in 1 of 1 runs.")


@pytest.mark.parametrize(("limit", "holds"), [(10, False), (100, True)])
def test_a_container_that_uses_all_of_a_lower_limit_is_starved(limit, holds):
    def sidecar(limit):
        names = {"workload": "web", "kind": "Deployment", "container": "export"}
        return (ContainerUsage(**names, cpu_millicores=min(49, limit), cpu_limit_millicores=limit),)

    def measure(settings, batch, _):
        return run(settings, batch, containers=sidecar(500 if settings == TODAY else limit))

    advice, obstacle, _ = conclude(measure, first=measure(TODAY, 0, 0))

    assert bool(advice) == holds
    assert holds or "starves export of CPU" in obstacle[1]


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["window", "run"])
@pytest.mark.parametrize("kind", ["errors", "latency"])
def test_a_change_that_was_seen_to_go_wrong_is_never_proven(unit, kind):
    seen = [each for seed in range(3) if (each := check(seed, Fault(unit, kind))).fault_was_seen]

    assert seen
    assert not any(each.proven for each in seen)


@pytest.mark.slow
def test_a_sound_change_is_proven_with_drift_and_shared_spikes():
    assert all(check(seed, None).proven for seed in range(4))


@pytest.mark.slow
def test_a_load_with_few_requests_proves_most_sound_changes_and_no_slower_one():
    slower = Fault("request", "latency", chance=1, factor=1.3)

    assert sum(check(seed, None, load=THIN).proven for seed in range(6)) >= 4
    assert not any(check(seed, slower, load=THIN).proven for seed in range(4))


@pytest.mark.slow
def test_a_search_ends_by_itself_with_a_proven_saving():
    outcome = side_by_side(3)

    assert outcome.proven
    assert outcome.holds
    assert outcome.search_trials < 25


@pytest.mark.slow
def test_a_machine_that_doubles_its_latency_after_the_baseline_costs_no_saving():
    service = Service(0)
    subject = as_tune_would(service, at_once=4, budget=7)
    busier = SimulatedCluster(service, 0, slowdown=lambda batch: 1 if batch == 1 else 2)

    advice = busier.run(subject, 0).recommendation
    when_calm = SimulatedCluster(service, 0).run(subject, 0).recommendation

    assert advice.verdict == "proven gain"
    assert service.holds(advice.assignments)
    assert service.cost(advice.assignments) <= 1.05 * service.cost(when_calm.assignments)
