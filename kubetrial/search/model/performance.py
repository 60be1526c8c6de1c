"""Fits the model of a service's latency or throughput: bottlenecks, and a process for the rest."""

from dataclasses import dataclass, replace

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.model.bottlenecks import BottleneckModel
from kubetrial.search.model.gaussian_process import Kernel, Posterior, Prior, fit_kernel
from kubetrial.search.model.metric_model import MetricModel
from kubetrial.search.model.scales import LogScale, orientation
from kubetrial.search.model.training_data import TrainingData
from kubetrial.search.space import SearchSpace
from kubetrial.spec import Metric

_RESIDUAL = Prior(signal=0.14, noise=0.05, level=0.02, uncertainty=0.5, noise_uncertainty=0.5)
_FAILURE, _FAILURE_ERROR = 1.2, 0.2
"""How far beyond the scale's knee a failed trial is taken to have performed."""
_MOST_FITTED = 64


def fit_performance(
    space: SearchSpace,
    metric: Metric,
    trials: TrainingData,
    running: Array,
    rng: np.random.Generator,
) -> MetricModel:
    scale, origin = _scale_and_origin(metric, trials[trials.measured])
    trend = BottleneckModel(space, scale, origin.points[0], origin.values[0])
    data = trials.on(scale)
    data = replace(
        data,
        values=np.where(data.measured, data.values, scale.knee + _FAILURE),
        errors=np.where(data.measured, data.errors, _FAILURE_ERROR),
    )
    fit = _PerformanceFit(trend, scale, _kernel(trend, data), trend.draw(rng))
    model = fit.to(data)
    if not len(running):
        return model
    # Taking running trials to turn out as expected keeps the next from repeating them.
    assumed = TrainingData.planned(space, running)
    means, _ = model.predict(assumed.points, assumed.inputs)
    return fit.to(data + replace(assumed, values=means.mean(axis=0)))


@dataclass(frozen=True)
class _PerformanceFit:
    """Holds the choices that stay fixed while the model is fitted to different rows."""

    trend: BottleneckModel
    scale: LogScale
    kernel: Kernel
    draws: Array

    def to(self, data: TrainingData) -> MetricModel:
        trend = self.trend
        members = _members(trend, self.draws, data.thinned(_MOST_FITTED), self.kernel)
        misses = data.values - trend.predict(members, trend.inputs(data.points, data.earlier))
        posterior = Posterior(self.kernel, data.inputs, data.errors, misses)

        def predict(points: Array) -> Array:
            return trend.predict(members, trend.inputs(points, np.zeros(len(points))))

        return MetricModel.of_trend(self.scale, predict, posterior)


def _scale_and_origin(metric: Metric, measured: TrainingData) -> tuple[LogScale, TrainingData]:
    """A scale that is compressed where performance is bad, and the first trial where it was not."""
    plain = LogScale(orientation(metric))
    logs = plain.logs(measured.values)
    bound = metric.max if plain.sign > 0 else metric.min
    limit = max(float(plain.logs(np.array(bound))), logs.min()) if bound else logs.min() + 1
    origin = np.flatnonzero(logs <= limit)[:1]
    return LogScale(plain.sign, limit if bound else float(logs[origin[0]]) + 1), measured[origin]


def _kernel(trend: BottleneckModel, data: TrainingData) -> Kernel:
    """One fit under a typical kernel shows what the trend can explain. The rest sets the kernel."""
    data = data.thinned(_MOST_FITTED)
    best = _members(trend, trend.typical, data, Kernel.typical(_RESIDUAL, data.owners))
    inputs = trend.inputs(data.points, data.earlier)
    (jacobian,), (wanted,) = trend.linearise(best, trend.typical, inputs, data.values)
    known = jacobian @ jacobian.T + np.diag(data.errors**2)
    return fit_kernel(data.inputs, data.owners, wanted, known, _RESIDUAL)[0]


def _members(trend: BottleneckModel, draws: Array, data: TrainingData, kernel: Kernel) -> Array:
    inputs = trend.inputs(data.points, data.earlier)
    return trend.fit(draws, inputs, data.values, kernel.noisy(data.inputs, data.errors))
