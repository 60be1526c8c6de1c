"""Decides what follows when memory is still climbing as a load ends.

A short run cannot tell a leak from a cache or sessions that will level off. So one run, the soak,
repeats its load on the same pods until memory is level or its time is up. Memory that levelled off
sets the least that any answer gets. Memory that did not is taken to leak, and is not lowered.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from kubetrial.search.observations import Observation, least_amount
from kubetrial.spec import Assignments, Experiment, Parameter
from kubetrial.spec.usage import ContainerUsage


def climbing(runs: Sequence[Observation]) -> list[ContainerUsage]:
    """The containers whose memory rose, however slowly, until the end of one of the runs."""
    return [used for run in runs for used in run.containers if used.late_growth]


def steep_growth(runs: Sequence[Observation]) -> tuple[str, float] | None:
    """The container whose memory climbs fastest and without a pause, with its MiB a minute."""
    growths = defaultdict(list)
    for run in runs:
        for used in run.containers:
            if used.memory_growth_mib_per_minute is not None:
                growths[_name(used)].append(used.memory_growth_mib_per_minute)
    # The median, so that one odd run among several decides nothing.
    typical = [(median(rates), name) for name, rates in growths.items()]
    growth, name = max(typical, default=(0, ""))
    return (name, growth) if growth else None


def endangered(runs: Sequence[Observation], today: Sequence[Observation]) -> list[ContainerUsage]:
    """The containers that climb, and that would run out sooner than with today's settings.

    A leak that is there today, in memory that stays as it is, is no fault of a change.
    """
    climbs_today = {_name(used) for used in climbing(today)}
    before = {_name(used): used for run in today for used in run.containers}
    at_risk = []
    for used in climbing(runs):
        name = _name(used)
        if name not in climbs_today or _has_less_memory(used, before[name]):
            at_risk.append(used)
    return at_risk


@dataclass(frozen=True)
class Soak:
    """Says what the long run showed, and what that asks of any settings."""

    experiment: Experiment
    run: Observation
    short_runs: Sequence[Observation]
    """The experiment's other runs."""

    @property
    def leaks(self) -> list[ContainerUsage]:
        """The containers that were still climbing at its end, or ran out of memory before that."""
        return [used for used in self.run.containers if used.late_growth or used.oom_killed]

    def least_memory(self, assignments: Assignments) -> dict[str, float]:
        """The least value of each memory parameter, beside these other settings."""
        least = {}
        for parameter in self.experiment.spec.parameters:
            usage = self.run.usage.get(parameter.name)
            if parameter.role != "memory" or not isinstance(parameter.baseline, int | float):
                continue
            if self.run.values is None or self._sizes_a_leak(parameter):
                least[parameter.name] = float(parameter.baseline)
            elif usage:
                needed = least_amount(usage, self.experiment.spec.search.memory_headroom)
                least[parameter.name] = needed * self._crowding(parameter, assignments)
        return least

    def held_at_baseline(self) -> list[str]:
        """The parameters besides memory that must stay as they are, or a leak would tell sooner."""
        if self.run.values is not None and not self.leaks:
            return []
        return [p.name for p in self.experiment.spec.parameters if p.role in ("heap", "replicas")]

    def objection(self, assignments: Assignments) -> str:
        """Why the settings are unfit, in words that follow "The candidate", if they are."""
        baseline = self.experiment.baseline or {}
        if assignments == baseline:
            return ""
        if assignments == self.run.assignments and (problem := self._own_problem()):
            return problem
        for name, least in self.least_memory(assignments).items():
            if float(assignments[name]) < min(least, float(baseline[name])):
                return f"leaves {name} below what a longer run needed"
        for name in self.held_at_baseline():
            if assignments[name] != baseline.get(name):
                return f"changes {name}, although memory does not level off"
        return ""

    def finding(self) -> str:
        """A sentence on how the long run ended."""
        length = _length(self.run.seconds)
        if self.run.values is None:
            return "Memory was still climbing, and a longer run failed, so its peak is unknown."
        if leaks := self.leaks:
            return (
                f"The memory of {_name(leaks[0])} does not level off: it was still climbing by "
                f"{leaks[0].late_growth:.1f} MiB a minute after {length}."
            )
        return f"Memory was still climbing after one run, and had levelled off after {length}."

    def _own_problem(self) -> str:
        if self.run.values is None:
            killed = [used for used in self.run.containers if used.oom_killed]
            return "ran out of memory in a longer run" if killed else "failed in a longer run"
        today = [run for run in self.short_runs if run.assignments == self.experiment.baseline]
        for used in endangered([self.run], today):
            return (
                f"leaks: the memory of {_name(used)} was still climbing by "
                f"{used.late_growth:.1f} MiB a minute after {_length(self.run.seconds)}"
            )
        for metric in self.experiment.spec.metrics:
            value = self.run.values.get(metric.name)
            if value is not None and not metric.within_bounds(value):
                return f"broke the bound on {metric.name} in a longer run"
        return ""

    def _sizes_a_leak(self, parameter: Parameter) -> bool:
        leaking = {used.container for used in self.leaks}
        for sized in parameter.containers:
            is_named = isinstance(sized.container, str) and sized.container and not sized.whole_pod
            if is_named and sized.container not in leaking:
                continue
            return bool(leaking)
        return bool(leaking) and not parameter.containers

    def _crowding(self, parameter: Parameter, assignments: Assignments) -> float:
        """A factor on the long run's peak: fewer pods would each hold more of what accumulated."""
        replicas, peak = parameter.replicas_parameter, self.run.usage[parameter.name].used
        early_peaks = [
            run.usage[parameter.name].used
            for run in self.short_runs
            if run.assignments == self.run.assignments and parameter.name in run.usage
        ]
        if not (replicas and early_peaks and peak):
            return 1.0
        accumulated = max(peak - min(early_peaks), 0)
        share = float(self.run.assignments[replicas]) / float(assignments[replicas])
        return 1 + accumulated / peak * max(share - 1, 0)


def _has_less_memory(now: ContainerUsage, before: ContainerUsage) -> bool:
    unlimited = float("inf")
    lower_request = (now.memory_request_mib or 0) < (before.memory_request_mib or 0)
    lower_limit = (now.memory_limit_mib or unlimited) < (before.memory_limit_mib or unlimited)
    return lower_request or lower_limit


def _name(used: ContainerUsage) -> str:
    return f"{used.workload}/{used.container}"


def _length(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.0f} s"
