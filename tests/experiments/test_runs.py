"""Budgets, resuming, confirmation and early stops, on local trials."""

import pytest

from kubetrial import InputError, KubetrialError
from kubetrial.errors import InfrastructureFault, Stopped
from kubetrial.store import Experiments
from kubetrial.trials.local.executor import LocalExecutor
from kubetrial.trials.scheduling import scheduler
from tests.support import manifests as m
from tests.support.runs import Runner, run

SERVED = {"name": "served", "type": "log", "query": r"size=(\d+)"}


def ranged(script="echo size=$SIZE", metric=None, search=None, **spec):
    size = {"name": "size", "min": 1, "max": 1000, "baseline": 10} | spec.pop("size", {})
    search = {"algorithm": "random"} | (search or {})
    return m.local_experiment(
        script, parameters=[size], metrics=[SERVED | (metric or {})], search=search, **spec
    )


def test_running_again_resumes_and_new_keeps_the_old_results():
    first = run(ranged(), local=True, budget=2).trials
    resumed = run(ranged(), local=True, budget=4)

    assert resumed.trials[:2] == first
    assert len({trial.assignments["size"] for trial in resumed.trials}) == 4
    assert run(ranged(), local=True, budget=3).trials == resumed.trials
    assert len(run(ranged(), local=True, budget=1, new=True).trials) == 1
    assert [record.round for record in Experiments(resumed.plan.database).matching()] == [1, 2]
    assert len(resumed.trials) == 4


@pytest.mark.slow
def test_a_seed_gives_the_same_trials():
    def sizes(seed):
        return [
            t.assignments for t in run(ranged(), local=True, budget=3, seed=seed, new=True).trials
        ]

    assert sizes(1) == sizes(1) != sizes(2)


@pytest.mark.slow
def test_confirmation_comes_on_top_of_the_budget_interleaved_and_only_once():
    runner = run(m.local_experiment(sizes=(1, 5, 3)), local=True, confirm=2)

    assert [t.role for t in runner.trials] == ["baseline", "search", "search", *["confirm"] * 4]
    assert [t.assignments["size"] for t in runner.trials[3:]] in (list("5151"), list("1515"))
    result = runner.run.result()
    assert (result.recommendation.verdict, result.best["size"]) == ("proven gain", "5")
    assert len(run(m.local_experiment(sizes=(1, 5, 3)), local=True, confirm=2).trials) == 7


def test_a_broken_bound_fails_any_trial_but_the_baseline_and_keeps_its_values():
    runner = run(m.local_experiment(sizes=(9, 8, 2), metrics=[SERVED | {"max": 5}]), local=True)

    outcomes = {t.measured["served"]: t.reason for t in runner.trials}
    assert outcomes == {9: "", 8: "MetricBound", 2: ""}
    assert runner.run.result().pareto["served"].tolist() == [2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "count", "phase", "message"),
    [
        (ranged(metric={"goal": 10}), 1, "Completed", "goal"),
        (
            ranged(search={"maxDuration": "1s"}, script="sleep 1; echo size=1"),
            1,
            "Completed",
            "maxDuration",
        ),
        (
            ranged("false", search={"maxConsecutiveFailures": 2}),
            2,
            "Failed",
            "last 2 trials failed",
        ),
        (ranged(size={"min": 9, "max": 11}), 3, "Completed", "Every allowed configuration"),
        (ranged(replicas=0), 0, "Paused", "replicas is 0"),
    ],
    ids=["goal", "wall time", "failures", "space used up", "no replicas"],
)
def test_a_run_may_end_before_its_budget(source, count, phase, message):
    result = run(source, local=True, budget=9).run.result()

    assert (len(result.trials), result.phase) == (count, phase)
    assert message in result.message


def test_a_warm_start_learns_from_an_earlier_experiment():
    run(ranged(name="earlier"), local=True, budget=3)

    assert len(Runner(ranged(search={"warmStart": "earlier"}), local=True).plan.warm_start) == 3
    with pytest.raises(InputError, match=r"no such experiment as earlie.*earlier"):
        Runner(ranged(search={"warmStart": "earlie"}), local=True)


def test_new_bounds_carry_on_but_a_change_to_the_measurement_is_refused_with_the_way_out():
    run(ranged(), local=True, budget=2)

    narrowed = run(
        ranged(size={"min": 5, "max": 20}, metric={"max": 900}), local=True, budget=4
    ).trials

    assert [5 <= trial.assignments["size"] <= 20 for trial in narrowed[2:]] == [True, True]
    with pytest.raises(InputError, match=r"trialTemplate.jobTemplate would invalidate; use --new"):
        Runner(ranged("echo size=7"), local=True)


def test_a_file_that_never_gave_a_value_may_simply_be_corrected():
    run(ranged("false"), local=True, budget=1)

    assert [trial.phase for trial in run(ranged(), local=True, budget=1).trials] == ["Completed"]


@pytest.fixture
def spoil(monkeypatch):
    """Have the infrastructure fail for the trials with these numbers."""
    monkeypatch.setattr(scheduler, "ATTEMPTS", 1)

    def choose(*numbers):
        def verify(executor, _):
            if executor.attempt.number in numbers:
                raise InfrastructureFault("PodLost", "evicted")

        monkeypatch.setattr(LocalExecutor, "verify", verify)

    return choose


def test_a_trial_lost_to_the_infrastructure_costs_no_budget(spoil):
    spoil(2)

    trials = run(ranged(), local=True, budget=3).trials

    assert [(t.fault, bool(t.values)) for t in trials] == [
        (None, True),
        ("infrastructure", False),
        (None, True),
        (None, True),
    ]


def test_three_such_in_a_row_end_the_run_which_can_then_be_resumed(spoil):
    spoil(2, 3, 4)

    with pytest.raises(KubetrialError, match="PodLost: evicted"):
        run(ranged(), local=True, budget=2)

    assert [trial.counts for trial in run(ranged(), local=True, budget=2).trials] == [
        True,
        False,
        False,
        False,
        True,
    ]


def test_a_run_stopped_between_trials_is_not_taken_for_complete():
    runner = Runner(ranged(), local=True, budget=3)
    runner.run.events.listeners.append(
        lambda event: getattr(event, "done", 0) and runner.run.stop.set()
    )

    with pytest.raises(Stopped):
        runner.go()

    assert (runner.run.result().phase, len(runner.trials)) == ("Stopped", 1)
