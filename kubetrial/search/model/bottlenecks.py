"""A trend for how a service performs: its time is a sum of bottlenecks, each a power law.

Queueing gives such sums. One term is work over CPU, one grows steeply as CPU times replicas runs
short, and a setting that can be too low or too high has a term for each. Knowing this shape, a few
trials predict where the next bottleneck begins, which a Gaussian process alone has to find by
hitting it. Many sums fit few trials, so an ensemble of them is kept: each member is the best fit
near its own draw from the prior, and their disagreement is the uncertainty.
"""

import math

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.model.scales import LogScale
from kubetrial.search.space import SearchSpace

_MEMBERS = 12
_STEPS = 6

# A term's prior: the logarithm of its share of the time at the origin, and its power.
_FLOOR = -1.0
_WORK = (-1.4, 0.7)
_CAPACITY = (-3.5, 2.5)
_MEMORY = (-4.0, 1.2)
_REPLICAS = (-3.3, 1.2)
_SETTING = (-2.3, 0.8)
_SHARE_UNCERTAINTY = 1.3
_SIDE_EFFECT = 0.25
"""The typical power with which any parameter bears on a term that is not its own."""
_CATEGORY_EFFECT = 0.3


class BottleneckModel:
    """Fits and evaluates an ensemble of sums of power laws.

    Members are arrays of terms by inputs, in standard deviations from the prior's mean.
    """

    def __init__(self, space: SearchSpace, scale: LogScale, origin: Array, value: float) -> None:
        self._space, self._scale = space, scale
        self._origin = self._space.logs(origin[None])
        self._level = float(scale.logs(np.array(value)))
        self._mean, self._deviation = _prior(space)

    def inputs(self, points: Array, earlier: Array) -> Array:
        return np.column_stack(
            [np.ones(len(points)), self._space.logs(points) - self._origin, earlier]
        )

    def draw(self, rng: np.random.Generator) -> Array:
        half = rng.normal(size=(_MEMBERS // 2, *self._mean.shape))
        return np.vstack([half, -half])

    def predict(self, members: Array, inputs: Array) -> Array:
        return self._evaluate(members, inputs)[0]

    def fit(self, draws: Array, inputs: Array, targets: Array, covariance: Array) -> Array:
        """Move each draw to the best fit near it, by damped Gauss-Newton steps."""
        precision = np.linalg.inv(covariance)

        def loss(members: Array) -> Array:
            misses = targets - self.predict(members, inputs)
            return np.asarray(
                np.sum(misses @ precision * misses, 1) + np.sum((members - draws) ** 2, (1, 2))
            )

        members, losses, damping = draws, loss(draws), np.ones(len(draws))
        for _ in range(_STEPS):
            jacobian, wanted = self.linearise(members, draws, inputs, targets)
            weights = np.linalg.solve(jacobian @ jacobian.mT + covariance, wanted[..., None])
            goal = draws + (jacobian.mT @ weights).reshape(draws.shape)
            moved = members + damping[:, None, None] * (goal - members)
            better = (tried := loss(moved)) < losses
            members = np.where(better[:, None, None], moved, members)
            losses = np.where(better, tried, losses)
            damping = np.where(better, np.minimum(1.5 * damping, 1), damping / 3)
        return members

    def linearise(
        self, members: Array, draws: Array, inputs: Array, targets: Array
    ) -> tuple[Array, Array]:
        """The fit as a linear problem near each member: `jacobian @ (member - draw) ≈ wanted`."""
        predicted, shares = self._evaluate(members, inputs)
        jacobian = shares.mT[..., None] * (inputs[:, None, :] * self._deviation)
        jacobian = jacobian.reshape(len(members), len(inputs), -1)
        moved = jacobian @ (members - draws).reshape(len(members), -1, 1)
        return jacobian, targets - predicted + moved[..., 0]

    @property
    def typical(self) -> Array:
        """An ensemble of one, at the prior's mean."""
        return np.zeros((1, *self._mean.shape))

    def _evaluate(self, members: Array, inputs: Array) -> tuple[Array, Array]:
        """Each member's predictions, and how much each term's logarithm moves them."""
        terms = np.exp(np.clip((self._mean + self._deviation * members) @ inputs.T, -60, 60))
        total = terms.sum(axis=1)
        predicted, slope = self._scale.compress(self._level + np.log(total))
        return predicted, terms * (slope / total)[:, None]


def _prior(space: SearchSpace) -> tuple[Array, Array]:
    """The mean and deviation of each term's share and powers."""
    ordered = np.array([axis.ordered for axis in space.axes])[space.owners]
    side_effects = np.r_[0, np.where(ordered, _SIDE_EFFECT, _CATEGORY_EFFECT), _SIDE_EFFECT]
    terms = _terms(space)
    mean, deviation = np.zeros((2, len(terms), len(side_effects)))
    for row, (share, power, axes) in enumerate(terms):
        # A steep term magnifies whatever else bears on it.
        deviation[row] = side_effects * max(abs(power), 1)
        mean[row, 0], deviation[row, 0] = share, _SHARE_UNCERTAINTY if axes else 0.8
        columns = 1 + np.flatnonzero(np.isin(space.owners, axes))
        mean[row, columns], deviation[row, columns] = -power, 0.3 * abs(power)
    mean[:, 0] -= np.log(np.exp(mean[:, 0] + deviation[:, 0] ** 2 / 4).sum())
    return mean, deviation


def _terms(space: SearchSpace) -> list[tuple[float, float, list[int]]]:
    """Each term's log share, and the power with which it falls as its axes grow."""
    resources = space.resources
    log_count = math.log(len(resources.cpu) or 1)
    terms: list[tuple[float, float, list[int]]] = [(_FLOOR, 0, [])]
    for index, axis in enumerate(space.axes):
        if index in resources.cpu:
            capacity = [index, resources.replicas_of.get(index, index)]
            terms.append((_WORK[0] - log_count, _WORK[1], [index]))
            terms.append((_CAPACITY[0] - log_count / 2, _CAPACITY[1], capacity))
        elif index in resources.memory:
            terms.append((_MEMORY[0] - log_count / 2, _MEMORY[1], [index]))
        elif index in resources.replicas:
            terms.append((*_REPLICAS, [index]))
        elif axis.ordered:
            terms += [(*_SETTING, [index]), (_SETTING[0], -_SETTING[1], [index])]
    return terms
