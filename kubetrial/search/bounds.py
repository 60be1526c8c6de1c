"""Turns bounds that are relative to the baseline into plain `min` and `max`."""

import math
import statistics
from collections.abc import Sequence

from kubetrial.search.observations import Observation
from kubetrial.spec import Experiment, Metric


def with_absolute_bounds(experiment: Experiment, observations: Sequence[Observation]) -> Experiment:
    """The experiment, with each `maxIncrease` and `maxDecrease` restated as a `max` or a `min`.

    The baseline's value is the median of its runs among the observations. Between two middle
    values the stricter one counts, so from the second run on a spike cannot loosen a bound. A
    metric that the baseline has not measured yet is left as it is.
    """
    if not any(metric.has_relative_bound for metric in experiment.spec.metrics):
        return experiment
    baseline = experiment.baseline
    runs = [run for run in observations if run.assignments == baseline]
    metrics = tuple(_resolved(metric, runs) for metric in experiment.spec.metrics)
    spec = experiment.spec.model_copy(update={"metrics": metrics})
    return experiment.model_copy(update={"spec": spec})


def relative_limit(metric: Metric, baseline: float, side: int) -> float:
    """The most (`side` 1) or the least (`side` -1) that the relative bound allows."""
    percent = metric.max_increase if side > 0 else metric.max_decrease
    room = math.inf if percent is None else max(abs(baseline) * percent / 100, metric.tolerance)
    return baseline + side * room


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
