"""Choose and fit the model of one metric: the most specific one that the evidence supports.

A formula is computed. Anything else is a trend, with a Gaussian process for what the trend misses:
prices for a cost, bottlenecks for the performance of pods, and no trend otherwise. The process
learns how far to trust the trend, and takes over where it is wrong.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.history import History
from kubetrial.search.model.bottlenecks import Bottlenecks
from kubetrial.search.model.formulas import Formula, trusted_formula
from kubetrial.search.model.gaussian_process import Kernel, Posterior, Prior, fit_kernel
from kubetrial.search.model.measurements import Measurements, as_inputs
from kubetrial.search.model.prices import Prices
from kubetrial.search.model.scales import Differences, Ratios, Scale, bounds, orientation
from kubetrial.spec import Metric

_COST = re.compile(r"cost|price|spend|dollar|resource|(cpu|memory)Requests", re.IGNORECASE)
_PLAIN = Prior(signal=1.0, noise=0.1, level=1.0)
_AFTER_BOTTLENECKS = Prior(signal=0.16, noise=0.05, level=0.02, doubt=0.4, noise_doubt=0.5)
_WIDTHS = (10.0, 0.3)
"""Scales to choose from: one all but linear, one that draws in the bad tail."""
_FAILURE, _FAILURE_ERROR = 1.2, 0.2
"""How far beyond the scale's knee a failed trial is taken to have performed."""
_MOST_FOR_KERNEL, _MOST_FOR_TREND = 120, 64
_SHARED_DOUBT = 0.3
"""The share of an ensemble's variance to add to each member, to fill the gaps between them."""


@dataclass(frozen=True)
class Surrogate:
    scale: Scale
    predict: Callable[[Array, Array], tuple[Array, Array]]
    """From points and their inputs: a row of equally likely means, and the variance of each."""
    exact: bool = False


def fit_surrogate(history: History, metric: Metric, rng: np.random.Generator) -> Surrogate | None:
    """None if nothing is known of the metric yet."""
    if formula := trusted_formula(history, metric):
        return _computed(formula, metric)
    fitter = _Fitter(history, metric)
    if not len(fitter.measured):
        return None
    if np.append(fitter.measured.values, bounds(metric)[bounds(metric) != 0]).min() > 0:
        if priced := fitter.priced():
            return priced
        if history.space.resources.all and not fitter.is_cost and metric.max != 0:
            return fitter.bottlenecked(rng)
    return fitter.plain()


def _computed(formula: Formula, metric: Metric) -> Surrogate:
    sign = orientation(metric)
    positive = np.append(formula.typical, bounds(metric)).min() > 0
    scale = Ratios(sign) if positive else Differences.standardising(sign, formula.typical, 10)

    def predict(points: Array, inputs: Array) -> tuple[Array, Array]:
        return scale(formula(points))[None], np.full(len(points), 1e-18)

    return Surrogate(scale, predict, exact=True)


class _Fitter:
    def __init__(self, history: History, metric: Metric) -> None:
        self._history, self._space, self._metric = history, history.space, metric
        self._sign = orientation(metric)
        self._owners = np.append(self._space.owners, len(self._space.axes))
        self._running = as_inputs(self._space.features(history.running))
        self._trials = Measurements.of(history, metric)
        self.measured = self._trials[self._trials.measured]
        self.is_cost = self._sign > 0 and bool(_COST.search(f"{metric.name} {metric.query}"))

    def priced(self) -> Surrogate | None:
        """Only if prices predict trials that they were not fitted to, or the name vouches."""
        todays = self.measured[self.measured.earlier == 0]
        data = todays if len(todays) else self.measured  # prices may have changed since
        named = bool(self._space.resources.all)
        vouched = self.is_cost and named
        if self._sign < 0 or len(data) < (1 if vouched else 2 if named else 6):
            return None
        sample = data[data.thinned(_MOST_FOR_KERNEL)]
        prices, scale = Prices(self._space, sample.points, sample.values), Ratios(1)
        if not vouched and prices.error >= 0.2 * scale(data.values).std():
            return None
        error = float(np.clip(prices.error, 1e-3, 0.3))
        misses = scale(data.values) - scale(prices.predict(data.points))
        errors = data.errors * scale.slope(data.values)
        kernel, _ = self._kernel(data, misses, errors, Prior(error / 2, error / 4, level=0))
        posterior = Posterior(kernel, data.inputs, errors, misses[None], self._running)
        return _with_trend(scale, lambda points: scale(prices.predict(points))[None], posterior)

    def bottlenecked(self, rng: np.random.Generator) -> Surrogate:
        trend, scale = self._bottlenecks()
        data = self._trials
        targets = np.where(data.measured, scale(data.values), scale.knee + _FAILURE)
        errors = np.where(data.measured, data.errors * scale.slope(data.values), _FAILURE_ERROR)
        inputs, rows = trend.inputs(data.points, data.earlier), data.thinned(_MOST_FOR_TREND)

        def fit(draws: Array, kernel: Kernel) -> Array:
            covariance = kernel.noisy(data.inputs[rows], errors[rows])
            return trend.fit(draws, inputs[rows], targets[rows], covariance)

        # One fit under a typical kernel shows how much the trend explains, and so the true kernel.
        best = fit(trend.typical, Kernel.typical(_AFTER_BOTTLENECKS, self._owners))
        (jacobian,), (wanted,) = trend.linearise(best, trend.typical, inputs[rows], targets[rows])
        known = jacobian @ jacobian.T + np.diag(errors[rows] ** 2)
        kernel, _ = fit_kernel(data.inputs[rows], self._owners, wanted, known, _AFTER_BOTTLENECKS)
        members = fit(trend.draw(rng), kernel)
        misses = targets - trend.predict(members, inputs)

        def predict(points: Array) -> Array:
            return trend.predict(members, trend.inputs(points, np.zeros(len(points))))

        posterior = Posterior(kernel, data.inputs, errors, misses, self._running)
        return _with_trend(scale, predict, posterior)

    def plain(self) -> Surrogate:
        """On whichever scale makes the values most probable."""
        # There is nothing more to learn where a trial failed, so it counts as already explored.
        expected = np.vstack([self._running, self._trials.inputs[~self._trials.measured]])
        data, fits = self.measured, []
        extent = np.append(data.values, bounds(self._metric))
        for width in _WIDTHS:
            scale = Differences.standardising(self._sign, extent, width)
            targets, slopes = scale(data.values), scale.slope(data.values)
            kernel, evidence = self._kernel(data, targets, data.errors * slopes, _PLAIN)
            evidence += np.log(slopes[data.thinned(_MOST_FOR_KERNEL)]).sum()
            fits.append((evidence, scale, kernel))
        _, scale, kernel = max(fits, key=lambda fit: fit[0])
        errors = data.errors * scale.slope(data.values)
        posterior = Posterior(kernel, data.inputs, errors, scale(data.values)[None], expected)
        return Surrogate(scale, lambda points, inputs: posterior.predict(inputs))

    def _bottlenecks(self) -> tuple[Bottlenecks, Ratios]:
        """A trend around a healthy trial: the first within bounds, or else the best."""
        values = self.measured.values
        bound = self._metric.max if self._sign > 0 else self._metric.min
        logs = Ratios(self._sign).logs(values)
        origin = int(np.argmin(logs))
        knee = float(Ratios(self._sign).logs(np.array(bound))) if bound else logs[origin] + 1
        if (healthy := logs <= knee).any():
            origin = int(np.argmax(healthy))
        knee = max(knee, logs[origin]) if bound else logs[origin] + 1
        scale = Ratios(self._sign, knee)
        return Bottlenecks(self._space, scale, self.measured.points[origin], values[origin]), scale

    def _kernel(
        self, data: Measurements, targets: Array, errors: Array, prior: Prior
    ) -> tuple[Kernel, float]:
        rows = data.thinned(_MOST_FOR_KERNEL)
        known = np.diag(errors[rows] ** 2)
        return fit_kernel(data.inputs[rows], self._owners, targets[rows], known, prior)


def _with_trend(scale: Scale, trend: Callable[[Array], Array], posterior: Posterior) -> Surrogate:
    def predict(points: Array, inputs: Array) -> tuple[Array, Array]:
        corrections, variance = posterior.predict(inputs)
        means = trend(points) + corrections
        return means, variance + _SHARED_DOUBT * means.var(axis=0)

    return Surrogate(scale, predict)
