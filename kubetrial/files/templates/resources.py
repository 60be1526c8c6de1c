"""The helpers that tell what pods request, and how much of it they use.

The old controller asked Prometheus for requests, which took kube-state-metrics. We watch the pods
ourselves, so requests are plain numbers here, and only usage is left to PromQL, over cAdvisor's
series.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from kubetrial.files.templates.data import PlainFloat, spell
from kubetrial.files.templates.errors import MissingData, TemplateError
from kubetrial.files.templates.model import PodSpan, Window
from kubetrial.files.templates.selectors import TextSelector
from kubetrial.spec.objects import Object, dig, parse_quantity


def promql_range(window: Window) -> str:
    return f"{max(int(window.seconds + 0.5), 1)}s"


def resource_requests(pods: Any, weights: str) -> float:
    """Σ weight * request over the pods' regular containers, in thousandths of a core or a byte."""
    factors = _weights(weights)
    items = pods.get("items", [pods]) if isinstance(pods, dict) else pods
    if not isinstance(items, list) or not all(dig(pod, "spec", "containers") for pod in items):
        raise TemplateError(
            "resourceRequests needs pods; give the metric a `target` of kind PodList"
        )
    if not items:
        raise MissingData(
            "resourceRequests found no pods; check the labels in the metric's `target`"
        )
    return float(sum(w * 1000 * _request(pod, name) for pod in items for name, w in factors))


def _weights(text: str) -> list[tuple[str, Decimal]]:
    try:
        pairs = [term.split("=") for term in text.split(",") if term.strip()] or [[]]
        return [(name.strip(), parse_quantity(weight)) for name, weight in pairs]
    except ValueError:
        raise TemplateError(
            f"{text!r} is not weights; write them like `cpu=1,memory=0.5`"
        ) from None


def _request(pod: Object, resource: str) -> Decimal:
    containers = dig(pod, "spec", "containers", default=[])
    requests = (dig(c, "resources", "requests", resource, default=0) for c in containers)
    return sum(map(parse_quantity, requests), Decimal(0))


@dataclass(frozen=True)
class PodResources:
    """Adds up what a trial's pods requested during its window, and writes PromQL for their use."""

    namespace: str
    window: Window
    select: Callable[[TextSelector], Sequence[PodSpan]]

    def cpu_requests(self, *selectors: str) -> PlainFloat:
        return _mean_request(self._pods(selectors), "cpu")

    def memory_requests(self, *selectors: str) -> PlainFloat:
        return _mean_request(self._pods(selectors), "memory")

    def cpu_utilization(self, *selectors: str) -> str:
        spans = self._requesting(selectors, "cpu")
        series = self._series("container_cpu_usage_seconds_total", spans)
        cores = f"sum(max by (pod, container, id) (rate({series})))"
        return _percentage(f"{cores} / {_mean_request(spans, 'cpu')}")

    def memory_utilization(self, *selectors: str) -> str:
        alike = defaultdict(list)
        for span in self._requesting(selectors, "memory"):
            alike[float(_request(span.pod, "memory"))].append(span)
        ratios = (f"{self._peak(spans)} / {spell(request)}" for request, spans in alike.items())
        return _percentage(f"avg({' or '.join(ratios)})")

    def _peak(self, spans: Sequence[PodSpan]) -> str:
        """Each pod's peak memory. Under cgroup v2 the kernel's own record may be absent, or 0."""
        recorded, sampled = (
            f"max by (pod, container) (max_over_time({self._series(name, spans)}))"
            for name in ("container_memory_max_usage_bytes", "container_memory_working_set_bytes")
        )
        return f"sum by (pod) ({recorded} > 0 or {sampled})"

    def _series(self, name: str, spans: Sequence[PodSpan]) -> str:
        namespace = _pattern(dig(s.pod, "metadata", "namespace") or self.namespace for s in spans)
        pods = _pattern(span.pod["metadata"]["name"] for span in spans)
        labels = f'namespace=~"{namespace}",pod=~"{pods}",container!="",container!="POD"'
        return f"{name}{{{labels}}}[{promql_range(self.window)}]"

    def _pods(self, selectors: Sequence[str]) -> list[PodSpan]:
        selector = TextSelector(*selectors)
        if spans := [span for span in self.select(selector) if span.share > 0]:
            return spans
        which = f"matching `{selector}` " if str(selector) else ""
        raise MissingData(
            f"no pod {which}ran in {self.namespace} during the trial; check the labels"
        )

    def _requesting(self, selectors: Sequence[str], resource: str) -> list[PodSpan]:
        if spans := [span for span in self._pods(selectors) if _request(span.pod, resource)]:
            return spans
        raise MissingData(
            f"the pods request no {resource}, so they have no utilisation; add a request"
        )


def _mean_request(spans: Sequence[PodSpan], resource: str) -> PlainFloat:
    return PlainFloat(
        sum(Decimal(str(span.share)) * _request(span.pod, resource) for span in spans)
    )


def _pattern(names: Iterable[str]) -> str:
    return "|".join(sorted({name.replace(".", "[.]") for name in names}))


def _percentage(ratio: str) -> str:
    return f"scalar(round({ratio} * 100, 0.0001))"
