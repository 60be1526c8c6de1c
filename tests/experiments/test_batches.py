"""Which trials the study starts together, which baseline judges each, and when it soaks."""

from datetime import UTC, datetime
from itertools import count

import pytest

from benchmarks.search.simulated_cluster import stored_round
from kubetrial.experiments.study import Study
from kubetrial.kube.usage.readings import memory_creep
from kubetrial.report import Findings
from kubetrial.spec.load_report import LoadReport, LoadWindow
from kubetrial.spec.usage import MIB, ContainerUsage
from kubetrial.store import ExperimentPhase, TrialPhase, TrialRecord, TrialValue
from kubetrial.trials import status
from tests.search.experiments import COST, LATENCY, experiment

MEMORY = {"name": "memory", "min": 16, "max": 512, "baseline": 512, "role": "memory"}
CPU = {"name": "cpu", "min": 10, "max": 500, "baseline": 500, "role": "cpu"}
METRICS = [
    COST | {"query": "{{ values.cpu + values.memory }}"},
    LATENCY | {"optimize": False, "maxIncrease": 20, "role": "p95Latency"},
]


def round_of(at_once=4, budget=4, **search):
    sized = {"containers": [{"container": "app"}]}
    subject = experiment([CPU | sized, MEMORY | sized], METRICS)
    settings = subject.spec.search.model_copy(update={"side_by_side": True, "soak": 600} | search)
    return stored_round(subject.with_spec(replicas=at_once, budget=budget, search=settings), 0, 3)


class Bench:
    """Runs a study to its end, and judges each trial as the steps of a trial do."""

    def __init__(
        self, record, *, latency=lambda batch: 20, creep=0, soaked=None, soak_lasts=1, room=99
    ):
        self.record, self.study, self.trials, self.batches = record, Study(record, [], ()), [], []
        at_once, soaks = record.definition.at_once, {}
        for number in count(1):
            batch = []
            while len(batch) + len(soaks) < at_once and (
                trial := self.study.next_trial(0, at_once)
            ):
                batch.append(trial)
            if not (batch or soaks):
                break
            self.batches.append([str(trial.role) for trial in batch])
            for place, trial in enumerate(batch):
                if trial.role == "soak":
                    soaks[number + soak_lasts - 1] = trial
                else:
                    late = 50 * (place >= room)
                    self._finish(trial, 100 * number + late, latency(number), 60, creep)
            if number in soaks:
                self._finish(soaks.pop(number), 100 * number, latency(number), *soaked)
        self.phase, self.message, self.advice = self.study.conclusion()

    def millicores(self, trial):
        return 40

    def all(self):
        return self.trials

    def _finish(self, trial, began, latency, peak, creep):
        settings = trial.assignments
        values = {"cost": settings["cpu"] + settings["memory"], "latency": latency}
        values["latency"] += trial.number % 3 / 100
        usage = ContainerUsage(
            workload="web",
            kind="Deployment",
            container="app",
            cpu_millicores=self.millicores(trial),
            peak_memory_mib=peak,
            memory_creep_mib_per_minute=creep,
            memory_request_mib=settings["memory"],
        )
        trial = trial.but(
            values=tuple(TrialValue(name=name, value=value) for name, value in values.items()),
            usage=(usage,),
            start_time=datetime.fromtimestamp(began, UTC),
            completion_time=datetime.fromtimestamp(began + 30, UTC),
        )
        failure = status.broken_bound(self.record.definition, trial, self)
        trial = (
            status.failed(trial, failure, "configuration") if failure else status.completed(trial)
        )
        self.trials.append(trial)
        self.study.tell(trial)


def busier(batch):
    return 20 if batch == 1 else 37


def test_a_busier_machine_fails_no_trial_that_has_the_baseline_beside_it():
    bench = Bench(round_of(), latency=busier)

    assert bench.batches[:2] == [["baseline"], ["control", "search", "search", "search"]]
    assert bench.batches[2:] == [["confirm"] * 4] * 4
    assert not any(trial.reason for trial in bench.trials)
    assert bench.advice.verdict == "proven gain"


class EarlySearch(Bench):
    """The search's loads begin 3 s before their control's, and stall while that one starts."""

    def _finish(self, trial, began, latency, peak, creep):
        is_early = trial.role == "search"
        milliseconds = [90.0] * 3 * is_early + [latency] * (30 - 3 * is_early)
        windows = (
            LoadWindow(start=began - 3 * is_early + second, requests=9, latencies=((each, 9),))
            for second, each in enumerate(milliseconds)
        )
        trial = trial.but(load_report=LoadReport(windows=tuple(windows)))
        super()._finish(trial, began, milliseconds[0], peak, creep)


def test_the_search_is_not_misled_by_a_stall_that_another_loads_start_caused():
    stalled, calm = EarlySearch(round_of()), Bench(round_of())

    assert stalled.advice.verdict == "proven gain"
    assert stalled.advice.assignments == calm.advice.assignments


@pytest.mark.parametrize(("above", "candidates"), [(1.035, 1), (1.08, 2)])
def test_cpu_just_below_its_use_is_noise_and_further_below_is_raised(above, candidates):
    first = Bench(round_of(at_once=6)).advice.assignments["cpu"]

    class SlowerInTheProof(Bench):
        def millicores(self, trial):
            return above * first if trial.role == "confirm" else 40

    bench = SlowerInTheProof(round_of(at_once=6))

    tried = {tuple(run.assignments.values()) for run in bench.advice.runs if not run.baseline}
    assert bench.advice.verdict == "proven gain"
    assert len(tried) == len({cpu for cpu, _ in tried}) == candidates


def test_in_turns_a_broken_bound_has_the_baseline_measured_again():
    bench = Bench(round_of(at_once=1), latency=busier)

    assert bench.batches[:3] == [["baseline"], ["search"], ["control"]]
    assert [trial.number for trial in bench.trials if trial.reason] == [2]
    assert bench.advice.verdict == "proven gain"
    assert bench.advice.assignments["cpu"] < 250


def test_batches_shrink_to_what_really_ran_together():
    bench = Bench(round_of(), room=3)

    assert [len(batch) for batch in bench.batches] == [1, 4, 3, 3, 3, 3]


def test_memory_that_levels_off_sets_the_least_that_the_answer_gets():
    bench = Bench(round_of(), creep=30, soaked=(167, 0))

    assert bench.batches[1] == ["soak", "control", "search", "search"]
    assert sum(batch.count("soak") for batch in bench.batches) == 1
    assert bench.advice.verdict == "proven gain"
    assert 167 * 1.15 <= bench.advice.assignments["memory"] < 256


@pytest.mark.parametrize("change", [None, {"cpu": 100}], ids=["tune", "check"])
@pytest.mark.parametrize("at_once", [4, 5, 6, 10])
def test_a_proof_starts_the_candidate_twelve_times(at_once, change):
    bench = Bench(round_of(at_once, budget=1 if change else 4, candidate=change))

    assert bench.advice.confidence
    assert sum(not run.baseline for run in bench.advice.runs) == 12


def test_the_proof_goes_on_beside_a_soak():
    bench = Bench(round_of(at_once=6), creep=3, soaked=(60, 0), soak_lasts=4)

    assert bench.batches[2:] == [["confirm"] * 5] * 3
    assert bench.advice.verdict == "proven gain"


@pytest.mark.parametrize("soak_lasts", [2, 4, 8])
def test_a_proof_starts_over_if_the_soak_beside_it_needed_more(soak_lasts):
    bench = Bench(round_of(at_once=6), creep=30, soaked=(167, 0), soak_lasts=soak_lasts)

    assert bench.advice.verdict == "proven gain"
    assert 167 * 1.15 <= bench.advice.assignments["memory"] < 256
    assert sum(run.assignments == bench.advice.assignments for run in bench.advice.runs) == 12


@pytest.mark.parametrize("soak_lasts", [1, 8])
def test_memory_that_leaks_is_kept_and_cpu_is_still_saved(soak_lasts):
    bench = Bench(round_of(), creep=3, soaked=(90, 3), soak_lasts=soak_lasts)

    assert bench.advice.verdict == "proven gain"
    assert bench.advice.assignments["memory"] == 512
    assert bench.advice.assignments["cpu"] < 250
    assert "does not level off" in bench.advice.summary


@pytest.mark.parametrize(
    ("change", "soaked", "soaks", "holds"),
    [
        pytest.param({"memory": 128}, (90, 3), 1, False, id="a leak"),
        pytest.param({"memory": 400}, (167, 0), 1, True, id="sessions that level off"),
        pytest.param({"memory": 128}, (167, 0), 1, False, id="sessions that need more"),
        pytest.param({"cpu": 100}, (90, 3), 0, True, id="today's leak, in today's memory"),
    ],
)
def test_a_check_of_memory_that_climbs_has_an_answer(change, soaked, soaks, holds):
    bench = Bench(round_of(budget=1, candidate=change), creep=3, soaked=soaked)

    assert sum(batch.count("soak") for batch in bench.batches) == soaks
    assert bool(bench.advice and bench.advice.confidence) == holds
    assert holds or bench.study.obstacle(bench.advice)[0] == "does not hold"


@pytest.mark.parametrize(
    ("mib_at", "seconds", "creep"),
    [
        pytest.param(lambda second: 40 + second / 20, 30, 3, id="a slow leak"),
        pytest.param(lambda second: 40 + second % 7, 30, 0, id="a collector's sawtooth"),
        pytest.param(lambda second: 40 + min(second, 120), 150, 24, id="sessions, too early"),
        pytest.param(lambda second: 40 + min(second, 120), 180, 0, id="sessions"),
        pytest.param(lambda second: 40 + second / 20, 10, None, id="too short to tell"),
    ],
)
def test_creep_is_the_rise_of_the_high_towards_the_end(mib_at, seconds, creep):
    samples = [(second, mib_at(second) * MIB) for second in range(seconds + 1)]

    assert memory_creep(samples, 0, seconds) == pytest.approx(creep)


def test_a_redeploy_takes_back_even_a_finished_proof():
    bench = Bench(round_of(budget=1, candidate={"cpu": 100}))
    bench.study.halt("redeployed", "It was redeployed.")

    phase, message, advice = bench.study.conclusion()
    record = bench.record.but(phase=phase, message=message, obstacle="redeployed")
    verdict = Findings(record, bench.trials, bench.advice).verdict

    assert (phase, advice) == (ExperimentPhase.FAILED, None)
    assert (verdict.outcome, verdict.proven) == ("redeployed", False)
    assert verdict.summary == "It was redeployed."


def test_a_cluster_with_no_room_is_named():
    record = round_of(candidate={"cpu": 100}).but(phase=ExperimentPhase.FAILED, message="No room.")
    failure = {"phase": TrialPhase.FAILED, "fault": "infrastructure", "reason": "ClusterFull"}
    trial = TrialRecord(
        number=1, role="baseline", assignments={"cpu": 500, "memory": 512}, **failure
    )

    verdict = Findings(record, [trial], None).verdict

    assert verdict.outcome == "cluster busy"
    assert verdict.title == "The change was not judged, as the cluster is busy"


def test_given_trials_have_an_outcome_of_their_own():
    bench = Bench(round_of())
    failure = {"phase": TrialPhase.FAILED, "reason": "MetricBound", "message": "latency is 90"}
    given = bench.trials[2].but(number=len(bench.trials) + 1, requested=True, **failure)

    verdict = Findings(bench.record, [*bench.trials, given], bench.advice, requested=1).verdict

    assert (verdict.outcome, verdict.proven) == ("given trials failed", False)
    assert "latency is 90" in verdict.summary
    assert "Proven" not in verdict.summary


def test_the_best_so_far_is_judged_by_its_control_and_not_by_the_first_baseline():
    bench = Bench(round_of(), latency=lambda batch: 20 if batch == 1 else 40)
    searched = [trial for trial in bench.trials if trial.role != "confirm"]

    best = Study(bench.record, searched, ()).progress(4).best

    assert best.measured["cost"] < bench.trials[0].measured["cost"]
