"""Recognises the usual series of served requests, from a pod itself or from Prometheus."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kubetrial.delivery.canary.traffic import Tally
from kubetrial.metrics.prometheus import Series

_STATUS_LABELS = (
    "response_code",
    "http_response_status_code",
    "http_status_code",
    "status_code",
    "status",
    "code",
)
_ROUTE_LABELS = ("http_route", "uri", "route", "handler", "path", "endpoint")
_GRPC_FAULTS = {"2", "4", "8", "13", "14", "15"}
"""Unknown, deadline exceeded, resource exhausted, internal, unavailable and data loss."""


@dataclass(frozen=True)
class Convention:
    """One way to count served requests: a histogram or a summary of their durations."""

    title: str
    name: str
    """Without `_bucket`, `_count` or `_sum`."""
    milliseconds: float
    """In one of its units."""
    required: Mapping[str, str] = field(default_factory=dict)
    """The labels that tell served requests from those that the pod sent."""
    excluded: Mapping[str, str] = field(default_factory=dict)

    def covers(self, labels: Mapping[str, str]) -> bool:
        return (
            labels.get("__name__", "").rpartition("_")[0] == self.name
            and self.required.items() <= labels.items()
            and self.excluded.items().isdisjoint(labels.items())
        )


CONVENTIONS = (
    Convention("Istio", "istio_request_duration_milliseconds", 1, {"reporter": "destination"}),
    Convention(
        "Linkerd", "response_latency_ms", 1, {"direction": "inbound"}, {"authz_name": "probe"}
    ),
    Convention("OpenTelemetry", "http_server_request_duration_seconds", 1000),
    Convention("OpenTelemetry", "http_server_duration_milliseconds", 1),
    Convention("Micrometer", "http_server_requests_seconds", 1000),
    Convention("Prometheus client", "http_request_duration_seconds", 1000),
)
"""A mesh comes first, as its proxy also sees the time that requests wait for the application."""


def convention_of(series: Sequence[Series]) -> Convention | None:
    for convention in CONVENTIONS:
        if any(convention.covers(labels) for labels, _ in series):
            return convention
    return None


def has_statuses(series: Iterable[Series], convention: Convention) -> bool:
    return any(convention.covers(labels) and _status(labels) for labels, _ in series)


def tally_of(series: Iterable[Series], convention: Convention, probed: Collection[str]) -> Tally:
    """All that one pod has served, but for the `probed` paths, which no user asks for."""
    requests = failed = total = 0.0
    at_most: dict[float, float] = defaultdict(float)
    for labels, value in series:
        is_probe = any(labels.get(label) in probed for label in _ROUTE_LABELS)
        if is_probe or not convention.covers(labels) or not math.isfinite(value):
            continue
        part = labels["__name__"].rpartition("_")[2]
        if part == "bucket" and "le" in labels:
            at_most[float(labels["le"]) * convention.milliseconds] += value
        elif part == "sum":
            total += value
        elif part == "count":
            requests += value
            failed += value if _is_failure(labels) else 0
    return Tally(requests, failed, requests, total * convention.milliseconds, buckets_of(at_most))


def buckets_of(at_most: Mapping[float, float]) -> dict[float, float]:
    """A Prometheus histogram's buckets each include the lower ones. A `Tally`'s do not."""
    buckets, below = {}, 0.0
    for bound, count in sorted(at_most.items()):
        buckets[bound] = count - below
        below = count
    return buckets


def _status(labels: Mapping[str, str]) -> str:
    return next((labels[name] for name in _STATUS_LABELS if name in labels), "")


def _is_failure(labels: Mapping[str, str]) -> bool:
    """The server's own faults, requests that it shed, and those that got no answer."""
    status = _status(labels)
    return (
        status.startswith("5")
        or status in ("0", "429")
        or labels.get("grpc_response_status") in _GRPC_FAULTS
    )
