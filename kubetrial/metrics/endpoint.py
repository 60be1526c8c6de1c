"""`jsonpath` metrics: a number from a JSON document that the application serves.

The server is part of what is being tested, so its silence or its errors count against the trial.
"""

import json
from functools import partial

import httpx

from kubetrial.metrics.documents import JsonPath
from kubetrial.metrics.model import MetricProblem, Misconfigured, NoValue, excerpt
from kubetrial.metrics.numbers import to_number
from kubetrial.metrics.query import MetricQuery, MetricValue
from kubetrial.metrics.remote import Denied, JsonServer, first_to_answer, parse_url, service_urls

_TIMEOUT = 10


def read(metric_query: MetricQuery) -> MetricValue:
    document = first_to_answer(_urls(metric_query), partial(_download, metric_query))
    return metric_query.read(partial(_find, document))


def _urls(metric_query: MetricQuery) -> list[httpx.URL]:
    metric = metric_query.metric
    if metric.url:
        return [parse_url(metric_query.render(metric.url))]
    if metric.selector is None:
        raise Misconfigured("it has no address", "Give a `url`, or a `selector` for a Service")
    return service_urls(metric_query, metric.selector)


def _download(metric_query: MetricQuery, url: httpx.URL) -> object:
    remote = JsonServer.at(metric_query, "the endpoint", url, timeout=_TIMEOUT)
    try:
        return remote.get()
    except Denied:
        raise
    except MetricProblem as problem:
        raise NoValue(
            problem.cause, "Check the address, and that it serves JSON once the Job has ended"
        ) from None


def _find(document: object, query: str) -> float:
    path = JsonPath(query)
    matches = path.find(document)
    if not matches:
        raise NoValue(
            f"{path} matches nothing in {excerpt(json.dumps(document, ensure_ascii=False))}",
            "Check the path against the reply",
        )
    return to_number(path.only(matches))
