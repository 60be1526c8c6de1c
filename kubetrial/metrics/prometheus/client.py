"""Prometheus's HTTP API, which Thanos, Mimir, VictoriaMetrics and Amazon's service speak too.

Trials' metrics, their usage and production's history all ask through this one client. It raises a
`MetricProblem` for whatever goes wrong. `kube.usage.prometheus.connect` opens one by its URL.
"""

import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from promql_parser import parse_duration

from kubetrial.metrics.model import MetricProblem, Misconfigured, NoValue, Outage, excerpt
from kubetrial.metrics.remote import JsonServer
from kubetrial.spec.objects import dig

log = logging.getLogger(__name__)


class Series(NamedTuple):
    """One element of an instant query's result."""

    labels: dict[str, str]
    value: float


class TimeSeries(NamedTuple):
    """One element of a range query's result."""

    labels: dict[str, str]
    points: list[tuple[float, float]]
    """Each is the seconds since the epoch, and the value then. The oldest comes first."""


class ScrapeTarget(NamedTuple):
    """Something that Prometheus scrapes, and when it last did."""

    last_scrape: float
    interval: float | None
    down: bool


@dataclass(frozen=True)
class Prometheus:
    """Asks one Prometheus for query results and for its targets. Values may be NaN or infinite."""

    remote: JsonServer
    builtin: bool = False
    """Whether it is the one that a trial's setup task installs."""

    def __str__(self) -> str:
        return str(self.remote)

    def now(self) -> float:
        """The server's clock, by which its samples are stamped."""
        return self.instant("time()")[0].value

    def instant(self, query: str, at: float | None = None) -> list[Series]:
        """The query's result now, or at that time. A scalar is one series without labels."""
        when = {} if at is None else {"time": f"{at:.3f}"}
        kind, result = self._ask("/api/v1/query", query, when)
        if kind == "scalar":
            return [Series({}, float(result[1]))]
        if kind != "vector":
            raise Misconfigured(
                f"'{excerpt(query)}' gives a {kind}",
                "Reduce it to a number, with a function such as avg_over_time",
            )
        # A native histogram has no `value`.
        return [Series(one["metric"], float(one.get("value", (0, "NaN"))[1])) for one in result]

    def range(self, query: str, start: float, end: float, step: float) -> list[TimeSeries]:
        """The query's result every `step` seconds. Prometheus allows 11,000 steps at most."""
        span = {"start": f"{start:.3f}", "end": f"{end:.3f}", "step": f"{step:.3f}"}
        _, result = self._ask("/api/v1/query_range", query, span)
        return [_time_series(one) for one in result]

    def sample_times(self, range_selector: str, at: float) -> list[list[float]]:
        """When each series was sampled."""
        _, result = self._ask("/api/v1/query", range_selector, {"time": f"{at:.3f}"})
        return [[time for time, _ in _time_series(one).points] for one in result]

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

    def _ask(self, path: str, query: str, times: dict[str, str]) -> tuple[str, Any]:
        log.debug("asking %s: %s", self, query)
        answer, advice = self.remote.get(path, query=query, **times), self.remote.advice
        if error := dig(answer, "error"):
            raise NoValue(f"{self} failed: {excerpt(str(error))}", advice.query)
        if (kind := dig(answer, "data", "resultType")) is None:
            raise Misconfigured(f"{self} did not answer as one does", advice.address)
        return kind, dig(answer, "data", "result", default=[])


def _time_series(element: dict[str, Any]) -> TimeSeries:
    points = [(float(time), float(value)) for time, value in element.get("values", ())]
    return TimeSeries(element["metric"], points)


def _target(target: dict[str, Any]) -> ScrapeTarget:
    interval = target.get("scrapeInterval")
    return ScrapeTarget(
        last_scrape=datetime.fromisoformat(target["lastScrape"]).timestamp(),
        interval=parse_duration(interval).total_seconds() if interval else None,
        down=target.get("health") == "down",
    )
