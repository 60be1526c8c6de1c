"""A trend for a configuration's cost: a sum of parameters and their products, at unknown prices.

`resourceRequests` and most cost queries have this form, such as replicas times (CPU + memory).
Prices cannot be negative, which makes the fit sparse, so a handful of trials recover it. Before
that, the products that the parameters' roles suggest carry the prediction.
"""

import numpy as np
from scipy.optimize import nnls

from kubetrial.search.axis import Array
from kubetrial.search.space import SearchSpace

_PRECISIONS = (0.005, 0.05, 0.25)
"""The relative errors that the fit may allow a measurement, of which it takes the likeliest.
Under an HPA a cost jumps with the number of pods, and an exact fit would give absurd prices."""
_CPU_SHARE = 0.75
_EXPECTED, _UNEXPECTED = 0.5, 0.02
"""Prior deviations of a term's share of the cost."""
_MOST_PAIRED = 32


class CostTerms:
    """Computes the terms of a cost: a constant, each parameter, and the product of each two."""

    def __init__(self, space: SearchSpace) -> None:
        self._space = space
        self._pairs, self.expected_shares = _pairs(space)

    def __call__(self, points: Array) -> Array:
        factors = [np.ones((len(points), 1))]
        for axis, column in zip(self._space.axes, points.T, strict=True):
            amounts = axis.amounts(column)[:, None] - min(axis.low, 0)
            factors.append(amounts if axis.ordered else axis.indicators(column))
        columns = np.hstack(factors)
        return np.asarray(columns[:, self._pairs[:, 0]] * columns[:, self._pairs[:, 1]])


class CostModel:
    """Predicts a cost from prices for its terms, which it fits to the trials."""

    def __init__(self, space: SearchSpace, points: Array, values: Array) -> None:
        self._terms = CostTerms(space)
        terms, expected = self._terms(points), self._terms.expected_shares
        size, cost = terms.mean(axis=0), values.mean()
        # In units of the prior's deviation, which makes the prior a plain ridge penalty.
        deviation = np.where(expected > 0, _EXPECTED, _UNEXPECTED)
        deviation[0] = _EXPECTED
        unit = deviation * cost / np.where(size > 0, size, np.inf)
        shares = terms * unit / values[:, None]
        fits = (_fit(shares, expected / deviation, precision) for precision in _PRECISIONS)
        _, fit, precision = min(fits, key=lambda each: each[0])
        self._prices = fit * unit
        self._least = values.min() / 1000
        self.error = _left_out_error(shares[:, fit > 0] / precision, 1 - shares @ fit)
        """The typical relative error in predicting a trial from the others."""

    def predict(self, points: Array) -> Array:
        return np.asarray(np.maximum(self._terms(points) @ self._prices, self._least))


def _fit(shares: Array, prior: Array, precision: float) -> tuple[float, Array, float]:
    """How unlikely the costs are at a precision, the weights that fit them, and that precision."""
    design, count = shares / precision, len(shares)
    stacked = np.vstack([design, np.eye(len(prior))])
    wanted = np.append(np.full(count, 1 / precision), prior)
    weights, misfit = nnls(stacked, wanted, maxiter=50 * len(prior))
    spread = np.linalg.slogdet(np.eye(count) + design @ design.T)[1]
    return (misfit**2 + spread) / 2 + count * np.log(precision), weights, precision


def _pairs(space: SearchSpace) -> tuple[np.ndarray, Array]:
    """The two factors of each term, where 0 stands for none, and its expected share of the cost."""
    resources, owners = space.resources, space.owners.tolist()
    count = len(owners) + 1
    shares = {(0, column): 0.0 for column in range(count)}
    if count <= _MOST_PAIRED:
        shares |= {(a, b): 0.0 for b in range(count) for a in range(1, b)}
    for indices, share in (resources.cpu, _CPU_SHARE), (resources.memory, 1 - _CPU_SHARE):
        for index in indices:
            replicas = (
                owners.index(resources.replicas_of[index]) + 1
                if index in resources.replicas_of
                else 0
            )
            first, second = sorted([replicas, owners.index(index) + 1])
            shares[first, second] = share / len(indices)
    for index in set(resources.replicas) - set(resources.replicas_of.values()):
        shares[0, owners.index(index) + 1] = 0.5
    expected = np.array(list(shares.values()))
    return np.array(list(shares)), expected / (expected.sum() or 1)


def _left_out_error(design: Array, misses: Array) -> float:
    gram = design.T @ design + np.eye(design.shape[1])
    leverage = np.sum(design * np.linalg.solve(gram, design.T).T, axis=1)
    return float(np.sqrt(np.mean((misses / np.maximum(1 - leverage, 1e-9)) ** 2)))
