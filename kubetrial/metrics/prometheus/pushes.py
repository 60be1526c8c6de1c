"""Tells this trial's pushed values from those of earlier ones.

A Pushgateway serves a value for ever, and every scrape makes it look new. Only the group's
`push_time_seconds` shows when it was really sent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from kubetrial.metrics.model import NoValue, Outage, excerpt
from kubetrial.metrics.prometheus.client import Prometheus, Series
from kubetrial.metrics.prometheus.promql import SeriesSelector
from kubetrial.metrics.prometheus.scrapes import latest, settled_after
from kubetrial.metrics.query import MetricQuery
from kubetrial.spec.objects import dig, labels_of, parse_time

_PUSH_TIME = "push_time_seconds"


@dataclass(frozen=True)
class Push:
    """A Pushgateway group from which a selector reads."""

    selection: SeriesSelector
    group: Series
    """The group's labels, and when it was last scraped."""


def pushes(server: Prometheus, selections: Sequence[SeriesSelector], at: float) -> list[Push]:
    groups = latest(server, SeriesSelector(_PUSH_TIME), at)
    found = {}
    for selection in selections if groups else ():
        for series in latest(server, selection, at):
            if group := _group_of(series, groups):
                found[selection, frozenset(group.labels.items())] = Push(selection, group)
    return list(found.values())


def require_fresh(metric_query: MetricQuery, server: Prometheus, push: Push, at: float) -> None:
    name = excerpt(str(push.selection))
    if push.group.value <= settled_after(metric_query):
        raise Outage(
            f"Prometheus has not scraped {name} from the Pushgateway since the Job ended",
            "Check that the Pushgateway is up, and that the Job does not delete its group",
        )
    pushed = _earliest_push(server, push, at)
    if pushed < _containers_began(metric_query) and pushed < (began := _job_began(metric_query)):
        group = excerpt(str(SeriesSelector.of("", push.group.labels)))
        raise NoValue(
            f"{name} reads a stale value, pushed to {group} {began - pushed:.0f} s before this "
            "trial's Job began",
            "Have every trial push under its own name as `instance`, and select that label",
        )


def _group_of(series: Series, groups: Sequence[Series]) -> Series | None:
    """The narrowest group that came in the same scrape, and whose labels the series carries."""
    candidates = [
        group
        for group in groups
        if group.value == series.value and group.labels.items() <= series.labels.items()
    ]
    return max(candidates, key=lambda group: len(group.labels), default=None)


def _earliest_push(server: Prometheus, push: Push, at: float) -> float:
    """When the oldest of the values that the selector sees was pushed."""
    labels, reach = push.group.labels, push.selection.reach
    group = SeriesSelector.of(_PUSH_TIME, labels)
    query = f"min_over_time({group.over(reach)})" if reach else f"{group} + 0"  # both drop the name
    return next((s.value for s in server.instant(query, at) if s.labels == labels), at)


def _containers_began(metric_query: MetricQuery) -> float:
    warm_up = timedelta(seconds=metric_query.experiment.trial.start_time_offset)
    return (metric_query.window.start - warm_up).timestamp()


def _job_began(metric_query: MetricQuery) -> float:
    """Init containers run before the window opens, and may push too."""
    ours = metric_query.trial.labels["trialRun"].items()
    pods = [
        span.pod for span in metric_query.environment.pods() if ours <= labels_of(span.pod).items()
    ]
    starts = [dig(pod, "status", "startTime") for pod in pods]
    return min([_containers_began(metric_query), *(parse_time(s).timestamp() for s in starts if s)])
