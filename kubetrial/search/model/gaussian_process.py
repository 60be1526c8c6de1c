"""Gaussian-process regression on scikit-optimize's Matérn kernel.

Its regressor is not used, for three reasons. It fits by likelihood alone, which ten trials cannot
pin down, where this fits under priors. Its gradient takes memory in trials² times parameters. And
it conditions on one set of targets, where an ensemble of trends leaves several.

A kernel may add main effects: a parabola in each input, scaled by that input's length. Most
switches help or hurt whatever the others are, so one trial then tells of points far from it.

The last column of the inputs is nonzero for an earlier experiment's results. They then share the
shape of today's, but may differ in level and detail.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from skopt.learning.gaussian_process.kernels import Matern

from kubetrial.search.axis import Array

_MATERN = Matern(nu=2.5)
_JITTER = 1e-8
_CURVATURE = 1.5
_LENGTH = 0.35
"""The typical length scale, to be multiplied by the root of the number of parameters."""


@dataclass(frozen=True)
class Prior:
    """Gives a kernel's typical standard deviations, and the deviations of their logarithms."""

    signal: float
    noise: float
    level: float
    """Of a constant offset."""
    uncertainty: float = 1.0
    """Of the signal and the length scales."""
    noise_uncertainty: float = 1.5
    effects: float = 0.0
    """Of the main effects, or 0 for none."""


@dataclass(frozen=True)
class Kernel:
    """Computes the covariance between inputs: a Matérn shape, main effects, an offset and noise."""

    lengths: Array
    signal: float
    noise: float
    level: float
    effects: float = 0.0

    @classmethod
    def typical(cls, prior: Prior, owners: NDArray[np.intp]) -> "Kernel":
        lengths = np.full(len(owners), _LENGTH * np.sqrt(owners.max()))
        return cls(lengths, prior.signal, prior.noise, prior.level)

    def __call__(self, a: Array, b: Array) -> Array:
        shape = _MATERN(a / self.lengths, b / self.lengths)
        effects = self.main_effects(a) @ self.main_effects(b).T if self.effects else 0
        return np.asarray(self.signal**2 * shape + effects + self.level**2 * _offsets(a, b))

    def main_effects(self, inputs: Array) -> Array:
        """A column for each input, and then one for each input's square."""
        centred = inputs - 0.5
        terms = np.hstack([centred, _CURVATURE * (centred**2 - 0.125)])
        return np.asarray(self.effects * terms / np.tile(self.lengths, 2))

    def variance(self, inputs: Array) -> Array:
        effects = np.sum(self.main_effects(inputs) ** 2, axis=1)
        return np.asarray(self.signal**2 + self.level**2 + effects)

    def noisy(self, inputs: Array, errors: Array) -> Array:
        """The covariance of measurements, which reported errors make noisier still."""
        return self(inputs, inputs) + np.diag(self.noise**2 + errors**2 + _JITTER)


def fit_kernel(
    inputs: Array, owners: NDArray[np.intp], targets: Array, known: Array, prior: Prior
) -> tuple[Kernel, float]:
    """The most probable kernel, and the logarithm of that probability.

    Columns with the same owner share a length scale. `known` is covariance from other sources.
    """
    count = int(owners.max()) + 1
    typical = Kernel.typical(prior, owners)
    centre = np.log([*[typical.lengths[0]] * count, prior.effects or 1, prior.signal, prior.noise])
    uncertainty = np.array([prior.uncertainty] * (count + 2) + [prior.noise_uncertainty])
    known = known + prior.level**2 * _offsets(inputs, inputs)

    def kernel(logs: Array) -> Kernel:
        effects, signal, noise = np.exp(logs[-3:])
        return Kernel(np.exp(logs[owners]), signal, noise, prior.level, prior.effects and effects)

    def loss(logs: Array) -> tuple[float, Array]:
        misfit, slopes = _misfit(kernel(logs), inputs, targets, known)
        distance = (logs - centre) / uncertainty
        gradient = np.append(np.bincount(owners, slopes[:-3]), slopes[-3:])
        return misfit + distance @ distance / 2, gradient + distance / uncertainty

    bounds = np.column_stack([centre - np.append(np.full(count + 2, 3.5), 5), centre + 3.5])
    options = {"maxiter": 25, "ftol": 1e-4}
    result = minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return kernel(result.x), -float(result.fun)


class Posterior:
    """Predicts with a Gaussian process that is conditioned on each row of `targets`.

    The `expected` inputs have no values. They lower the variance near them, and leave the mean.
    """

    def __init__(
        self,
        kernel: Kernel,
        inputs: Array,
        errors: Array,
        targets: Array,
        expected: Array | None = None,
    ) -> None:
        self.kernel = kernel
        self._inputs = inputs if expected is None else np.vstack([inputs, expected])
        errors = np.append(errors, np.zeros(len(self._inputs) - len(inputs)))
        self._factor = cholesky(kernel.noisy(self._inputs, errors), lower=True)
        measured = self._factor[: len(inputs), : len(inputs)]
        self._weights = cho_solve((measured, True), targets.T).T

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """A row of means for each row of targets, and the variance that they share."""
        across = self.kernel(self._inputs, inputs)
        explained = solve_triangular(self._factor, across, lower=True, check_finite=False)
        variance = self.kernel.variance(inputs) - np.sum(explained**2, axis=0)
        return self._weights @ across[: self._weights.shape[1]], np.maximum(variance, 1e-12)


def _offsets(a: Array, b: Array) -> Array:
    return np.asarray(1.0 + np.outer(a[:, -1] != 0, b[:, -1] != 0))


def _misfit(kernel: Kernel, inputs: Array, targets: Array, known: Array) -> tuple[float, Array]:
    """The negative log likelihood, and its slope in the log of each length and deviation."""
    scaled, identity = inputs / kernel.lengths, np.eye(len(targets))
    distance = np.sqrt(5 * cdist(scaled, scaled, "sqeuclidean"))
    decay = kernel.signal**2 * np.exp(-distance)
    shape = (1 + distance + distance**2 / 3) * decay
    effects = kernel.main_effects(inputs)
    known = known + effects @ effects.T
    factor = np.linalg.cholesky(shape + known + (kernel.noise**2 + _JITTER) * identity)
    inverse = cho_solve((factor, True), identity, check_finite=False)
    weights = inverse @ targets
    excess = inverse - np.outer(weights, weights)
    pull = excess * (1 + distance) * decay * 5 / 3
    by_length = pull.sum(axis=1) @ scaled**2 - np.sum(scaled * (pull @ scaled), axis=0)
    by_effect = np.sum(effects * (excess @ effects), axis=0).reshape(2, -1).sum(axis=0)
    deviations = [by_effect.sum(), np.sum(excess * shape), kernel.noise**2 * np.trace(excess)]
    slopes = np.append(by_length - by_effect, deviations)
    return float(targets @ weights / 2 + np.log(factor.diagonal()).sum()), slopes
