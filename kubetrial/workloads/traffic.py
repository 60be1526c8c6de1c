"""A workload's load in each minute of its last days, from its access log or from Prometheus.

Few clusters count a service's requests, and none counts them under a known name. All record CPU,
which is also what an HPA sees. So from Prometheus the load is the CPU of all the pods together.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kubetrial.kube.usage.prometheus import CONTAINERS
from kubetrial.metrics.prometheus import Prometheus, promql
from kubetrial.spec.week import MOST_STEPS
from kubetrial.workloads.scan.history import DEFAULT_DAYS, cluster_matchers, group_of, grouped
from kubetrial.workloads.scan.model import ListedWorkload
from kubetrial.workloads.scan.options import HistoryOptions

MINUTE = 60
_FEWEST_MINUTES = round(0.98 * 24 * 60)
"""With less than a day, even the daily peak may be missing."""
_FEWEST_LOGGED_HOURS = 6
"""With requests in fewer hours of the day, a log is some pieces of one."""
_MINUTES_IN_QUERY = 7 * 24 * 60
_START_UP_SECONDS = 120
_SCRAPES_IN_RATE = 2.5


@dataclass(frozen=True)
class LoggedWeek:
    """The requests in each minute of an access log."""

    start: int
    """In seconds since 1970."""
    requests: Sequence[float]
    replayed: float
    """The requests a minute that a trial stands for, which are those of the busiest period."""
    untimed_requests: int
    """How many a trial sends beforehand, to fill caches and to warm up."""


@dataclass(frozen=True)
class CpuWeek:
    """What all of a workload's pods used in each minute."""

    start: int
    """In seconds since 1970."""
    millicores: Sequence[float]
    pods: Sequence[float]
    peak_millicores: Mapping[str, float]
    """By container, the most that it used in all the pods together."""


def logged_week(
    per_minute: Mapping[int, float], replayed: float, untimed_requests: int
) -> LoggedWeek | None:
    """From the requests by each minute's start. None if the log is too short to show its peaks."""
    last = max(per_minute, default=0)
    minutes = [minute for minute in per_minute if minute > last - MOST_STEPS * MINUTE]
    first, hours = min(minutes, default=0), {minute // 3600 for minute in minutes}
    if last - first < _FEWEST_MINUTES * MINUTE or len(hours) < _FEWEST_LOGGED_HOURS:
        return None
    requests = [per_minute.get(minute, 0) for minute in range(first, last + 1, MINUTE)]
    return LoggedWeek(first, requests, replayed, untimed_requests)


def cpu_week(
    server: Prometheus, workload: ListedWorkload, options: HistoryOptions
) -> CpuWeek | None:
    """None if the server has less than a day of the workload."""
    reader = _CpuReader(server, workload, options)
    used, pods = reader.by_container("sum"), reader.by_container("count")
    settled_used = reader.by_container("sum", only_settled=True)
    settled_pods = reader.by_container("count", only_settled=True)
    minutes = sorted({minute for series in used.values() for minute in series})
    if len(minutes) < _FEWEST_MINUTES:
        return None

    times = range(minutes[0], minutes[-1] + 1, MINUTE)
    totals, most_pods = [0.0] * len(times), [0.0] * len(times)
    peaks: dict[str, float] = {}
    for name, series in used.items():
        cores = count = 0.0
        for index, time in enumerate(times):
            # Where scrapes are missing, or every pod is new, the minute before stands in.
            if time in settled_pods[name] and time in series:
                count = pods[name][time]
                # A pod that starts may burn many times its share, which is not for any traffic.
                share = settled_used[name][time] / settled_pods[name][time]
                cores = min(series[time], share * count)
            totals[index] += 1000 * cores
            most_pods[index] = max(most_pods[index], count)
            peaks[name] = max(peaks.get(name, 0), 1000 * cores)
    begins = next((index for index, count in enumerate(most_pods) if count), None)
    if begins is None:
        return None
    return CpuWeek(times[begins], totals[begins:], most_pods[begins:], peaks)


class _CpuReader:
    """Asks for one workload's CPU in every minute of the period."""

    def __init__(
        self, server: Prometheus, workload: ListedWorkload, options: HistoryOptions
    ) -> None:
        ref, self._server = workload.ref, server
        # An Argo Rollout names its pods as a Deployment does.
        self._group = group_of(ref) or group_of(ref._replace(kind="Deployment"))
        matchers = [
            *CONTAINERS,
            *cluster_matchers(server, [workload], options),
            promql.matcher("namespace", "=", ref.namespace),
            promql.matcher("pod", "=~", f"{re.escape(ref.name[:47])}.*"),
        ]
        self._counter = f"container_cpu_usage_seconds_total{{{','.join(matchers)}}}"
        minutes = min(math.ceil((options.days or DEFAULT_DAYS) * 24 * 60), MOST_STEPS)
        end = int(server.now()) // MINUTE * MINUTE
        self._times = range(end - (minutes - 1) * MINUTE, end + 1, MINUTE)

        # The shortest window that has two samples, as a longer one would hide how fast load rises.
        counts = server.instant(f"max(count_over_time({self._counter}[10m]))")
        scrape_seconds = 600 / counts[0].value if counts else MINUTE
        self._window = max(math.ceil(_SCRAPES_IN_RATE * scrape_seconds), MINUTE)

    def by_container(
        self, operator: str, *, only_settled: bool = False
    ) -> dict[str, dict[int, float]]:
        """The pods' cores, combined by `sum` or `count`, by container and then by time."""
        # Two jobs may scrape one pod.
        rates = f"max by (pod, container) (rate({self._counter}[{self._window}s]))"
        if only_settled:
            rates += f" and on (pod) {self._counter} offset {self._window + _START_UP_SECONDS}s"
        query = f"{operator} by (workload, container) ({grouped(rates)})"
        figures: dict[str, dict[int, float]] = defaultdict(dict)
        for index in range(0, len(self._times), _MINUTES_IN_QUERY):
            times = self._times[index : index + _MINUTES_IN_QUERY]
            for series in self._server.range(query, times[0], times[-1], MINUTE):
                if series.labels.get("workload") == self._group:
                    points = {round(t): value for t, value in series.points if math.isfinite(value)}
                    figures[series.labels.get("container", "")].update(points)
        return figures
