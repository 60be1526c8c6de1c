"""Choose the model of one metric: the most specific one that the evidence supports.

A formula is computed. Anything else is a trend, with a Gaussian process for what the trend misses:
prices for a cost, bottlenecks for the performance of pods, and no trend otherwise. The process
learns how far to trust the trend, and takes over where it is wrong.
"""

import re

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.history import History
from kubetrial.search.model.formulas import Formula, trusted_formula
from kubetrial.search.model.gaussian_process import Kernel, Posterior, Prior, fit_kernel
from kubetrial.search.model.measurements import Measurements
from kubetrial.search.model.performance import fit_performance
from kubetrial.search.model.prices import Prices
from kubetrial.search.model.scales import Differences, Ratios, bounds, orientation
from kubetrial.search.model.surrogate import Surrogate
from kubetrial.search.space import Space
from kubetrial.spec import Metric

_COST = re.compile(r"cost|price|spend|dollar|resource|(cpu|memory)Requests", re.IGNORECASE)
_PLAIN = Prior(signal=1.0, noise=0.1, level=1.0)
_LINEAR, _TAIL_DRAWN_IN = 10.0, 0.3
"""Widths of scales of differences."""
_MOST_FITTED = 120
_UNEXPLAINED = 0.2
"""The share of a metric's variation that prices may miss, and still be its model."""


def fit_surrogate(history: History, metric: Metric, rng: np.random.Generator) -> Surrogate | None:
    """None if nothing is known of the metric yet."""
    if formula := trusted_formula(history, metric):
        return _computed(formula, metric)
    space, trials = history.space, Measurements.of(history, metric)
    measured = trials[trials.measured]
    if not len(measured):
        return None
    if measured.values.min() > 0 and (metric.max is None or metric.max > 0):
        if orientation(metric) > 0 and (priced := _priced(space, metric, measured)):
            return priced
        if space.resources.all and not _is_cost(metric):
            return fit_performance(space, metric, trials, history.running, rng)
    return _plain(metric, trials + Measurements.planned(space, history.running))


def _is_cost(metric: Metric) -> bool:
    # Other types' queries are left out: PromQL for a latency may well mention a `resource`.
    query = metric.query if metric.type == "kubernetes" else ""
    return orientation(metric) > 0 and bool(_COST.search(f"{metric.name} {query}"))


def _computed(formula: Formula, metric: Metric) -> Surrogate:
    sign, typical = orientation(metric), formula.typical
    positive = np.append(typical, bounds(metric)).min() > 0
    scale = Ratios(sign) if positive else Differences.standardising(sign, typical, _LINEAR)

    def predict(points: Array, inputs: Array) -> tuple[Array, Array]:
        return scale(formula(points))[None], np.full(len(points), 1e-18)

    return Surrogate(scale, predict, exact=True)


def _priced(space: Space, metric: Metric, measured: Measurements) -> Surrogate | None:
    """Only if prices predict trials that they were not fitted to, or the names vouch for them."""
    todays = measured[measured.earlier == 0]
    measured = todays if len(todays) else measured  # prices may have changed since
    vouched = _is_cost(metric) and bool(space.resources.all)
    if not vouched and len(measured) < (2 if space.resources.all else 6):
        return None
    sample, scale = measured.thinned(_MOST_FITTED), Ratios(1)
    prices, data = Prices(space, sample.points, sample.values), measured.on(scale)
    if not vouched and prices.error >= _UNEXPLAINED * data.values.std():
        return None

    def trend(points: Array) -> Array:
        return scale(prices.predict(points))[None]

    error = float(np.clip(prices.error, 1e-3, 0.3))
    misses = data.less(trend(data.points)[0])
    kernel, _ = _kernel(misses, Prior(signal=error / 2, noise=error / 4, level=0))
    posterior = Posterior(kernel, misses.inputs, misses.errors, misses.values[None])
    return Surrogate.of_trend(scale, trend, posterior)


def _plain(metric: Metric, trials: Measurements) -> Surrogate:
    """A Gaussian process alone, on whichever scale makes the values most probable."""
    measured = trials[trials.measured]
    extent, fits = np.append(measured.values, bounds(metric)), []
    for width in _LINEAR, _TAIL_DRAWN_IN:
        scale = Differences.standardising(orientation(metric), extent, width)
        kernel, evidence = _kernel(measured.on(scale), _PLAIN)
        stretch = np.log(scale.slope(measured.thinned(_MOST_FITTED).values)).sum()
        fits.append((evidence + stretch, scale, kernel))
    _, scale, kernel = max(fits, key=lambda fit: fit[0])
    data = measured.on(scale)
    # There is nothing more to learn where a trial failed or is running.
    explored = trials.inputs[~trials.measured]
    posterior = Posterior(kernel, data.inputs, data.errors, data.values[None], explored)
    slack = _slack(metric, scale, measured.values)
    return Surrogate(scale, lambda points, inputs: posterior.predict(inputs), slack=slack)


def _slack(metric: Metric, scale: Differences, values: Array) -> float:
    """Half the smallest breach, for a metric that rests on its bound as an error count does on 0.

    Without it, a smooth model would give even odds wherever the metric is just as it should be.
    """
    resting = values[np.isin(values, bounds(metric))]
    if not len(resting):
        return 0.0
    breaches = values[[not metric.within_bounds(value) for value in values]]
    return float(np.abs(scale(breaches) - scale(resting[0])).min(initial=2) / 2)


def _kernel(data: Measurements, prior: Prior) -> tuple[Kernel, float]:
    data = data.thinned(_MOST_FITTED)
    return fit_kernel(data.inputs, data.owners, data.values, np.diag(data.errors**2), prior)
