"""Bounds that are relative to the baseline, in whole runs of local trials."""

import pytest

from kubetrial import InputError, load_experiment
from kubetrial.report import Findings
from tests.support import manifests as m
from tests.support.runs import run

SIZE = {"name": "size", "type": "log", "query": r"size=(\d+)"}
TIME = SIZE | {"name": "time", "minimize": True, "optimize": False, "maxIncrease": 20}


def test_the_baseline_runs_first_and_alone_and_later_trials_are_judged_against_it():
    source = m.local_experiment(sizes=(1000, 1100, 1300), metrics=[SIZE, TIME], replicas=3)

    runner = run(source, local=True, confirm=3)

    baseline, *others = runner.trials
    assert all(trial.started_at >= baseline.finished_at for trial in others)
    assert {trial.measured["size"]: trial.message for trial in others} == {
        1000: "",
        1100: "",
        1300: "time is 1300, above the 1200 that its maxIncrease allows",
    }
    best = runner.run.result().recommendation
    assert (best.assignments, best.verdict) == ({"size": "1100"}, "proven gain")
    answer = Findings(runner.run.record, runner.trials, best).verdict
    assert answer.comparison[-1][-1] == "at most baseline + 20%"
    assert len(answer.runs) - 1 == sum(trial.role == "confirm" for trial in others)


def test_a_tolerance_is_the_least_that_a_bound_allows():
    slower = SIZE | {"name": "rate", "optimize": False, "maxDecrease": 10, "tolerance": 15}

    trials = run(m.local_experiment(sizes=(100, 85, 84), metrics=[SIZE, slower]), local=True).trials

    assert {t.measured["rate"]: t.reason for t in trials} == {100: "", 85: "", 84: "MetricBound"}


def test_a_baseline_with_no_values_ends_the_run():
    runner = run(m.local_experiment("false", sizes=(1, 2, 3), metrics=[SIZE, TIME]), local=True)

    assert [trial.role for trial in runner.trials] == ["baseline"] * 2
    assert runner.run.result().phase == "Failed"
    assert "The baseline produced no values" in runner.run.result().message


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"metrics": [SIZE | {"tolerance": 1}]}, "add `maxIncrease` or `maxDecrease`"),
        ({"metrics": [SIZE, TIME | {"maxIncrease": -1}]}, "maxIncrease"),
        (
            {"metrics": [SIZE, TIME], "parameters": [{"name": "size", "min": 1, "max": 9}]},
            "give each parameter a `baseline`",
        ),
    ],
)
def test_a_bound_that_cannot_work_is_refused(changes, problem):
    with pytest.raises(InputError, match=problem):
        load_experiment(m.local_experiment(**changes))


@pytest.mark.slow
def test_a_voiding_metric_has_the_trial_run_again_unless_another_bound_is_broken(tmp_path):
    once = tmp_path / "once"
    script = (
        f"echo size=$SIZE; [ -e {once} ] && [ $SIZE = 1 ] && echo lag=0 || echo lag=9; touch {once}"
    )
    lag = {"name": "lag", "type": "log", "query": r"lag=(\d+)", "optimize": False}
    metrics = [SIZE | {"max": 1}, lag | {"max": 1, "voids": True}]

    runner = run(m.local_experiment(script, sizes=(1, 2), metrics=metrics), local=True)

    assert runner.retries == ["MeasurementVoid"]
    assert [(t.reason, t.measured["lag"]) for t in runner.trials] == [("", 0), ("MetricBound", 9)]
