"""Datadog and New Relic, against local servers that answer as their API references describe."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.files.templates.model import Window
from kubetrial.metrics import Reply, check_sources, transport
from kubetrial.waiting import Stop
from tests.metrics.support import BRIEF, START, experiment_with

DATADOG = {"type": "datadog", "query": "avg:web.latency{cpu:{{ values.cpu }}}"}
NEW_RELIC = {"type": "newrelic", "query": "SELECT average(duration) FROM Transaction"}
ENVIRONMENT = {
    "DD_API_KEY": "datadog-api-key",
    "DATADOG_APP_KEY": "datadog-app-key",
    "NEW_RELIC_API_KEY": "new-relic-key",
    "NEW_RELIC_ACCOUNT_ID": "42",
}


@pytest.fixture(autouse=True)
def _keys(_loopback_only, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def timeseries(*series):
    def reply(request):
        keys = request.headers["DD-API-KEY"], request.headers["DD-APPLICATION-KEY"]
        if keys != ("datadog-api-key", "datadog-app-key"):
            return 403, {"errors": ["Forbidden"]}
        if (request.method, request.path) != ("GET", "/api/v1/query"):
            return 404, {"errors": ["Not found"]}
        start = int(request.query["from"]) * 1000.0
        lists = [[[start + 20_000 * n, value] for n, value in enumerate(s)] for s in series]
        return 200, {"status": "ok", "series": [{"pointlist": points} for points in lists]}

    return reply


def results(*rows):
    def reply(request):
        if request.headers["API-Key"] != "new-relic-key":
            return 401, {"errors": [{"message": "Invalid API key"}]}
        if (request.method, request.path) != ("POST", "/graphql"):
            return 404, ""
        return 200, {"data": {"actor": {"account": {"nrql": {"results": rows}}}}}

    return reply


def graphql_error(kind, message):
    return 200, {"data": None, "errors": [{"message": message, "extensions": {"errorClass": kind}}]}


@pytest.mark.parametrize(
    ("aggregator", "values", "value"),
    [
        (None, [2, None, 4], 3),
        ("last", [2, 4, None], 4),
        ("min", [2, 4], 2),
        ("max", [-2, -4], -2),
        ("sum", [2, 4], 6),
    ],
)
def test_datadog_points_are_combined_without_nulls(place, serve, aggregator, values, value):
    metric = DATADOG | {"url": serve(timeseries(values)).url, "aggregator": aggregator}
    assert place.measure(metric).value == value


@pytest.mark.parametrize(
    ("site", "host"), [("", "api.datadoghq.com"), ("datadoghq.eu", "api.datadoghq.eu")]
)
def test_datadog_is_asked_about_the_window_at_its_site(place, serve, monkeypatch, site, host):
    monkeypatch.setenv("DD_SITE", site)
    server = serve(timeseries([1]))
    place.routes[host] = server.url
    place.measure(DATADOG)
    query = {"query": "avg:web.latency{cpu:250}", "from": "1714564800", "to": "1714564890"}
    assert server.requests[0].query == query


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        ([{"average.duration": 0.25}], 0.25),
        ([{"percentile.duration": {"95": 2}}], 2),
        ([{"facet": "web", "appName": "web", "count": 3}], 3),
        ([{"beginTimeSeconds": n, "count": v} for n, v in enumerate([2, None, 6])], 4),
    ],
)
def test_new_relic_results(place, serve, rows, value):
    assert place.measure(NEW_RELIC | {"url": serve(results(*rows)).url}).value == value


@pytest.mark.parametrize(
    ("query", "added"),
    [
        ("SELECT max(a) FROM B WHERE c = ' since '", "\nSINCE 1714564800000\nUNTIL 1714564890000"),
        ("SELECT max(a) FROM B since 1 hour ago", "\nUNTIL 1714564890000"),
    ],
)
def test_new_relic_is_asked_about_the_window(place, serve, query, added):
    server = serve(results({"max.a": 1}))
    place.measure(NEW_RELIC | {"url": server.url, "query": query})
    variables = json.loads(server.requests[0].body)["variables"]
    assert variables == {"account": 42, "nrql": query + added}


@pytest.mark.parametrize(("region", "host"), [("", "api"), ("eu", "api.eu")])
def test_new_relic_is_asked_in_its_region(place, monkeypatch, region, host):
    monkeypatch.setenv("NEW_RELIC_REGION", region)
    monkeypatch.setattr(transport, "post", lambda *_: Reply(403, b""))
    with pytest.raises(InputError, match=f"https://{host}.newrelic.com/graphql answered 403"):
        place.measure(NEW_RELIC)


@pytest.mark.parametrize(
    ("metric", "reply", "error", "cause"),
    [
        (DATADOG, timeseries(), TrialFailure, "no data"),
        (DATADOG, timeseries([None]), TrialFailure, "no data"),
        (DATADOG, timeseries([1], [2]), TrialFailure, "gives 2 series"),
        (DATADOG, (200, {"status": "error", "error": "Error parsing query"}), InputError, "pars"),
        (DATADOG, (200, [1]), InputError, "did not answer as Datadog does"),
        (DATADOG, (403, {"errors": ["Forbidden"]}), InputError, "credentials"),
        (DATADOG, (429, {"errors": ["Too many requests"]}), InfrastructureFault, "answered 429"),
        (NEW_RELIC, results(), TrialFailure, "no data"),
        (NEW_RELIC, results({"average.duration": None}), TrialFailure, "no data"),
        (NEW_RELIC, results({"count": 1}, {"count": 2}), TrialFailure, "gives 2 rows"),
        (NEW_RELIC, results({"min": 1, "max": 2}), TrialFailure, "2 values, under min, max"),
        (NEW_RELIC, graphql_error("INVALID_INPUT", "NRQL Syntax Error"), InputError, "Syntax"),
        (NEW_RELIC, graphql_error("TIMEOUT", "too slow"), InfrastructureFault, "too slow"),
        (NEW_RELIC, (200, {"data": {"actor": {"account": None}}}), InputError, "ACCOUNT_ID"),
    ],
)
def test_each_failure_is_blamed_on_the_right_party(place, serve, metric, reply, error, cause):
    with pytest.raises(error, match=cause):
        place.measure(metric | {"url": serve(reply).url})


def test_late_data_uses_attempts_and_an_outage_does_not(place, serve):
    server = serve(*[(503, "")] * 4, timeseries(), timeseries([5]))
    found = place.measure(DATADOG | {"url": server.url}, timeout=replace(BRIEF, outage=60))
    assert (found.value, found.attempts_remaining) == (5, 1)


def test_ingestion_is_waited_for_once(place, serve):
    first = DATADOG | {"name": "a", "url": serve(timeseries([1])).url}
    second = NEW_RELIC | {"name": "b", "url": serve(results({"count": 2})).url}
    window = Window(START, datetime.now(UTC))
    found = place.collect(first, second, window=window, timeout=replace(BRIEF, ingestion=0.2))
    assert [measurement.value for measurement in found] == [1, 2]
    assert len(place.stop.pauses) <= 1


def test_nothing_is_asked_before_the_window_is_ingested(place):
    place.stop.sleep = lambda seconds: place.stop.pauses.append((seconds, len(place.asked)))
    window = Window(START, datetime(2100, 1, 1, tzinfo=UTC))
    with pytest.raises(InfrastructureFault):
        place.measure(DATADOG, window=window, timeout=replace(BRIEF, ingestion=60, outage=0))
    assert place.stop.pauses[0] == (60, 0)


def test_every_missing_key_is_reported_before_the_run(monkeypatch):
    experiment = experiment_with(DATADOG | {"name": "a"}, NEW_RELIC | {"name": "b"})
    check_sources(experiment)
    monkeypatch.delenv("DATADOG_APP_KEY")
    monkeypatch.setenv("NEW_RELIC_ACCOUNT_ID", "mine")
    with pytest.raises(InputError, match=r"'a'.*DATADOG_APP_KEY.*\n.*'b'.*NEW_RELIC_ACCOUNT_ID"):
        check_sources(experiment)


def test_a_key_can_come_from_a_header(place, serve, monkeypatch):
    monkeypatch.delenv("DD_API_KEY")
    place.secrets["datadog"] = "datadog-api-key"
    headers = [{"name": "dd-api-key", "valueFrom": {"block": "datadog"}}]
    metric = DATADOG | {"url": serve(timeseries([1])).url, "headers": headers}
    check_sources(experiment_with(metric))
    assert place.measure(metric).value == 1


def test_datadogs_rate_limit_is_waited_for_as_long_as_it_says(place, serve, monkeypatch):
    monkeypatch.setattr(Stop, "sleep", lambda stop, seconds: None)
    limited = 429, {"errors": ["Too many requests"]}, {"X-RateLimit-Reset": "900"}
    server = serve(limited, timeseries([2]))

    assert place.measure(DATADOG | {"url": server.url}).value == 2
    assert (place.stop.pauses, len(server.requests)) == ([900], 2)


def test_a_rate_limit_that_resets_too_late_is_not_asked_again(place, serve):
    server = serve((429, {}, {"X-RateLimit-Reset": "7200"}))

    with pytest.raises(InfrastructureFault, match="resets in 7200 s"):
        place.measure(DATADOG | {"url": server.url})
    assert len(server.requests) == 1
