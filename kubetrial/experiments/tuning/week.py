"""Sizes an autoscaled workload for its week, as no one rate of requests is a basis for that.

The experiment becomes that of a workload with a fixed number of pods, under the week's peak. Its
`week` then gives each trial an HPA and a cost, as `kubetrial.spec.week` explains. Simulating an HPA
takes a model of the pod, so today's settings first bear that load with two numbers of pods.
"""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import NamedTuple, Self

from kubetrial.errors import KubetrialError, Stopped
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.tuning.calibration import LoadCalibration, MatchedLoad, has_fixed_load
from kubetrial.kube.client.api import Api
from kubetrial.kube.status.workloads import desired_pods
from kubetrial.kube.usage import metrics_server, prometheus
from kubetrial.loads.replay.source import Replay
from kubetrial.search.capacity.planning import planned
from kubetrial.search.capacity.pod_model import CpuLine, PodRun, fit_cpu
from kubetrial.search.capacity.simulation import pods_wanted
from kubetrial.spec.cost import Amount
from kubetrial.spec.week import SYNC_SECONDS, Autoscaler, PodModel, Week
from kubetrial.store import TrialRecord
from kubetrial.workloads.containers import main_container
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.production import CPU_TOLERANCE, Production
from kubetrial.workloads.scaling import Scaling, fewest_pods, for_week, pinned, simulable_autoscaler
from kubetrial.workloads.scan.model import ListedWorkload
from kubetrial.workloads.scan.options import HistoryOptions
from kubetrial.workloads.sizing import PodSizing, Range
from kubetrial.workloads.traffic import MINUTE, CpuWeek, LoggedWeek, cpu_week, logged_week

log = logging.getLogger(__name__)

_MOST_GUESSES = 3
_TOO_FEW = 1.5
"""Pods that the HPA would multiply by this much may have been saturated, which hides their need."""
_SAFE_UTILIZATION = 0.7
_MOST_CHOICES = 16
_SLOWER_START = 1.25, 10
"""The factor and the seconds by which a trial's pods may start more slowly than today's did."""
_SECONDS_TO_SCHEDULE = 10
_LONGEST_WARM_UP = 30
_KEPT_FOR = timedelta(days=1)


class SizedWeek(NamedTuple):
    """The load that stands for the week's peak, and how the experiment then counts its pods."""

    load: MatchedLoad
    scaling: Scaling | None
    """None if the load hardly moves the CPU, so that no HPA can be simulated."""


@dataclass(frozen=True)
class _Measurement:
    """One run of today's settings under the peak load."""

    pods: int
    trial: TrialRecord
    millicores: float
    """Of all the containers in one pod."""

    @property
    def warm_up_seconds(self) -> float:
        """For how long the load had to run before its latency stopped falling."""
        report, began = self.trial.load_report, self.trial.start_time
        if not (report and report.windows and began):
            return 0
        return min(max(report.windows[0].start - began.timestamp(), 0), _LONGEST_WARM_UP)


class WeekSizing:
    """Measures a workload's pod, and plans its HPA for the traffic that it has had."""

    def __init__(
        self,
        workload: Workload,
        options: WorkloadOptions,
        autoscaler: Autoscaler,
        traffic: CpuWeek | LoggedWeek,
    ) -> None:
        self._workload, self._options = workload, options
        self._autoscaler, self.traffic = autoscaler, traffic
        sizing = PodSizing(
            workload, main_container(workload, options.container)["name"], options, ()
        )
        self._request_terms: tuple[Amount, ...] = sizing.serving_requests("cpu")
        self._request = sizing.serving_total("cpu")[1]

    @classmethod
    def find(
        cls,
        api: Api,
        workload: Workload,
        options: WorkloadOptions,
        production: Production,
        history: HistoryOptions,
        replay: Replay | None,
    ) -> Self | None:
        """None unless the workload has an HPA that can be simulated, and a day of known traffic.

        CPU comes before a log, as it is what the HPA sees, and has the work that no log shows.
        """
        autoscaler = simulable_autoscaler(workload)
        if autoscaler is None:
            return None
        traffic: CpuWeek | LoggedWeek | None = None
        if history.prometheus or production.prometheus:
            traffic = _cpu_week(api, workload, history, production)
        if traffic is None and options.replay and replay and replay.traffic:
            logged = replay.plan.logged
            sendable = sum(route.requests for route in logged.routes if not route.omitted)
            replayed = MINUTE * replay.plan.rate * logged.requests / sendable
            traffic = logged_week(replay.traffic.per_minute(), replayed, logged.untimed_requests)
        if traffic is None:
            return None
        if points := metrics_server.points(api, workload.ref.namespace):
            window = median(point.end - point.start for point in points.values())
            seconds = min(max(round(window / SYNC_SECONDS), 1) * SYNC_SECONDS, 600)
            autoscaler = autoscaler.model_copy(update={"metrics_seconds": seconds})
        return cls(workload, options, autoscaler, traffic)

    @property
    def note(self) -> str:
        return f"Its HPA is sized for {self.source}, after two runs that measure a pod."

    def at_peak(self, production: Production) -> Production:
        """Production, with the CPU of its busiest minute as that which the load has to match."""
        if isinstance(self.traffic, CpuWeek):
            return replace(production, total_cpu_millicores=self.traffic.peak_millicores)
        return production

    @property
    def source(self) -> str:
        """What the week is made from, to follow "sized for"."""
        traffic = self.traffic
        if isinstance(traffic, CpuWeek):
            return f"{len(traffic.millicores) / 1440:.1f} days of its CPU use in Prometheus"
        return f"the {len(traffic.requests) / 1440:.1f} days of its access log"

    def first_guess(self, earlier: Week | None) -> int:
        """About how many pods today's HPA runs at the peak, before any is measured."""
        traffic = self.traffic
        if earlier and earlier.pod.measured_with:
            return earlier.pod.measured_with
        if isinstance(traffic, CpuWeek):
            return self._pods_for(CpuLine(0, 1), max(traffic.millicores))
        return max(desired_pods(self._workload.workload), self._autoscaler.min_replicas)

    def sized(
        self,
        calibration: Callable[[Scaling], LoadCalibration],
        run: Callable[[RunPlan], object],
        say: Callable[[str], None],
        earlier: Week | None,
    ) -> SizedWeek:
        """Match the load to the peak, measure a pod, and plan. `earlier` is the last round's."""
        pods = self.first_guess(earlier)
        for _ in range(_MOST_GUESSES):
            load = calibration(pinned(pods)).matched(run, say)
            first = self._measurement(pods, load.trial)
            rough = self._week([first], load)
            wanted = self._pods_at_peak(rough) if rough else pods
            if wanted < _TOO_FEW * pods:
                break
            pods = wanted
        other = self._other_number(first)
        again = calibration(pinned(other)).measured(load.measured_with, load.percent, run)
        second = self._measurement(other, again.trial)
        week = self._week([first, second], load)
        if week is None:
            say(
                f"A pod used {first.millicores:.0f}m of CPU as one of {first.pods}, and "
                f"{second.millicores:.0f}m as one of {other}. The load hardly moves its CPU, so "
                "the HPA is not sized for the week."
            )
            return SizedWeek(load, None)
        if earlier and _still_stands(earlier, week):
            week = earlier.model_copy(update={"plans": (), "mean_pods_today": None})

        choices = self._choices(self._pods_at_peak(week))
        tried = (*range(choices.low, choices.high, choices.step), choices.high)
        week = planned(week, tried, choices.baseline, self._request)
        say(_findings(week, choices.baseline))
        slowest_start = _allowed_start([first, second])
        return SizedWeek(load, for_week(self._workload, week, choices, slowest_start))

    def _measurement(self, pods: int, trial: TrialRecord) -> _Measurement:
        own = [used for used in trial.usage or () if used.workload == self._workload.ref.name]
        return _Measurement(pods, trial, sum(used.cpu_millicores or 0 for used in own))

    def _other_number(self, first: _Measurement) -> int:
        """Half as many pods if they can bear it, as the search will go that way, or else twice."""
        fewer = first.pods // 2
        if fewer and first.millicores * first.pods / fewer <= _SAFE_UTILIZATION * self._request:
            return fewer
        return 2 * first.pods

    def _week(self, measurements: Sequence[_Measurement], load: MatchedLoad) -> Week | None:
        """The week without its plans."""
        traffic = self.traffic
        runs = [PodRun(self._share_sent(m.trial) / m.pods, m.millicores) for m in measurements]
        line = fit_cpu(runs)
        if line is None:
            return None
        # The line's unit is the whole of the load that was measured.
        margin = 1 + self._options.headroom / 100
        if isinstance(traffic, CpuWeek):
            unit, measured_load = "millicores of work", line.per_unit
            steps = zip(traffic.millicores, traffic.pods, strict=True)
            loads = [max(used - line.idle * pods, 0) for used, pods in steps]
        else:
            unit, measured_load, loads = "requests a minute", traffic.replayed, [*traffic.requests]
            # The busiest seconds are busier than their minute, and any other minute has such too.
            margin *= max(traffic.replayed / max(loads), 1)
            measured_load *= 1 + load.measured_with.headroom / 100
            if has_fixed_load(self._options):
                measured_load *= self._options.load_percent / 100
        if not any(round(each, 1) for each in loads):
            return None

        with_headroom = (100 + self._options.headroom) / (100 + load.measured_with.headroom)
        warm_up = max(measurement.warm_up_seconds for measurement in measurements)
        pod = PodModel(
            idle_millicores=round(line.idle, 2),
            millicores_per_unit=float(f"{line.per_unit / measured_load:.4g}"),
            seconds_to_help=round(_SECONDS_TO_SCHEDULE + _allowed_start(measurements) + warm_up),
            measured_with=measurements[0].pods,
        )
        return Week(
            source=self.source,
            start=datetime.fromtimestamp(traffic.start, UTC),
            step_seconds=MINUTE,
            unit=unit,
            traffic=tuple(round(each, 1) for each in loads),
            trial_load=round(measured_load * with_headroom, 3),
            trial_margin=round(margin, 3),
            pod=pod,
            autoscaler=self._autoscaler,
            request=self._request_terms,
            fewest_replicas=min(
                fewest_pods(self._workload, self._options.min_replicas),
                self._autoscaler.min_replicas,
            ),
        )

    def _share_sent(self, trial: TrialRecord) -> float:
        """The mean rate over the time in which CPU was measured, as a share of the load's own.

        A replay fills caches and warms up first. A week of CPU counts no requests.
        """
        traffic, report, load = self.traffic, trial.load_report, trial.load
        if isinstance(traffic, CpuWeek) or not (
            report and report.requests and load and load.seconds
        ):
            return 1
        assert trial.start_time, "a trial with values has a window"
        assert trial.completion_time
        seconds = (trial.completion_time - trial.start_time).total_seconds()
        return (1 + traffic.untimed_requests / report.requests) * load.seconds / seconds

    def _pods_at_peak(self, week: Week) -> int:
        """Today's pods under a trial's load, once the HPA has caught up with it.

        The bounds are relative to them. A minute in which today's HPA was late would make a poor
        standard, as an answer could then be that slow all week.
        """
        line = CpuLine(week.pod.idle_millicores, week.pod.millicores_per_unit)
        return self._pods_for(line, week.borne_by_one_of(1))

    def _pods_for(self, line: CpuLine, load: float) -> int:
        pod = PodModel(
            idle_millicores=line.idle, millicores_per_unit=line.per_unit, seconds_to_help=0
        )
        return pods_wanted(self._autoscaler, self._request, pod, load)

    def _choices(self, today: int) -> Range:
        """More and smaller pods follow the traffic more closely, and each brings its own memory."""
        step = math.ceil(2 * today / _MOST_CHOICES)
        return Range(step, step * math.ceil(2 * today / step), today, step)


def _cpu_week(
    api: Api, workload: Workload, history: HistoryOptions, production: Production
) -> CpuWeek | None:
    """Trouble with a Prometheus that was only found is no error, as for any other history."""
    address, is_named = str(history.prometheus or production.prometheus), bool(history.prometheus)
    running = [workload.pod["metadata"]["name"]] if workload.pod else []
    try:
        server = prometheus.connect(api, address, with_credentials=is_named)
        return cpu_week(server, ListedWorkload(workload.ref, {}, 0, running=running), history)
    except KubetrialError as error:
        if is_named or isinstance(error, Stopped):
            raise
        log.debug("no week from %s: %s", address, error)
        return None


def _findings(week: Week, today_pods: int) -> str:
    pod = week.pod
    return (
        f"Today's HPA has {today_pods} pods at the peak and {week.mean_pods_today:.1f} on average. "
        f"Each uses {pod.millicores(week.trial_load / today_pods):.0f}m of CPU under the load, "
        f"{pod.idle_millicores:.0f}m of it when idle, and a new one helps within "
        f"{pod.seconds_to_help:.0f} s."
    )


def _allowed_start(measurements: Sequence[_Measurement]) -> int:
    factor, extra = _SLOWER_START
    return math.ceil(factor * max(m.trial.startup_seconds or 0 for m in measurements) + extra)


def _still_stands(earlier: Week, week: Week) -> bool:
    """Whether a run may go on with the week that it began with, although time has moved on."""
    if not (earlier.start and week.start):
        return False
    ends = [each.start + timedelta(seconds=each.seconds) for each in (earlier, week) if each.start]
    hpa = earlier.autoscaler.model_copy(update={"metrics_seconds": week.autoscaler.metrics_seconds})
    same = ("unit", "pod", "trial_load", "trial_margin", "request", "fewest_replicas")
    return (
        timedelta(0) <= ends[1] - ends[0] < _KEPT_FOR
        and math.isclose(earlier.seconds, week.seconds, abs_tol=_KEPT_FOR.total_seconds())
        and hpa == week.autoscaler
        and all(getattr(earlier, field) == getattr(week, field) for field in same)
        and math.isclose(max(earlier.traffic), max(week.traffic), rel_tol=CPU_TOLERANCE)
    )
