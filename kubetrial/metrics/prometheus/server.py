"""Finds a metric's Prometheus, and speaks its HTTP API."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import httpx
from promql_parser import parse_duration

from kubetrial.files.templates.trial import prometheus_service
from kubetrial.metrics.model import MetricProblem, Misconfigured, NoValue, Outage, excerpt
from kubetrial.metrics.query import MetricQuery
from kubetrial.metrics.remote import JsonServer, first_to_answer, parse_url, service_urls
from kubetrial.spec import Selector
from kubetrial.spec.objects import dig

_BUILTIN_HOST = re.compile(r"(optimize|redsky)-[^.]+-prometheus(\.[^.]+(\.svc(\..*)?)?)?")
_USUAL_SERVICES = Selector(match_labels={"app": "prometheus"})


class Series(NamedTuple):
    """One element of a query's result."""

    labels: dict[str, str]
    value: float


class ScrapeTarget(NamedTuple):
    """Something that Prometheus scrapes, and when it last did."""

    last_scrape: float
    interval: float | None
    down: bool


@dataclass(frozen=True)
class PrometheusServer:
    """Asks one Prometheus for query results and for its targets."""

    remote: JsonServer
    builtin: bool

    def now(self) -> float:
        """The server's clock, by which its samples are stamped."""
        return self.instant("time()")[0].value

    def instant(self, query: str, at: float | None = None) -> list[Series]:
        """The query's result, of which a scalar is one series without labels."""
        kind, result = self._query(query, at)
        if kind == "scalar":
            return [Series({}, float(result[1]))]
        if kind != "vector":
            raise Misconfigured(
                f"'{excerpt(query)}' gives a {kind}",
                "Reduce it to a number, with a function such as avg_over_time",
            )
        # A native histogram has no `value`.
        return [Series(one["metric"], float(one.get("value", (0, "NaN"))[1])) for one in result]

    def sample_times(self, range_selector: str, at: float) -> list[list[float]]:
        """When each series was sampled."""
        _, result = self._query(range_selector, at)
        return [[time for time, _ in one.get("values", ())] for one in result]

    def targets(self) -> list[ScrapeTarget]:
        """What the server scrapes: nothing if it does not say, as Thanos and Mimir may not."""
        try:
            answer = self.remote.get("/api/v1/targets", state="active")
            targets = list(map(_target, dig(answer, "data", "activeTargets", default=())))
        except (MetricProblem, ValueError, LookupError):
            targets = []
        if self.builtin and not targets:
            raise Outage("the built-in Prometheus has found no targets", "Check its pod's log")
        return targets

    def _query(self, query: str, at: float | None) -> tuple[str, Any]:
        when = {} if at is None else {"time": f"{at:.3f}"}
        answer = self.remote.get("/api/v1/query", query=query, **when)
        if error := dig(answer, "error"):
            raise NoValue(f"{self.remote} failed: {excerpt(str(error))}", "Check the query")
        if (kind := dig(answer, "data", "resultType")) is None:
            raise Misconfigured(f"{self.remote} did not answer as one does", "Check the address")
        return kind, dig(answer, "data", "result", default=[])


def connect(metric_query: MetricQuery) -> PrometheusServer:
    return first_to_answer(_urls(metric_query), partial(_greet, metric_query))


def _greet(metric_query: MetricQuery, url: httpx.URL) -> PrometheusServer:
    builtin = url.host == _builtin_host(metric_query)
    server = PrometheusServer(JsonServer.at(metric_query, "Prometheus", url), builtin)
    server.now()
    return server


def _urls(metric_query: MetricQuery) -> list[httpx.URL]:
    metric, builtin = metric_query.metric, _builtin_host(metric_query)
    if metric.url:
        url = parse_url(metric_query.render(metric.url))
        # Files name the built-in server of the namespace in which their author ran them.
        means_builtin = builtin and _BUILTIN_HOST.fullmatch(url.host)
        return [url.copy_with(host=builtin) if means_builtin else url]
    if builtin and metric.selector is None:
        return [parse_url(f"http://{builtin}:9090")]
    return service_urls(metric_query, metric.selector or _USUAL_SERVICES)


def _builtin_host(metric_query: MetricQuery) -> str | None:
    if not any(task.builtin_prometheus for task in metric_query.experiment.trial.setup_tasks):
        return None
    namespace = metric_query.trial.target_namespace
    return f"{prometheus_service(namespace)}.{namespace}.svc"


def _target(target: dict[str, Any]) -> ScrapeTarget:
    interval = target.get("scrapeInterval")
    return ScrapeTarget(
        last_scrape=datetime.fromisoformat(target["lastScrape"]).timestamp(),
        interval=parse_duration(interval).total_seconds() if interval else None,
        down=target.get("health") == "down",
    )
