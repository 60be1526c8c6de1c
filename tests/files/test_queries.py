"""PromQL and JSON paths are looked at with no server. Files with doubtful ones stay valid."""

import pytest

from kubetrial.files import read_experiment
from tests.support import manifests as m


def warnings_about(kind, query):
    address = {} if kind == "log" else {"url": "http://server"}
    metric = {"name": "value", "type": kind, "query": query, **address}
    return "\n".join(read_experiment(m.local_experiment(metrics=[metric])).warnings)


@pytest.mark.parametrize(
    ("kind", "query", "said"),
    [
        ("prometheus", "sum(rate(a[1m])", "not PromQL"),
        ("prometheus", "rate(a)", "not PromQL"),
        ("prometheus", "a[1m]", "gives a range"),
        ("jsonpath", "{.a[}", "not a JSON path"),
        ("log", "{.a}{.b}", "not a JSON path"),
    ],
)
def test_a_malformed_query_is_warned_of(kind, query, said):
    assert said in warnings_about(kind, query)


@pytest.mark.parametrize(
    ("kind", "query"),
    [
        ("prometheus", 'sum(rate(a{size="{{ values.size }}"}[1m]))'),
        ("prometheus", "(" * 5000 + "1" + ")" * 5000),
        ("jsonpath", r"{.results.4.p99\.9}"),
        ("log", r"\{(\d+)"),
    ],
    ids=["templated", "too deep to parse", "path", "pattern"],
)
def test_other_queries_are_not(kind, query):
    assert "the query" not in warnings_about(kind, query)
