"""`datadog` metrics: one series over the trial's window, from the v1 timeseries query API."""

import math
import re
from functools import partial

import httpx
from pydantic import BaseModel, ValidationError

from kubetrial.files.templates.model import Window
from kubetrial.metrics.model import Misconfigured, NoValue, Outage, excerpt
from kubetrial.metrics.numbers import AGGREGATORS, to_number
from kubetrial.metrics.query import MetricQuery, MetricValue
from kubetrial.metrics.remote import JsonServer, from_environment, keys_from_environment, parse_url
from kubetrial.spec import Metric

_KEYS = {
    "DD-API-KEY": ("DATADOG_API_KEY", "DD_API_KEY"),
    "DD-APPLICATION-KEY": ("DATADOG_APP_KEY", "DD_APP_KEY"),
}
_PASSING_TROUBLE = re.compile("timeout|timed out|internal error|rate limit", re.IGNORECASE)


class _Series(BaseModel, defer_build=True):
    """One series in Datadog's reply."""

    pointlist: list[tuple[float, float | None]] = []


class _Answer(BaseModel, defer_build=True):
    """The parts of Datadog's reply to a query that we read."""

    status: str
    error: str | None = None
    series: list[_Series] | None = None


def check(metric: Metric) -> None:
    keys_from_environment(metric, _KEYS)


def read(metric_query: MetricQuery) -> MetricValue:
    remote = JsonServer.at(metric_query, "Datadog", _url(metric_query), _KEYS)
    metric_query.await_ingestion()
    return metric_query.read(partial(_evaluate, metric_query, remote))


def _url(metric_query: MetricQuery) -> httpx.URL:
    if metric_query.metric.url:
        return parse_url(metric_query.render(metric_query.metric.url))
    site = from_environment("DD_SITE").removeprefix("app.") or "datadoghq.com"
    return parse_url(f"https://api.{site}")


def _evaluate(metric_query: MetricQuery, remote: JsonServer, query: str) -> float:
    series = _series(remote, metric_query.window, query)
    if len(series) > 1:
        raise NoValue(
            f"'{excerpt(query)}' gives {len(series)} series", "Narrow its scope, or remove `by`"
        )
    points = [point for one in series for point in one.pointlist]
    values = [to_number(value) for _, value in points if value is not None]
    if not values:
        raise NoValue(
            f"Datadog has no data for '{excerpt(query)}' in the trial's window",
            "Check its name and tags, and that the trial outlasts its reporting interval",
        )
    return AGGREGATORS[metric_query.metric.aggregator or "avg"](values)


def _series(remote: JsonServer, window: Window, query: str) -> list[_Series]:
    span = {"from": math.floor(window.start.timestamp()), "to": math.ceil(window.end.timestamp())}
    try:
        answer = _Answer.model_validate(remote.get("/api/v1/query", query=query, **span))
    except ValidationError:
        raise Misconfigured(f"{remote} did not answer as Datadog does", "Check `url`") from None
    if answer.status == "ok":
        return answer.series or []
    error = excerpt(answer.error or answer.status)
    if _PASSING_TROUBLE.search(error) and "pars" not in error:  # parse errors quote the query
        raise Outage(f"{remote} failed: {error}", "Check its health and rate limits")
    raise Misconfigured(f"Datadog rejected the query: {error}", "Correct it")
