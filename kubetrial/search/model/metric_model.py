"""The form that every model of one metric takes, however it was fitted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from kubetrial.search.axis import Array
from kubetrial.search.model.gaussian_process import Posterior
from kubetrial.search.model.scales import Scale, orientation
from kubetrial.spec import Metric

_SHARED_UNCERTAINTY = 0.3
"""The share of an ensemble's variance to add to each member, to fill the gaps between them."""


@dataclass(frozen=True)
class MetricModel:
    """Predicts one metric, and its chance of keeping within its bounds."""

    scale: Scale
    predict: Callable[[Array, Array], tuple[Array, Array]]
    """From points and their inputs: rows of equally likely means, and the variance about them."""
    noise: float = 0.0
    """The standard deviation of one measurement, on the scale."""
    exact: bool = False
    slack: float = 1e-8
    """How far along the scale a prediction may pass a bound, which is inclusive, and be within."""

    @classmethod
    def of_trend(
        cls, scale: Scale, trend: Callable[[Array], Array], rest: Posterior
    ) -> "MetricModel":
        def predict(points: Array, inputs: Array) -> tuple[Array, Array]:
            corrections, variance = rest.predict(inputs)
            means = trend(points) + corrections
            return means, variance + _SHARED_UNCERTAINTY * means.var(axis=0)

        return cls(scale, predict, rest.kernel.noise)

    def log_within(self, metric: Metric, means: Array, variance: Array, margin: float) -> Array:
        """The logarithm of the chance that the true value is `margin` noises within the bounds."""
        logs = np.zeros_like(means)
        for bound, side in (metric.max, 1), (metric.min, -1):
            if bound is not None:
                room = side * orientation(metric) * (self.scale(np.array(bound)) - means)
                logs += log_ndtr((room + self.slack - margin * self.noise) / np.sqrt(variance))
        return np.asarray(np.logaddexp.reduce(logs, axis=0) - np.log(len(means)))
