"""Which unit a value is shown with, and how many digits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial import load_experiment
from kubetrial.report import told_apart
from kubetrial.report.findings import Findings
from kubetrial.report.units import Units
from kubetrial.search import Recommendation
from kubetrial.store import Database, Experiments
from kubetrial.trials.compatibility import measuring
from tests.support import manifests as m
from tests.support import results


def experiment(container=None, metric=None, **parameter):
    return load_experiment(
        m.experiment(
            None,
            parameters=[{"name": "size", "min": 1, "max": 80} | parameter],
            metrics=[{"name": "m", "query": "1"} | (metric or {})],
            patches=[m.container_patch(**container)] if container else [],
        )
    )


@pytest.mark.parametrize(
    ("container", "unit"),
    [
        ({"resources": {"limits": {"cpu": "{{ values.size }}m"}}}, "millicores"),
        ({"resources": {"limits": {"cpu": "{{ values.size }}"}}}, "cores"),
        ({"resources": {"limits": {"memory": "{{ values.size }}Gi"}}}, "GiB"),
        ({"resources": {"limits": {"memory": "{{ values.size * 64 }}Mi"}}}, ""),
        ({"args": ["-Xmx{{ values.size }}m -Dwait=80s"]}, "MiB"),
        ({"args": ["--timeout={{ values.size }}ms"]}, "ms"),
        ({"args": ["--ambiguous={{ values.size }}m"]}, ""),
        ({"args": ["{{ values.size }}s", "{{ values.size }}Mi"]}, ""),
    ],
)
def test_a_parameter_has_the_unit_that_the_patches_give_its_own_value(container, unit):
    assert Units.of(experiment(container)).parameters == {"size": unit}


@pytest.mark.parametrize(
    ("metric", "unit"),
    [
        ({"name": "p95_ms"}, "ms"),
        ({"name": "errors-percent"}, "%"),
        ({"name": "rowsPerSecond"}, "rows/s"),
        ({"name": "items"}, ""),
        ({"name": "s"}, ""),
        ({"name": "cost", "minimize": True}, "a month"),
        ({"name": "p95_ms", "unit": "widgets"}, "widgets"),
        ({"query": "{{ duration(start_time, completion_time) }}"}, "s"),
        ({"query": '{{ cpu_requests("app=web") }}'}, "cores"),
        ({"query": '{{ memory_requests("app=web") / 1024 }}'}, ""),
    ],
)
def test_a_metric_has_the_unit_of_its_file_its_query_or_its_name(metric, unit):
    assert list(Units.of(experiment(metric=metric)).metrics.values()) == [unit]


def test_a_unit_that_is_inferred_from_a_name_converts_nothing():
    document = load_experiment(m.local_experiment()).to_object()
    document["spec"]["metrics"] = [{"name": "p95_ms", "type": "log", "query": r"p95=(\S+)"}]

    (metric,) = load_experiment(document).spec.metrics

    assert (metric.shown_unit, metric.time_unit) == ("ms", None)


def test_only_a_unit_that_converts_invalidates_results():
    log = {"type": "log", "query": "t=(.*)"}
    plain = measuring(experiment(metric=log))

    assert measuring(experiment(metric=log | {"unit": "rows"}, unit="MiB")) == plain
    assert measuring(experiment(metric=log | {"unit": "ms"})) != plain


def test_a_value_just_over_its_bound_gets_just_enough_digits():
    assert told_apart(100.0412, 100.0) == ("100.04", "100")
    assert told_apart(250.123, 100.0) == ("250.1", "100")


@settings(derandomize=True)
@given(st.floats(-1e15, 1e15), st.floats(1e-15, 10))
def test_the_digits_shown_keep_the_order(bound, excess):
    value = bound + abs(bound) * excess
    shown, limit = map(float, told_apart(value, bound))

    assert (shown > limit) == (value > bound)


@pytest.mark.parametrize(
    ("bound", "words"),
    [
        ({"maxIncrease": 2000, "tolerance": 1}, "at most baseline + 2000% or 1 ms"),
        ({"maxIncrease": 0, "tolerance": 90}, "at most baseline + 90 ms"),
        ({"maxDecrease": 0}, "at least baseline - 0"),
    ],
)
def test_a_relative_bound_names_only_the_margins_that_it_has(bound, words):
    latency = results.LATENCY | {"optimize": False, "unit": "ms"} | bound
    sizing = results.sizing(budget=4, metrics=[results.COST, latency])
    trials = results.store(sizing, results.searched(sizing, 4), conclude=True)
    (record,) = Experiments(Database()).matching(name=sizing.name)
    findings = Findings(record, trials, Recommendation.model_validate(record.recommendation))

    assert findings.verdict.comparison[-1][-1] == words
