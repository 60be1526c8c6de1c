"""What one trial showed, and the questions that are asked of a single trial."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from kubetrial.spec import Experiment, Metric, Value
from kubetrial.spec.load_report import LoadReport, LoadWindow
from kubetrial.spec.objects import parse_quantity
from kubetrial.spec.usage import ContainerUsage

Losses = tuple[float, ...]
"""One number for each objective, negated where need be so that lower is always better."""
USAGE_NOISE = {"cpu": 0.06, "memory": 0.02}
"""The share by which use typically differs between runs of the same settings."""


@dataclass(frozen=True)
class ResourceUsage:
    """Says how much one pod used of the resource that a parameter sets."""

    resource: Literal["cpu", "memory"]
    used: float
    """Mean CPU under load, or peak working-set memory, in the parameter's own unit."""
    short: bool = False
    """Whether there was too little: the container was throttled, OOM-killed or slow to start."""
    burst: float = 1
    """For CPU, its limit as a multiple of the parameter. It is infinite if there is no limit."""


@dataclass(frozen=True)
class Observation:
    """Holds one trial's settings and what it measured."""

    assignments: Mapping[str, Value]
    values: Mapping[str, float] | None
    """None if the trial failed. Values that break a bound are kept: the search learns from them."""
    errors: Mapping[str, float] = field(default_factory=dict)
    """The standard deviations of those values that report one."""
    usage: Mapping[str, ResourceUsage] = field(default_factory=dict)
    """By parameter name. A trial that failed may have it too."""
    containers: tuple[ContainerUsage, ...] = ()
    """What each container used, whether or not a parameter sizes it."""
    load: LoadReport | None = None
    """What its load saw of each route."""
    span: tuple[float, float] | None = None
    """When its load began and ended, in seconds since the epoch."""
    windows: tuple[LoadWindow, ...] = ()
    """What the load saw from second to second, if it says."""
    seconds_set_aside: float = 0
    """How much of it the values leave out, because the baseline suffered at the same moment."""

    @property
    def seconds(self) -> float:
        return self.span[1] - self.span[0] if self.span else 0

    def ran_beside(self, other: "Observation") -> bool:
        """Whether the two loads ran at the same time, for most of the shorter one."""
        if not (self.span and other.span):
            return False
        shared = min(self.span[1], other.span[1]) - max(self.span[0], other.span[0])
        return shared > min(self.seconds, other.seconds) / 2

    def value(self, metric: Metric) -> float:
        """The metric's value, or NaN if it was not measured."""
        return (self.values or {}).get(metric.name, math.nan)


def without_unprinted(experiment: Experiment, trials: Sequence[Observation]) -> Experiment:
    """The experiment without those optional metrics that the baseline's Job did not print."""
    for trial in trials:
        if trial.values and trial.assignments == experiment.baseline:
            kept = [m for m in experiment.spec.metrics if not m.optional or m.name in trial.values]
            return experiment.with_spec(metrics=tuple(kept))
    return experiment


def is_needed(metric: Metric) -> bool:
    """Whether the search depends on the metric, which is otherwise only recorded."""
    bounds = metric.min, metric.max, metric.max_increase, metric.max_decrease
    return metric.optimize or any(bound is not None for bound in bounds)


def direction(metric: Metric) -> int:
    """The factor that turns the metric's value into a loss."""
    return 1 if metric.minimize else -1


def is_acceptable(experiment: Experiment, observation: Observation) -> bool:
    """Whether the trial measured all that the search needs, and broke no bound."""
    return observation.values is not None and all(
        math.isfinite(value := observation.value(metric)) and metric.within_bounds(value)
        for metric in filter(is_needed, experiment.spec.metrics)
    )


def lacks_headroom(
    runs: Sequence[Observation], percent: float, today: Mapping[str, Value] | None = None
) -> dict[str, ResourceUsage]:
    """The parameters that runs of one configuration show to be below `least_amount`.

    Memory must suffice in every run. CPU is judged on the runs' mean, and by more than its noise.
    That comes from the machine's speed, so runs at the same time average none of it out.
    With `today`, an amount that is no lower than it is there lacks nothing, unless it ran out.
    """
    lacking = {}
    moments = sum(not any(map(run.ran_beside, runs[:index])) for index, run in enumerate(runs))
    for name in dict.fromkeys(name for run in runs for name in run.usage):
        seen = [run.usage[name] for run in runs if name in run.usage]
        needed = [least_amount(usage, percent) for usage in seen]
        if seen[0].resource == "cpu":
            least = fmean(needed) / (
                1 + 2 * USAGE_NOISE["cpu"] / math.sqrt(min(len(seen), moments))
            )
        else:
            least = math.inf if any(usage.short for usage in seen) else max(needed) * (1 - 1e-9)
        if today and least < math.inf:
            least = min(least, _amount(today[name]))
        if _amount(runs[0].assignments[name]) < least:
            lacking[name] = seen[0]
    return lacking


def todays_floor(experiment: Experiment) -> Mapping[str, Value] | None:
    """`today` for `lacks_headroom`, in the experiments of `tune`, which keep a pod's limits.

    Such a limit lets a pod use more than a request that nobody has lowered.
    """
    return experiment.baseline if experiment.spec.scope.digest else None


def least_amount(usage: ResourceUsage, percent: float) -> float:
    """CPU's mean use, or memory's peak plus the percentage.

    A pod with no limit runs well on less, but only while its node has some to spare.
    """
    return usage.used * (1 + percent / 100 if usage.resource == "memory" else 1)


def _amount(value: Value) -> float:
    """A category that is no quantity, such as `large`, cannot be compared with use."""
    try:
        return float(parse_quantity(value))
    except ValueError:
        return math.inf


def with_absolute_bounds(experiment: Experiment, observations: Sequence[Observation]) -> Experiment:
    """The experiment, with each `maxIncrease` and `maxDecrease` restated as a `max` or a `min`.

    The baseline's value is the median of its runs among the observations. Between two middle
    values the stricter one counts, so from the second run on a spike cannot loosen a bound. A
    metric that the baseline has not measured yet is left as it is.
    """
    if not any(metric.has_relative_bound for metric in experiment.spec.metrics):
        return experiment
    experiment = without_unprinted(experiment, observations)
    baseline = experiment.baseline
    runs = [run for run in observations if run.assignments == baseline]
    metrics = tuple(_resolved(metric, runs) for metric in experiment.spec.metrics)
    return experiment.with_spec(metrics=metrics)


def relative_limit(metric: Metric, baseline: float, side: int) -> float:
    """The most (`side` 1) or the least (`side` -1) that the relative bound allows."""
    percent = metric.max_increase if side > 0 else metric.max_decrease
    room = math.inf if percent is None else max(abs(baseline) * percent / 100, metric.tolerance)
    return baseline + side * room


def as_if_beside(
    experiment: Experiment, trial: Observation, control: Observation, reference: Observation
) -> Observation:
    """The trial as it would have measured when the baseline gave `reference`, and not `control`.

    It keeps its distance from each relative bound. So the search's model, which knows one value of
    the baseline, never takes a busier machine for worse settings.
    """
    if trial.values is None:
        return trial
    values = dict(trial.values)
    for metric in experiment.spec.metrics:
        if not metric.has_relative_bound or metric.name not in values:
            continue
        side = 1 if metric.max_increase is not None else -1
        its_limit = relative_limit(metric, control.value(metric), side)
        usual_limit = relative_limit(metric, reference.value(metric), side)
        if its_limit > 0 and usual_limit > 0:
            values[metric.name] *= usual_limit / its_limit
    return replace(trial, values=values)


def _resolved(metric: Metric, runs: Sequence[Observation]) -> Metric:
    values = [value for run in runs if math.isfinite(value := run.value(metric))]
    if not values:
        return metric
    high = relative_limit(metric, statistics.median_low(values), 1)
    low = relative_limit(metric, statistics.median_high(values), -1)
    absolute = {}
    if math.isfinite(high):
        absolute["max"] = high if metric.max is None else min(high, metric.max)
    if math.isfinite(low):
        absolute["min"] = low if metric.min is None else max(low, metric.min)
    unset = {"max_increase": None, "max_decrease": None, "tolerance": 0.0}
    return metric.model_copy(update=absolute | unset)
