"""`jsonpath` metrics: a number from a JSON document that the application serves.

The server is part of what is being tested, so its silence or its errors count against the trial.
"""

import json
from functools import partial

import httpx

from kubetrial.metrics.addresses import first_to_answer, parse_url, service_urls
from kubetrial.metrics.inquiry import Inquiry, Reading
from kubetrial.metrics.numbers import to_number
from kubetrial.metrics.paths import Path
from kubetrial.metrics.problems import Misconfigured, NoValue, Problem, excerpt
from kubetrial.metrics.remote import Denied, Remote

_TIMEOUT = 10


def read(inquiry: Inquiry) -> Reading:
    document = first_to_answer(_urls(inquiry), partial(_download, inquiry))
    return inquiry.read(partial(_find, document))


def _urls(inquiry: Inquiry) -> list[httpx.URL]:
    metric = inquiry.metric
    if metric.url:
        return [parse_url(inquiry.render(metric.url))]
    if metric.selector is None:
        raise Misconfigured("it has no address", "Give a `url`, or a `selector` for a Service")
    return service_urls(inquiry, metric.selector)


def _download(inquiry: Inquiry, url: httpx.URL) -> object:
    remote = Remote.at(inquiry, "the endpoint", url, timeout=_TIMEOUT)
    try:
        return remote.get()
    except Denied:
        raise
    except Problem as problem:
        raise NoValue(
            problem.cause, "Check the address, and that it serves JSON once the Job has ended"
        ) from None


def _find(document: object, query: str) -> float:
    path = Path(query)
    matches = path.find(document)
    if not matches:
        raise NoValue(
            f"{path} matches nothing in {excerpt(json.dumps(document, ensure_ascii=False))}",
            "Check the path against the reply",
        )
    return to_number(path.only(matches))
