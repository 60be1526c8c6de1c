"""Finds the Prometheus that a trial's metric means."""

import re
from functools import partial

import httpx

from kubetrial.files.templates.trial import prometheus_service
from kubetrial.metrics.prometheus.client import Prometheus
from kubetrial.metrics.query import MetricQuery
from kubetrial.metrics.remote import JsonServer, first_to_answer, parse_url, service_urls
from kubetrial.spec import Selector

_BUILTIN_HOST = re.compile(r"(optimize|redsky)-[^.]+-prometheus(\.[^.]+(\.svc(\..*)?)?)?")
_USUAL_SERVICES = Selector(match_labels={"app": "prometheus"})


def connect(metric_query: MetricQuery) -> Prometheus:
    return first_to_answer(_urls(metric_query), partial(_greet, metric_query))


def _greet(metric_query: MetricQuery, url: httpx.URL) -> Prometheus:
    builtin = url.host == _builtin_host(metric_query)
    server = Prometheus(JsonServer.at(metric_query, "Prometheus", url), builtin)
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
