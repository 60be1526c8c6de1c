"""The metrics that loads measure, with the bounds that a cheaper trial must keep."""

from typing import Any, NamedTuple

from kubetrial.spec import Metric
from kubetrial.spec.load_report import LoadComparison, Slowdown
from kubetrial.workloads.options import DEFAULT_SLOWDOWN, WorkloadOptions

_ROUTE_SLOWDOWN, _TAIL_SLOWDOWN = 2.5, 5
"""As multiples of what the overall p95 may rise by. They rest on fewer requests, and vary more."""
_TAIL_MILLISECONDS = 20


class DraftMetric(NamedTuple):
    """A metric, and the comment that goes above it in the experiment's file."""

    comment: str
    metric: Metric


def recorded(name: str, **fields: Any) -> Metric:
    """A metric that is no objective. Less of it is better, unless the fields say otherwise."""
    usual = {"name": name, "minimize": True, "optimize": False, "role": "other"}
    return Metric.model_validate(usual | fields)


def printed(name: str, comment: str = "", **fields: Any) -> DraftMetric:
    """A figure that the load prints as `NAME=VALUE`."""
    return DraftMetric(comment, recorded(name, type="log", query=rf"{name}=(\S+)", **fields))


def slowdown_bound(options: WorkloadOptions, tolerance: float = 1) -> dict[str, float]:
    """A metric's fields for `--max-slowdown`. A rise by `tolerance` is always allowed."""
    if options.slowdown is None:
        return {}
    return {"max_increase": options.slowdown, "tolerance": tolerance}


def of_any_load(options: WorkloadOptions, *, only_latency_is_sure: bool) -> list[DraftMetric]:
    """Latency, errors and throughput. A user's own Job need print only the first."""
    optional = only_latency_is_sure
    return [
        printed(
            "p95_ms",
            "How much slower it may get: maxIncrease is in percent of today's.",
            max=options.max_latency,
            shown_unit="ms",
            role="p95Latency",
            **slowdown_bound(options),
        ),
        printed(
            "errors_percent",
            "As few errors as today.",
            max_increase=0,
            tolerance=0.1,
            unit="%",
            role="errorRate",
            optional=optional,
        ),
        printed("requests_per_second", minimize=False, unit="requests/s", optional=optional),
    ]


def of_a_script(options: WorkloadOptions, fell_behind: DraftMetric) -> tuple[DraftMetric, ...]:
    """All that k6 and Locust measure. Each has its own way to tell that it `fell_behind`."""
    percent = DEFAULT_SLOWDOWN if options.slowdown is None else options.slowdown
    good_enough = (options.max_latency or 0) if options.slowdown is None else 0
    route = Slowdown(percent=_ROUTE_SLOWDOWN * percent, up_to_milliseconds=good_enough)
    tail = Slowdown(
        percent=_TAIL_SLOWDOWN * percent,
        milliseconds=_TAIL_MILLISECONDS,
        up_to_milliseconds=good_enough,
    )
    return (
        *of_any_load(options, only_latency_is_sure=False),
        printed("thresholds_failed", "The script's own thresholds.", max=0),
        fell_behind,
        _compared("slow_routes", "slowRoutes", "Routes that are slower than today.", route),
        _compared("slow_tail", "slowTail", "1 if the slowest 1% of the requests are.", tail),
        _compared("unlike_answers", "unlikeAnswers", "Answers that today's settings do not give."),
    )


def voiding(name: str, most: float, unit: str | None = None) -> DraftMetric:
    """A figure that shows the load itself to have been too slow."""
    comment = "A load that fell behind proves nothing."
    return printed(name, comment, max=most, voids=True, unit=unit)


def _compared(
    name: str, query: LoadComparison, comment: str, slowdown: Slowdown | None = None
) -> DraftMetric:
    return DraftMetric(comment, recorded(name, type="load", query=query, max=0, slowdown=slowdown))
