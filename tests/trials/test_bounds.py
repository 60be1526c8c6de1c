"""Stopping a trial that cannot meet its bound, and no other."""

import pytest

from kubetrial import load_experiment
from kubetrial.errors import TrialFailure
from kubetrial.files.templates import render_trial
from kubetrial.trials.backend import AttemptInputs
from kubetrial.trials.bounds import EarlyStop
from kubetrial.waiting import Stop
from tests.support import manifests as m
from tests.support.runs import run

SECONDS = "duration(start_time, completion_time)"


def stops(query, seconds, startup=None, offset=0, **bound):
    metrics = [{"name": "value", "query": f"{{{{ {query} }}}}", **bound}]
    source = m.experiment("shop", metrics=metrics, trial={"startTimeOffset": offset})
    experiment = load_experiment(source)
    trial = render_trial(experiment, {"size": "2"}, number=2, namespace="shop")
    inputs = AttemptInputs(experiment, trial, 2, "token", Stop(), print, experiment.spec.metrics)
    try:
        EarlyStop(inputs).check(seconds, startup)
    except TrialFailure:
        return True
    return False


@pytest.mark.parametrize(
    ("query", "bound", "too_soon", "certain"),
    [
        (SECONDS, {"max": 30}, 29, 31),
        (f"{SECONDS} * (values.size | int)", {"max": 30}, 14, 16),
        (f"1000 / {SECONDS}", {"min": 100}, 0, 11),
        (SECONDS, {"max": 30, "offset": 10}, 39, 41),
    ],
)
def test_a_trial_stops_once_more_time_cannot_help(query, bound, too_soon, certain):
    assert (stops(query, too_soon, **bound), stops(query, certain, **bound)) == (False, True)


def test_a_trial_goes_on_while_more_time_may_help():
    assert not stops(SECONDS, 1, min=30)
    assert not stops(f"1000 / {SECONDS}", 1, max=100)
    assert not stops(f"({SECONDS} - 60) | abs", 1, max=20)


def test_a_slow_start_needs_no_load_to_fail():
    assert [stops("startup_seconds", 0, s, max=10) for s in (None, 10, 11)] == [False, False, True]


def test_a_run_cuts_the_slow_trial_short_and_tells_the_job_its_bounds():
    metrics = [
        {"name": "seconds", "minimize": True, "query": f"{{{{ {SECONDS} }}}}", "max": 1.5},
        {"name": "told", "type": "log", "query": r"told=(\S+)", "optimize": False},
    ]
    script = 'echo "told=${KUBETRIAL_MAX_SECONDS:-0}"; [ $SIZE != 2 ] || sleep 600'

    trials = run(m.local_experiment(script, (0, 1, 2), metrics=metrics), local=True).trials

    baseline, quick, slow = sorted(trials, key=lambda trial: trial.assignments["size"])
    assert (baseline.measured["told"], quick.measured["told"]) == (0, 1.5)
    assert (slow.reason, slow.values) == ("MetricBound", ())
    assert "stopped early" in slow.message
