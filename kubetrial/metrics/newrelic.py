"""`newrelic` metrics: an NRQL query over the trial's window, through the NerdGraph API.

NerdGraph takes only POST, so requests leave from this process, not by way of the surroundings.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import httpx

from kubetrial.files.templates.model import Window
from kubetrial.metrics.model import MetricProblem, Misconfigured, NoValue, Outage, excerpt
from kubetrial.metrics.numbers import AGGREGATORS, to_number
from kubetrial.metrics.query import MetricQuery, MetricValue
from kubetrial.metrics.remote import JsonServer, from_environment, keys_from_environment, parse_url
from kubetrial.spec import Metric
from kubetrial.spec.objects import dig

Row = dict[str, Any]

_KEYS = {"API-Key": ("NEW_RELIC_API_KEY",)}
_REGIONS = {"US": "https://api.newrelic.com/graphql", "EU": "https://api.eu.newrelic.com/graphql"}
_GRAPHQL = """query ($account: Int!, $nrql: Nrql!) {
  actor { account(id: $account) { nrql(query: $nrql, timeout: 25) { results } } }
}"""
_PASSING_TROUBLE = ("TIMEOUT", "SERVER_ERROR", "INTERNAL_SERVER_ERROR", "TOO_MANY_REQUESTS")
_BOOKKEEPING = ("beginTimeSeconds", "endTimeSeconds", "inspectedCount", "timestamp", "facet")
_QUOTED_OR_COMMENT = re.compile(r"'(?:\\.|[^'\\])*'|`[^`]*`|(?:--|//).*|/\*(?s:.*?)\*/")


def check(metric: Metric) -> None:
    keys_from_environment(metric, _KEYS)
    _account()
    if not metric.url:
        _regional_url()


def read(metric_query: MetricQuery) -> MetricValue:
    url = (
        parse_url(metric_query.render(metric_query.metric.url))
        if metric_query.metric.url
        else _regional_url()
    )
    remote = JsonServer.at(
        metric_query, "New Relic", url.join("graphql") if url.path == "/" else url, _KEYS
    )
    account = _account()
    metric_query.await_ingestion()
    return metric_query.read(partial(_evaluate, metric_query, remote, account))


def _account() -> int:
    account = from_environment("NEW_RELIC_ACCOUNT_ID")
    if not account.isdecimal():
        raise Misconfigured("the account is unknown", "Set NEW_RELIC_ACCOUNT_ID to its number")
    return int(account)


def _regional_url() -> httpx.URL:
    region = from_environment("NEW_RELIC_REGION").upper() or "US"
    if region not in _REGIONS:
        raise Misconfigured(f"NEW_RELIC_REGION is {region}", "Set it to US or EU, or give a `url`")
    return parse_url(_REGIONS[region])


def _evaluate(metric_query: MetricQuery, remote: JsonServer, account: int, query: str) -> float:
    rows = _rows(remote, account, _within(metric_query.window, query))
    buckets = {row.get("beginTimeSeconds") for row in rows}
    facets = {str(row.get("facet")) for row in rows}
    if len(rows) > len(buckets) or len(facets) > 1:
        raise NoValue(
            f"'{excerpt(query)}' gives {len(rows)} rows", "Select one aggregate, without FACET"
        )
    values = [to_number(value) for value in map(_value, rows) if value is not None]
    if not values:
        raise NoValue(
            f"New Relic has no data for '{excerpt(query)}' in the trial's window",
            "Check its names and conditions, and that the trial outlasts the reporting interval",
        )
    return AGGREGATORS[metric_query.metric.aggregator or "avg"](values)


def _within(window: Window, query: str) -> str:
    """The query, with whichever ends of the window it does not set itself."""
    words = _QUOTED_OR_COMMENT.sub(" ", query).upper().split()
    ends = {"SINCE": window.start, "UNTIL": window.end}
    clauses = [f"{k} {round(at.timestamp() * 1000)}" for k, at in ends.items() if k not in words]
    return "\n".join([query, *clauses])


def _rows(remote: JsonServer, account: int, nrql: str) -> list[Row]:
    answer = remote.post({"query": _GRAPHQL, "variables": {"account": account, "nrql": nrql}})
    if errors := dig(answer, "errors"):
        raise _failure(remote, errors[0] if isinstance(errors, list) else errors)
    rows = dig(answer, "data", "actor", "account", "nrql", "results")
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise Misconfigured(f"{remote} sent no results", "Check `url` and NEW_RELIC_ACCOUNT_ID")
    return rows


def _failure(remote: JsonServer, error: object) -> MetricProblem:
    """GraphQL reports errors in the body of a 200 reply."""
    message = excerpt(str(dig(error, "message", default=error)))
    if dig(error, "extensions", "errorClass") in _PASSING_TROUBLE and "Syntax" not in message:
        return Outage(f"{remote} failed: {message}", "Check its health and rate limits")
    return Misconfigured(
        f"New Relic rejected the query: {message}", "Check it, and the key's access to the account"
    )


def _value(row: Row) -> object:
    """The one result in a row, whose key NRQL derives from the SELECT clause."""
    facet = row.get("facet", [])
    labels = facet if isinstance(facet, list) else [facet]
    results = {key: value for key, value in row.items() if key not in _BOOKKEEPING}
    values = [
        value for value in _leaves(results) if not (isinstance(value, str) and value in labels)
    ]
    if len(values) > 1:
        raise NoValue(
            f"the query gives {len(values)} values, under {excerpt(', '.join(results))}",
            "Select only one",
        )
    return values[0] if values else None


def _leaves(value: object) -> Iterator[object]:
    """Functions such as `percentile` nest their results."""
    if isinstance(value, dict):
        for inner in value.values():
            yield from _leaves(inner)
    else:
        yield value
