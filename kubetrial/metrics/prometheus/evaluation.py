"""Chooses the moment at which to evaluate a query, and insists on one number.

A range such as `rate(x[60s])` describes the window best when it ends where the window does. A
latest value, or anything pushed, is final only after one more scrape.
"""

import math
from collections.abc import Sequence
from functools import partial

from kubetrial.metrics.model import NoValue, excerpt
from kubetrial.metrics.numbers import to_number
from kubetrial.metrics.prometheus import promql
from kubetrial.metrics.prometheus.client import Prometheus, Series
from kubetrial.metrics.prometheus.promql import SeriesSelector
from kubetrial.metrics.prometheus.pushes import pushes, require_fresh
from kubetrial.metrics.prometheus.scrapes import await_scrapes, latest
from kubetrial.metrics.prometheus.server import connect
from kubetrial.metrics.query import MetricQuery, MetricValue

_EVERY_TARGET = SeriesSelector("up")


def read(metric_query: MetricQuery) -> MetricValue:
    return metric_query.read(partial(_evaluate, metric_query, connect(metric_query)))


def _evaluate(metric_query: MetricQuery, server: Prometheus, query: str) -> float:
    end = metric_query.window.end.timestamp()
    at_end = server.instant(query, end)  # first, so that a malformed query is refused at once
    selections = promql.selections(query)
    if selections is None:
        moment = await_scrapes(metric_query, server, [_EVERY_TARGET])
        return _number(query, server.instant(query, moment), [])
    if not selections:
        return _number(query, at_end, [])

    ranges_suffice = _is_number(at_end) and all(selection.reach for selection in selections)
    if ranges_suffice and not (_absent(server, selections, end) or pushes(server, selections, end)):
        return at_end[0].value

    moment = await_scrapes(metric_query, server, selections)
    result = server.instant(query, moment)
    if pushed := pushes(server, selections, moment):
        for push in pushed:
            require_fresh(metric_query, server, push, moment)
    elif ranges_suffice or (_is_number(at_end) and not _is_number(result)):
        moment, result = end, at_end  # series that ended with the Job are gone a scrape later
        for push in pushes(server, selections, end):
            require_fresh(metric_query, server, push, end)
    _require_recent(metric_query, server, selections, moment)
    return _number(query, result, [] if _is_number(result) else _absent(server, selections, moment))


def _is_number(result: Sequence[Series]) -> bool:
    return len(result) == 1 and math.isfinite(result[0].value)


def _absent(
    server: Prometheus, selections: Sequence[SeriesSelector], at: float
) -> list[SeriesSelector]:
    def test(s: SeriesSelector) -> str:
        return f"absent_over_time({s.over(s.reach)})" if s.reach else f"absent({s})"

    return [selection for selection in selections if server.instant(test(selection), at)]


def _require_recent(
    metric_query: MetricQuery,
    server: Prometheus,
    selections: Sequence[SeriesSelector],
    at: float,
) -> None:
    """Prometheus repeats a series' last value for five minutes, which can span several trials."""
    for selection in (selection for selection in selections if not selection.reach):
        times = [series.value for series in latest(server, selection, at)]
        if times and max(times) < metric_query.window.start.timestamp():
            raise NoValue(
                f"the last sample of {excerpt(str(selection))} is from before this trial",
                "Check that its target is up and still scraped",
            )


def _number(query: str, result: Sequence[Series], absent: Sequence[SeriesSelector]) -> float:
    shown = f"'{excerpt(query)}'"
    if len(result) > 1:
        some = excerpt(
            ", ".join(str(SeriesSelector.of("", series.labels)) for series in result[:3])
        )
        raise NoValue(
            f"{shown} gives {len(result)} series, such as {some}",
            "Select one by its labels, or combine them with sum or avg",
        )
    if absent:
        raise NoValue(
            f"Prometheus has no data for {excerpt(', '.join(map(str, absent)))}",
            "Check the name and labels, and that the Job pushes it or its target is scraped",
        )
    if not result:
        raise NoValue(
            f"{shown} gives no data", "Check its filters, and that each range spans two scrapes"
        )
    if math.isnan(result[0].value):
        raise NoValue(
            f"{shown} gives NaN", "Look for 0/0, or a scalar() of more or fewer series than one"
        )
    return to_number(result[0].value)
