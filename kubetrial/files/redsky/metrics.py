"""Brings a metric from any layout to the model's, and reports fields that do not apply."""

from collections import Counter
from typing import get_args
from urllib.parse import parse_qsl, urlencode

from kubetrial.files.problems import Problems
from kubetrial.files.syntax import Node, suggestion
from kubetrial.spec.metric import Aggregator

_REMOTE = {"bearerToken", "headers", "url"}
_SERVICE = ("path", "port", "scheme", "selector")
_FIELDS = {
    "cost": {"cost"},
    "datadog": {*_REMOTE, "aggregator"},
    "jsonpath": {*_REMOTE, *_SERVICE},
    "kubernetes": {"target"},
    "load": {"slowdown"},
    "log": {"aggregator", "container", "optional"},
    "newrelic": {*_REMOTE, "aggregator"},
    "prometheus": {*_REMOTE, *_SERVICE},
}
_SPECIFIC = {field for fields in _FIELDS.values() for field in fields}


def upgrade_metric(metric: Node, problems: Problems) -> None:
    for key in ("port", "scheme"):  # Go writes these when they are unset
        if metric.get(key).value in (0, ""):
            del metric.fields[key]
    kind = metric.get("type").value or "kubernetes"
    if kind == "pods" or (kind == "kubernetes" and _selects_pods(metric)):
        _target_pods(metric)
    if kind in ("local", "pods"):
        kind = metric.fields["type"].value = "kubernetes"
    if kind == "datadog":
        _take_aggregator(metric, problems)
    if "scheme" in metric.fields:
        metric.fields["scheme"].value = metric.get("scheme").value.lower()
    if not any(node.path == (*metric.path, "type") for node in problems.faulty):
        _drop_unused(metric, kind, problems)


def number_namesakes(metrics: list[Node], problems: Problems) -> None:
    """The old controller let metrics share a name, but results are stored by name."""
    written = {metric.get("name").value for metric in metrics}
    seen: Counter[str] = Counter()
    for name in (metric.get("name") for metric in metrics):
        seen[name.value] += 1
        numbered = f"{name.value}_{seen[name.value]}"
        if name.value and seen[name.value] > 1 and numbered not in written:
            problem = f"two metrics are called `{name.value}`, so this one becomes `{numbered}`"
            problems.warn(name, f"{problem}; rename it")
            name.value = numbered


def _selects_pods(metric: Node) -> bool:
    return "selector" in metric.fields and not {"path", "port", "target"} & metric.fields.keys()


def _target_pods(metric: Node) -> None:
    if "target" in metric.fields:
        return
    selector = metric.fields.pop("selector", metric.child("selector", {}))
    selector.fields["apiVersion"] = selector.child("apiVersion", "v1")
    selector.fields["kind"] = selector.child("kind", "PodList")
    metric.fields["target"] = selector


def _take_aggregator(metric: Node, problems: Problems) -> None:
    given = [metric.fields.pop("scheme")] if "scheme" in metric.fields else []
    url = metric.get("url")
    address, _, query = (url.value or "").partition("?")
    options = dict(parse_qsl(query))
    if "aggregator" in options:
        given.append(url.child("aggregator", options.pop("aggregator")))
        url.value = address + (f"?{urlencode(options)}" if options and address else "")
    for node in given:
        if node.value not in get_args(Aggregator):
            fix = suggestion(node.value, get_args(Aggregator))
            problems.error(node, f"there is no aggregator `{node.value}`; {fix}")
        elif metric.fields.setdefault("aggregator", node).value != node.value:
            problems.error(node, "the metric has two different aggregators; keep one")


def _drop_unused(metric: Node, kind: str, problems: Problems) -> None:
    for key in [key for key in metric.fields if key in _SPECIFIC]:
        node = metric.fields[key]
        if key not in _FIELDS[kind]:
            types = " or ".join(name for name, fields in _FIELDS.items() if key in fields)
            problem = f"has no effect on a {kind} metric; remove it, or set `type` to {types}"
        elif key in _SERVICE and metric.get("url").value:
            problem = "has no effect beside `url`; keep one of them"
        else:
            continue
        del metric.fields[key]
        if node.value:
            problems.warn(node, f"`{key}` {problem}")
