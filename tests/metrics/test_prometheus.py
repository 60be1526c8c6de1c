"""Finding Prometheus, reading its refusals, and working out which series a query reads."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.metrics.prometheus.promql import selections
from tests.metrics.support import BUILTIN, service

CONSTANT = {"type": "prometheus", "query": "2 * 3"}
SIX = (200, {"status": "success", "data": {"resultType": "scalar", "result": [1, "6"]}})
OURS = "optimize-lab-prometheus.lab.svc:9090"


@pytest.mark.parametrize(
    ("trial", "url", "address"),
    [
        (BUILTIN, "", OURS),
        (BUILTIN, "http://optimize-default-prometheus.default.svc.cluster.local:9090", OURS),
        (BUILTIN, "http://redsky-my-app-prometheus:9090/", OURS),
        (BUILTIN | {"targetNamespace": "app"}, "", "optimize-app-prometheus.app.svc:9090"),
        (
            BUILTIN,
            "http://optimize-a-prometheus.corp.example",
            "optimize-a-prometheus.corp.example",
        ),
        ({}, "http://optimize-default-prometheus:9090", "optimize-default-prometheus:9090"),
        ({}, "", "monitoring.lab.svc:9090"),
    ],
)
def test_which_server_is_asked(place, serve, trial, url, address):
    place.known_services = [service("monitoring", {"app": "prometheus"}, push=9091, web=9090)]
    place.routes = {address: serve(SIX).url, "monitoring.lab.svc:9091": serve((404, "")).url}
    assert place.measure(CONSTANT | {"url": url}, trial=trial).value == 6
    assert place.asked[-1].startswith(f"http://{address}/api/v1/query?")
    assert place.stop.pauses == []


def test_a_path_prefix_and_parameters_are_kept(place, serve):
    server = serve(SIX)
    place.measure(CONSTANT | {"url": f"{server.url}/mimir/?dedup=true"})
    assert server.requests[-1].path == "/mimir/api/v1/query"
    assert server.requests[-1].query == {
        "dedup": "true",
        "query": "2 * 3",
        "time": "1714564890.000",
    }


@pytest.mark.parametrize(
    ("reply", "error", "cause"),
    [
        ((503, "starting"), InfrastructureFault, "MetricSourceUnavailable: .* 503 starting"),
        ((401, ""), InputError, "credentials"),
        ((404, ""), InputError, "Check the address"),
        ((200, {"hello": 1}), InputError, "did not answer as one does"),
        ((422, {"error": "many-to-many matching"}), TrialFailure, "many-to-many"),
    ],
)
def test_each_refusal_is_blamed_on_the_right_party(place, serve, reply, error, cause):
    with pytest.raises(error, match=cause):
        place.measure(CONSTANT | {"url": serve(reply).url})


def test_a_port_that_is_down_outweighs_one_that_is_not_prometheus(place, serve):
    place.known_services = [service("monitoring", {"app": "prometheus"}, push=9091, web=9090)]
    place.routes["monitoring.lab.svc:9091"] = serve((404, "")).url
    with pytest.raises(InfrastructureFault, match=r"9091/ answered 404; .*9090/ is unreachable"):
        place.measure(CONSTANT)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("(1 + 2) / 1000", []),
        ("scalar(a) / -a", [("a", 0)]),
        ('sum by (x) (rate(a{b!~"c",d!="e"}[90s]))', [('a{b!~"c",d!="e"}', 90)]),
        ("max_over_time(rate(a[1m])[5m:])", [("a", 360)]),
        ("topk(scalar(k), last_over_time(a[1h]))", [("k", 0), ("a", 0)]),
        ("a offset 1d + b @ 1000 + c @ end()", [("c", 0)]),
    ],
)
def test_the_series_that_a_query_reads(query, expected):
    assert [(str(selection), selection.reach) for selection in selections(query)] == expected


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.text("a.\\\"'{},\né", max_size=8))
def test_any_label_value_is_written_back_unchanged(value):
    query = f"a{{b={json.dumps(value, ensure_ascii=False)}}}"
    assert [str(selection) for selection in selections(query)] == [query]
