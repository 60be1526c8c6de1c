"""Chooses the model of one metric: the most specific one that the evidence supports.

A formula is computed. Anything else is a trend, with a Gaussian process for what the trend misses:
prices for a cost, bottlenecks for the performance of pods, and no trend otherwise. The process
learns how far to trust the trend, and takes over where it is wrong. Where usage is measured, a
metric that is only held to a bound is modelled as a slowdown that follows utilisation.
"""

from collections.abc import Sequence

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory
from kubetrial.search.model.cost import CostModel
from kubetrial.search.model.formulas import FormulaMetric, trusted_formula
from kubetrial.search.model.gaussian_process import Kernel, Posterior, Prior, fit_kernel
from kubetrial.search.model.metric_model import MetricModel
from kubetrial.search.model.performance import fit_performance
from kubetrial.search.model.scales import ArcsinhScale, LogScale, bounds, orientation
from kubetrial.search.model.slowdown import fit_slowdown
from kubetrial.search.model.training_data import TrainingData
from kubetrial.search.model.usage import UsageModel, saturated_cpus
from kubetrial.search.space import SearchSpace
from kubetrial.spec import Metric

_GENERIC = Prior(signal=0.7, noise=0.07, level=1.0, effects=0.45)
_LINEAR, _COMPRESSED = 10.0, 0.3
"""Widths of an `ArcsinhScale`."""
_MOST_FITTED = 120
_UNEXPLAINED = 0.2
"""The share of a metric's variation that prices may miss, and still be its model."""


def fit_metric(
    history: SearchHistory, metric: Metric, usage: Sequence[UsageModel], rng: np.random.Generator
) -> MetricModel | None:
    """None if nothing is known of the metric yet."""
    if formula := trusted_formula(history, metric):
        return _of_formula(formula, metric)
    space, trials = history.space, TrainingData.of(history, metric)
    measured = trials[trials.measured]
    if not len(measured):
        return None
    if measured.values.min() > 0 and (metric.max is None or metric.max > 0):
        priced = bool(space.resources.all) and (metric.optimize or not usage)
        may_be_cost = orientation(metric) > 0 and (metric.is_cost or priced)
        if may_be_cost and (cost_model := _fit_cost(space, metric, measured)):
            return cost_model
        if space.resources.all and not metric.is_cost:
            only_bounded = not metric.optimize and len(bounds(metric))
            need_is_known = usage and not saturated_cpus(history)
            if only_bounded and need_is_known and measured.earlier.min() == 0:
                return fit_slowdown(history, metric, usage, rng)
            return fit_performance(space, metric, trials, history.running, rng)
    scales = _scales(metric, measured, len(history.experiment.objectives))
    return _fit_generic(metric, scales, trials + TrainingData.planned(space, history.running))


def _of_formula(formula: FormulaMetric, metric: Metric) -> MetricModel:
    sign, typical = orientation(metric), formula.typical
    positive = np.append(typical, bounds(metric)).min() > 0
    scale = LogScale(sign) if positive else ArcsinhScale.standardising(sign, typical, _LINEAR)

    def predict(points: Array, inputs: Array) -> tuple[Array, Array]:
        return scale(formula(points))[None], np.full(len(points), 1e-18)

    return MetricModel(scale, predict, exact=True)


def _fit_cost(space: SearchSpace, metric: Metric, measured: TrainingData) -> MetricModel | None:
    """Only if prices predict trials that they were not fitted to, or the metric is a cost."""
    todays = measured[measured.earlier == 0]
    measured = todays if len(todays) else measured  # prices may have changed since
    expected = metric.is_cost and bool(space.resources.all)
    if not expected and len(measured) < (2 if space.resources.all else 6):
        return None
    sample, scale = measured.thinned(_MOST_FITTED), LogScale(1)
    prices, data = CostModel(space, sample.points, sample.values), measured.on(scale)
    if not expected and prices.error >= _UNEXPLAINED * data.values.std():
        return None

    def trend(points: Array) -> Array:
        return scale(prices.predict(points))[None]

    error = float(np.clip(prices.error, 1e-3, 0.3))
    misses = data.less(trend(data.points)[0])
    kernel, _ = _kernel(misses, Prior(signal=error / 2, noise=error / 4, level=0))
    posterior = Posterior(kernel, misses.inputs, misses.errors, misses.values[None])
    return MetricModel.of_trend(scale, trend, posterior)


def _scales(metric: Metric, measured: TrainingData, objectives: int) -> list[ArcsinhScale]:
    """The scales to choose from. Times and rates mostly change by factors, so theirs is the log."""
    sign, values = orientation(metric), measured.values
    # A value that may be wrong by more than all of them differ must not set the scale.
    telling = measured.errors <= max(np.ptp(values), measured.errors.min())
    extent = np.append(values[telling], bounds(metric))
    compressed = ArcsinhScale.standardising(sign, extent, _COMPRESSED)
    if extent.min() <= 0:
        return [ArcsinhScale.standardising(sign, extent, _LINEAR), compressed]
    logarithmic = ArcsinhScale.logarithmic(sign, extent)
    # Compressing all but the best values would hide the middle of a front.
    return [logarithmic] if objectives > 1 else [logarithmic, compressed]


def _fit_generic(metric: Metric, scales: list[ArcsinhScale], trials: TrainingData) -> MetricModel:
    """A Gaussian process alone, on whichever scale makes the values most probable."""
    measured = trials[trials.measured]
    fits = []
    for scale in scales:
        kernel, evidence = _kernel(measured.on(scale), _GENERIC)
        stretch = np.log(scale.slope(measured.thinned(_MOST_FITTED).values)).sum()
        fits.append((evidence + stretch, scale, kernel))
    _, scale, kernel = max(fits, key=lambda fit: fit[0])
    data = measured.on(scale)
    # There is nothing more to learn where a trial failed or is running.
    explored = trials.inputs[~trials.measured]
    posterior = Posterior(kernel, data.inputs, data.errors, data.values[None], explored)
    slack = _slack(metric, scale, measured.values)
    return MetricModel(
        scale, lambda points, inputs: posterior.predict(inputs), kernel.noise, slack=slack
    )


def _slack(metric: Metric, scale: ArcsinhScale, values: Array) -> float:
    """Half the smallest breach, for a metric that rests on its bound as an error count does on 0.

    Without it, a smooth model would give even odds wherever the metric is just as it should be.
    """
    resting = values[np.isin(values, bounds(metric))]
    if not len(resting):
        return 0.0
    breaches = values[[not metric.within_bounds(value) for value in values]]
    return float(np.abs(scale(breaches) - scale(resting[0])).min(initial=2) / 2)


def _kernel(data: TrainingData, prior: Prior) -> tuple[Kernel, float]:
    data = data.thinned(_MOST_FITTED)
    return fit_kernel(data.inputs, data.owners, data.values, np.diag(data.errors**2), prior)
