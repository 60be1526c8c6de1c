"""Scales on which a metric is easy to model. On all of them, lower is better.

A saturated service is fifty times slower than a healthy one. Left as they are, such values would
drown the differences of a few percent that the search has to resolve.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.observations import direction
from kubetrial.spec import Metric

_COMPRESSION = 1.5


class Scale(Protocol):
    """Transforms a metric's values for its model."""

    def __call__(self, values: Array) -> Array: ...

    def slope(self, values: Array) -> Array:
        """How far a small change in each value moves it along the scale."""


@dataclass(frozen=True)
class LogScale:
    """Takes the logarithm of a positive metric, and beyond the `knee` the logarithm of that."""

    sign: int
    knee: float = 1e9

    def __call__(self, values: Array) -> Array:
        return self.compress(self.logs(values))[0]

    def slope(self, values: Array) -> Array:
        return self.compress(self.logs(values))[1] / values

    def logs(self, values: Array) -> Array:
        return self.sign * np.log(np.maximum(values, 1e-300))

    def compress(self, logs: Array) -> tuple[Array, Array]:
        """The logs with their bad tail compressed, and the slope of doing so."""
        beyond = np.maximum(logs - self.knee, 0) / _COMPRESSION
        return np.minimum(logs, self.knee) + _COMPRESSION * np.log1p(beyond), 1 / (1 + beyond)


@dataclass(frozen=True)
class ArcsinhScale:
    """Scales values of any sign: linearly within `width` of the best, logarithmically beyond."""

    sign: int
    best: float
    width: float
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def standardising(cls, sign: int, values: Array, width: float) -> "ArcsinhScale":
        """Give the values a mean of 0 and a deviation of 1. `width` is in median gaps."""
        best = float(np.min(sign * values))
        gaps = sign * values - best
        typical = float(np.median(gaps) or gaps.max() or abs(best) or 1)
        return cls(sign, best, width * typical)._standardised(values, 1 / width)

    @classmethod
    def logarithmic(cls, sign: int, values: Array) -> "ArcsinhScale":
        """The same for the logarithms of positive values."""
        return cls(sign, 0.0, float(values.min()) / 100)._standardised(values, 0.1)

    def _standardised(self, values: Array, spread_if_equal: float) -> "ArcsinhScale":
        scaled = self(values)
        spread = float(scaled.std()) if np.ptp(scaled) else spread_if_equal
        return replace(self, centre=float(scaled.mean()), spread=spread)

    def __call__(self, values: Array) -> Array:
        gaps = (self.sign * values - self.best) / self.width
        return (np.arcsinh(gaps) - self.centre) / self.spread

    def slope(self, values: Array) -> Array:
        return 1 / (self.spread * np.hypot(self.width, self.sign * values - self.best))


def orientation(metric: Metric) -> int:
    """1 if lower values are better, and -1 if higher ones are."""
    if metric.optimize:
        return direction(metric)
    return -1 if metric.max is None and metric.max_increase is None else 1


def bounds(metric: Metric) -> Array:
    return np.array([bound for bound in (metric.min, metric.max) if bound is not None])
