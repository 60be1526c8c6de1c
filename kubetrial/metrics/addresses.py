"""Where a metric's server is: at its `url`, or behind the Services that its selector matches."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import httpx

from kubetrial.metrics.problems import MetricProblem, Misconfigured
from kubetrial.metrics.query import MetricQuery
from kubetrial.objects import Object, dig
from kubetrial.spec import Selector

T = TypeVar("T")


def parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass  # neither the text nor the error is shown, as either may hold a password
    raise Misconfigured("its address is not a URL", "Write `url` as http://HOST:PORT/PATH")


def shown(url: httpx.URL) -> str:
    """The address without the parts that can hold credentials."""
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"


def service_urls(metric_query: MetricQuery, selector: Selector) -> list[httpx.URL]:
    metric = metric_query.metric
    services = metric_query.environment.services(selector)
    if not services:
        raise Misconfigured(
            f"no Service in namespace {metric_query.trial.namespace} "
            f"matches {selector.to_object()}",
            "Correct `selector`, or give a `url`",
        )
    path = "/" + metric.path.removeprefix("/")
    urls = [
        parse_url(f"{metric.scheme}://{_host(service, metric_query.trial.namespace)}:{port}{path}")
        for service in services
        for port in _ports(service, metric.port)
    ]
    if not urls:
        names = ", ".join(service["metadata"]["name"] for service in services)
        raise Misconfigured(
            f"Service {names} has no TCP port {metric.port or 'at all'}",
            "Set `port` to the name or number of one of its ports",
        )
    return urls


def first_to_answer(urls: Sequence[httpx.URL], ask: Callable[[httpx.URL], T]) -> T:
    """Ask each address in turn. The file is to blame only if that is the verdict at all of them."""
    problems = []
    for url in urls:
        try:
            return ask(url)
        except MetricProblem as problem:
            problems.append(problem)
    verdict = next((p for p in problems if not isinstance(p, Misconfigured)), problems[0])
    verdict.cause = "; ".join(problem.cause for problem in problems)
    raise verdict


def _host(service: Object, namespace: str) -> str:
    metadata = service["metadata"]
    return f"{metadata['name']}.{metadata.get('namespace') or namespace}.svc"


def _ports(service: Object, wanted: int | str | None) -> list[int]:
    if wanted and str(wanted).isdecimal():
        return [int(wanted)]  # a headless Service need not declare it
    ports = [
        p for p in dig(service, "spec", "ports", default=()) if p.get("protocol", "TCP") == "TCP"
    ]
    return [port["port"] for port in ports if not wanted or port.get("name") == wanted]
