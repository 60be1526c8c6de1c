"""Waits until Prometheus has looked at the trial's end.

A series shows for itself whether it was scraped, and how often, so unrelated or dead targets hold
nothing up. Only for a series that does not exist yet is there no telling which target will bring
it, and then every target gets one turn. Limits are moments on the server's clock, so a second
query does not sit through the same wait again.
"""

from collections.abc import Sequence
from dataclasses import replace

from kubetrial.metrics.prometheus.client import Prometheus, ScrapeTarget, Series
from kubetrial.metrics.prometheus.promql import SeriesSelector
from kubetrial.metrics.query import MetricQuery
from kubetrial.waiting import backoff

_TRUNCATION = 1  # Kubernetes drops the fraction of a second in which the Job made its last push
_LONGEST_INTERVAL = 120
_JITTER = 1.5  # how many intervals one scrape may take to come round
_GRACE = 1  # for a scrape to finish and be stored


def settled_after(metric_query: MetricQuery) -> float:
    """The moment after which a scrape has seen all that the Job did."""
    return metric_query.window.end.timestamp() + _TRUNCATION


def latest(server: Prometheus, selection: SeriesSelector, at: float) -> list[Series]:
    """Each selected series that is live at that moment, with its latest sample's time as value."""
    if selection.name:
        return server.instant(f"timestamp({selection})", at)
    # `timestamp` drops names, and fails if that leaves two series alike.
    names = server.instant(f"count by (__name__) ({selection})", at)
    exact = [SeriesSelector.of("", name.labels).matchers + selection.matchers for name in names]
    queries = [f"timestamp({replace(selection, matchers=matchers)})" for matchers in exact]
    return [series for query in queries for series in server.instant(query, at)]


def await_scrapes(
    metric_query: MetricQuery, server: Prometheus, selections: Sequence[SeriesSelector]
) -> float:
    """Wait, and return the moment at which to evaluate: the window's end if nothing newer came."""
    cutoff = settled_after(metric_query)
    times = [time for s in selections for time in _await_samples(metric_query, server, s)]
    return max(
        (time for time in times if time > cutoff), default=metric_query.window.end.timestamp()
    )


def _await_samples(
    metric_query: MetricQuery, server: Prometheus, selection: SeriesSelector
) -> list[float]:
    cutoff = settled_after(metric_query)
    existed = bool(latest(server, selection, metric_query.window.end.timestamp()))
    interval = _observed_interval(server, selection, cutoff)

    def sampled(at: float) -> list[float]:
        return [series.value for series in latest(server, selection, at)]

    # When the scrape is long past, the latest sample would describe an idle application.
    if interval and server.now() > (due := cutoff + _JITTER * interval):
        times = sampled(due)
        if times and min(times) > cutoff:
            return times

    for _ in backoff(metric_query.stop, 2 * _LONGEST_INTERVAL, first=0.1, longest=0.5):
        now = server.now()
        times = sampled(now)
        if min(times, default=0) > cutoff or (existed and not times):
            break
        if now > cutoff and _had_their_turn(metric_query, server, interval if times else None, now):
            return sampled(server.now())
    return times


def _had_their_turn(
    metric_query: MetricQuery, server: Prometheus, interval: float | None, now: float
) -> bool:
    """Whether enough time has passed for every target to have been scraped."""
    cutoff, assumed = settled_after(metric_query), metric_query.timeout.scrape

    def overdue(seconds: float) -> bool:
        return now > cutoff + _JITTER * min(seconds, _LONGEST_INTERVAL) + _GRACE

    def done(target: ScrapeTarget) -> bool:
        every = target.interval or assumed
        hopeless = every > _LONGEST_INTERVAL or (target.down and overdue(every))
        return target.last_scrape > cutoff or hopeless or overdue(_LONGEST_INTERVAL)

    if interval:
        return overdue(interval)
    targets = server.targets()
    return all(map(done, targets)) if targets else overdue(assumed)


def _observed_interval(server: Prometheus, selection: SeriesSelector, at: float) -> float | None:
    """The gap between the last two samples of the slowest series, if any has two."""
    histories = server.sample_times(selection.over(2 * _LONGEST_INTERVAL), at)
    return max((times[-1] - times[-2] for times in histories if len(times) > 1), default=None)
