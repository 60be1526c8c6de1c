"""Fit the model of a service's latency or throughput: bottlenecks, and a process for the rest."""

from dataclasses import dataclass, replace

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.model.bottlenecks import Bottlenecks
from kubetrial.search.model.gaussian_process import Kernel, Posterior, Prior, fit_kernel
from kubetrial.search.model.measurements import Measurements
from kubetrial.search.model.scales import Ratios, orientation
from kubetrial.search.model.surrogate import Surrogate
from kubetrial.search.space import Space
from kubetrial.spec import Metric

_RESIDUAL = Prior(signal=0.14, noise=0.05, level=0.02, doubt=0.5, noise_doubt=0.5)
_FAILURE, _FAILURE_ERROR = 1.2, 0.2
"""How far beyond the scale's knee a failed trial is taken to have performed."""
_MOST_FITTED = 64


def fit_performance(
    space: Space, metric: Metric, trials: Measurements, running: Array, rng: np.random.Generator
) -> Surrogate:
    scale, origin = _anchor(metric, trials[trials.measured])
    trend = Bottlenecks(space, scale, origin.points[0], origin.values[0])
    data = trials.on(scale)
    data = replace(
        data,
        values=np.where(data.measured, data.values, scale.knee + _FAILURE),
        errors=np.where(data.measured, data.errors, _FAILURE_ERROR),
    )
    fit = _Fit(trend, scale, _kernel(trend, data), trend.draw(rng))
    surrogate = fit.to(data)
    if not len(running):
        return surrogate
    # Taking running trials to turn out as expected keeps the next from making the same bet.
    hoped = Measurements.planned(space, running)
    means, _ = surrogate.predict(hoped.points, hoped.inputs)
    return fit.to(data + replace(hoped, values=means.mean(axis=0)))


@dataclass(frozen=True)
class _Fit:
    trend: Bottlenecks
    scale: Ratios
    kernel: Kernel
    draws: Array

    def to(self, data: Measurements) -> Surrogate:
        trend = self.trend
        members = _members(trend, self.draws, data.thinned(_MOST_FITTED), self.kernel)
        misses = data.values - trend.predict(members, trend.inputs(data.points, data.earlier))
        posterior = Posterior(self.kernel, data.inputs, data.errors, misses)

        def predict(points: Array) -> Array:
            return trend.predict(members, trend.inputs(points, np.zeros(len(points))))

        return Surrogate.of_trend(self.scale, predict, posterior)


def _anchor(metric: Metric, measured: Measurements) -> tuple[Ratios, Measurements]:
    """A scale that eases off where performance is bad, and the first trial where it was not."""
    plain = Ratios(orientation(metric))
    logs = plain.logs(measured.values)
    bound = metric.max if plain.sign > 0 else metric.min
    limit = max(float(plain.logs(np.array(bound))), logs.min()) if bound else logs.min() + 1
    origin = np.flatnonzero(logs <= limit)[:1]
    return Ratios(plain.sign, limit if bound else float(logs[origin[0]]) + 1), measured[origin]


def _kernel(trend: Bottlenecks, data: Measurements) -> Kernel:
    """One fit under a typical kernel shows what the trend can explain. The rest sets the kernel."""
    data = data.thinned(_MOST_FITTED)
    best = _members(trend, trend.typical, data, Kernel.typical(_RESIDUAL, data.owners))
    inputs = trend.inputs(data.points, data.earlier)
    (jacobian,), (wanted,) = trend.linearise(best, trend.typical, inputs, data.values)
    known = jacobian @ jacobian.T + np.diag(data.errors**2)
    return fit_kernel(data.inputs, data.owners, wanted, known, _RESIDUAL)[0]


def _members(trend: Bottlenecks, draws: Array, data: Measurements, kernel: Kernel) -> Array:
    inputs = trend.inputs(data.points, data.earlier)
    return trend.fit(draws, inputs, data.values, kernel.noisy(data.inputs, data.errors))
