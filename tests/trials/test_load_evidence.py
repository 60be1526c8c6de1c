"""A load that proves nothing gives no values, and one that fares worse says how."""

import json

import pytest

from kubetrial.errors import InputError
from kubetrial.kube.usage import UsageReading
from kubetrial.kube.usage.workloads import received_bytes
from kubetrial.spec.load_report import Answer, LoadReport, Route
from kubetrial.spec.trial import LoadSummary
from kubetrial.spec.usage import ContainerUsage
from kubetrial.store import TrialRecord
from kubetrial.trials.load_evidence import why_it_proves_nothing
from tests.support import manifests as m
from tests.support.runs import run


def problem_of(report=None, **used):
    usage = ContainerUsage(workload="web", kind="Deployment", container="web", **used)
    fields = {"load": LoadSummary(description="a load"), "load_report": report, "usage": [usage]}
    return why_it_proves_nothing(TrialRecord(number=1, role="baseline", assignments={}, **fields))


@pytest.mark.parametrize(
    ("sent", "received", "millicores", "has_missed"),
    [
        (5000, 40, 300, True),
        (5000, 2000, 1, False),
        (5000, None, 0, False),
        (None, 40, 3, True),
        (None, 40, 300, False),
        (None, 900, 3, False),
    ],
)
def test_the_pods_own_counters_show_a_load_that_missed(sent, received, millicores, has_missed):
    report = sent and LoadReport(sent_bytes=sent)

    problem = problem_of(report, received_bytes=received, cpu_millicores=millicores)

    assert ("did not reach" in (problem or "")) == has_missed


def test_probes_are_no_load_and_pods_that_were_not_sampled_count_like_the_others():
    probe = {"httpGet": {"port": 80, "path": "/healthz"}, "periodSeconds": 1}
    pods = [{"spec": {"containers": [{"name": "web", "readinessProbe": probe}]}}] * 40

    assert received_bytes(pods, [UsageReading(received_bytes=30 * 118)] * 8, 30) == 0
    assert received_bytes(pods, [UsageReading(received_bytes=30 * 120 + 50)] * 8, 30) == 2000


@pytest.mark.parametrize(
    ("answers", "target"),
    [
        ([(302, "/login", 25)], "/login"),
        ([(301, "/dashboard", 25)], "/dashboard"),
        ([(200, "/users/sign_in", 20), (200, "", 5)], "/users/sign_in"),
        ([(200, "/login", 5), (200, "", 20)], None),
        ([(200, "/authors", 25)], None),
        ([(302, "/a", 20), (302, "/b", 5)], None),
        ([(302, "/pictures/*", 25)], None),
    ],
)
def test_requests_that_are_turned_away_prove_nothing(answers, target):
    kinds = [Answer(status=status, redirect=to, count=count) for status, to, count in answers]

    problem = problem_of(LoadReport(routes={"GET /": Route(answers=kinds)}))

    assert f"redirected to {target}," in problem if target else problem is None


def experiment(*reports, **fields):
    """Local trials, each of which prints its report. The first is the baseline."""
    cases = " ".join(f"{n}) echo 'load_report={r}';;" for n, r in enumerate(reports, 1))
    compared = {"name": "slow", "type": "load", "query": "slowRoutes", "optimize": False, "max": 0}
    metrics = [{"name": "size", "type": "log", "query": r"size=(\d)", "max": 3}, compared | fields]
    script = f"echo size=$SIZE; case $SIZE in {cases} esac"
    return m.local_experiment(script, range(1, len(reports) + 1), metrics=metrics)


def exports(milliseconds, **fields):
    route = {"requests": 20, "latencies": [[milliseconds, 20]]}
    return json.dumps({"routes": {"GET /export": route}} | fields)


def test_a_file_bounds_routes_by_the_stored_baseline_and_failures_are_named():
    failing = {"failures": {"check has a name": 2}, "crossedThresholds": ["checks rate==1"]}
    reports = [exports(100), exports(250, **failing), exports(900), exports(100, **failing)]
    reports += [exports(100, timesReplies=False), exports(-1)]

    trials = run(experiment(*reports, slowdown={"percent": 200}), local=True).trials

    named = "what failed: check has a name (2 of 20 requests), threshold checks rate==1"
    by_size = {trial.assignments["size"]: (trial.reason, trial.message) for trial in trials}
    assert [by_size[size] for size in "1234"] == [
        ("", ""),
        ("", named),
        (
            "MetricBound",
            "slow is 1, above its max of 0; "
            "GET /export takes 900 ms, against the baseline's 100 ms",
        ),
        ("MetricBound", f"size is 4, above its max of 3; {named}"),
    ]
    assert by_size["5"][0] == "LoadProvesNothing"
    assert "`load_report` is wrong at routes.GET /export.latencies.0.0" in by_size["6"][1]


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"query": "p99"}, "write one of slowRoutes, slowTail, unlikeAnswers"),
        ({"query": "unlikeAnswers", "slowdown": {"percent": 1}}, "`slowdown` has no effect"),
        ({"slowdown": {"percent": -1}}, "percent"),
    ],
)
def test_a_load_metric_that_is_wrong_is_refused(fields, problem):
    with pytest.raises(InputError, match=problem):
        run(experiment(exports(1), exports(1), **fields), local=True)


def test_a_load_that_proves_nothing_on_the_baseline_is_not_blamed_on_the_change():
    document = json.loads(experiment(*[exports(100, timesReplies=False)] * 2))
    document["spec"] |= {"budget": 1, "search": {"candidate": {"size": "2"}}}

    ran = run(json.dumps(document) + "\n", local=True, confirm=2)

    assert [trial.reason for trial in ran.trials] == ["LoadProvesNothing"]
    assert "needs a threshold of its own" in ran.trials[0].message
