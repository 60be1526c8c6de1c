"""Predicts how much CPU and memory a pod uses under any configuration.

Use is not fixed. More replicas share the load, more workers need more memory, and a JVM fills
whatever heap it is given. So the logarithm of each use is modelled as linear in the logarithms of
all parameters, under priors that say this much, with a Gaussian process for what that misses.

Some loads use whatever CPU they are given, so that use says nothing of need. Clients that wait for
each answer before they ask again, as ApacheBench's and pgbench's do, merely slow down in proportion
as CPU is taken away. At a fixed rate, requests would pile up instead.
"""

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr

from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory
from kubetrial.search.observations import USAGE_NOISE, Observation, least_amount

# Priors for the power with which a parameter moves use: a mean and a standard deviation.
_OWN_AMOUNT = {"cpu": (0.0, 0.1), "memory": (0.02, 0.1)}
_REPLICAS = {"cpu": (-0.85, 0.15), "memory": (-0.1, 0.12)}
_SETTING = {"cpu": (0.0, 0.12), "memory": (0.45, 0.25)}
_HEAP = (0.6, 0.2)
"""For a heap's size, which is memory times a share."""
_CATEGORY, _OTHER_RESOURCE = (0.0, 0.12), (0.0, 0.015)
_MISFIT, _MISFIT_LENGTH = 0.05, 5.0
_SATURATED = 0.9
"""The utilisation from which a throttled container's use no longer shows what it needs."""
_KILLED, _KILLED_ERROR = 0.25, 0.2
"""How far beyond its memory, in logarithms, a container that ran out is taken to have needed."""


class UsageModel:
    """Models the use of the resource that one parameter sets."""

    def __init__(self, history: SearchHistory, index: int) -> None:
        self._space, self.index = history.space, index
        axis = self._space.axes[index]
        name = axis.parameter.name
        trials = [trial for trial in history.observations if _is_informative(trial, name)]
        self.resource = trials[0].usage[name].resource
        points = history.points(trials)
        amounts = np.maximum(axis.amounts(points[:, index]), 1e-9)
        used = np.maximum([trial.usage[name].used for trial in trials], amounts / 1e4)
        short = np.array([trial.usage[name].short for trial in trials])
        killed = short & (self.resource == "memory")
        targets = np.where(killed, np.log(amounts) + _KILLED, np.log(used))

        self.burst = max(trial.usage[name].burst for trial in trials)
        """How many times the parameter a pod may use for a moment. Only a limit slows it down."""
        self._tried = points
        self._needed = np.array([least_amount(t.usage[name], history.headroom) for t in trials])
        self.log_room = np.log1p(history.headroom / 100) * (self.resource == "memory")
        """The logarithm of the least multiple of its use that the parameter may be."""

        self._origin = self._space.logs(points[:1])
        self._prior_powers, self._prior_covariance = self._prior()
        self._level = targets[0]
        self._logs = self._space.logs(points) - self._origin
        capped = killed | (short & (used > _SATURATED * amounts))
        noise = np.diag(np.where(capped, _KILLED_ERROR, USAGE_NOISE[self.resource]) ** 2)
        self._precision = np.linalg.inv(self._covariance(self._logs) + noise)
        self._weights = self._precision @ (targets - self._level - self._logs @ self._prior_powers)

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of the logarithm of use."""
        logs = self._space.logs(points) - self._origin
        across = self._covariance(logs)
        variance = np.sum(logs @ self._prior_covariance * logs, axis=1) + _MISFIT**2 + 1
        variance -= np.sum(across @ self._precision * across, axis=1)
        mean = self._level + logs @ self._prior_powers + across @ self._weights
        return mean, np.sqrt(variance + USAGE_NOISE[self.resource] ** 2)

    def log_utilisation(self, points: Array) -> tuple[Array, Array]:
        """The same for use as a share of the parameter's value."""
        mean, deviation = self.predict(points)
        amounts = self._space.axes[self.index].amounts(points[:, self.index])
        return mean - np.log(np.maximum(amounts, 1e-9)), deviation

    def log_chance_of_room(self, points: Array) -> Array:
        """The logarithm of the chance that the value covers use, and memory's headroom."""
        mean, deviation = self.log_utilisation(points)
        return np.asarray(log_ndtr(-(mean + self.log_room) / deviation))

    def with_room(self, points: Array) -> Array:
        """The points, raised where need be to cover use, and memory's headroom.

        Use is the most that was measured under the same replicas and settings, or else the model's.
        A heap that is a share of the memory grows with it, so there the memory is a setting too.
        """
        resources, axis = self._space.resources, self._space.axes[self.index]
        settings = np.ones(points.shape[1], bool)
        settings[[*resources.cpu, *resources.memory]] = False
        settings[self.index] = self.index in resources.share_of.values()
        alike = np.all(points[:, None, settings] == self._tried[:, settings], axis=2)
        measured = np.max(alike * self._needed, axis=1)
        least = np.maximum(measured, np.exp(self.predict(points)[0] + self.log_room))
        raised, own = points.copy(), points[:, self.index]
        raised[:, self.index] = np.where(axis.amounts(own) < least, axis.at_least(least), own)
        return raised

    def _prior(self) -> tuple[Array, Array]:
        """The mean and the covariance of the powers."""
        resources = self._space.resources

        def of(index: int) -> tuple[float, float]:
            if index == self.index:
                return _OWN_AMOUNT[self.resource]
            if index == resources.replicas_of.get(self.index):
                return _REPLICAS[self.resource]
            if index in resources.replicas:  # they may be this pod's, under an unrelated name
                return 0.0, -_REPLICAS[self.resource][0] / 2
            if index in resources.all or index in resources.share_of:
                return _OTHER_RESOURCE
            return _SETTING[self.resource] if self._space.axes[index].ordered else _CATEGORY

        means, deviations = np.array([of(index) for index in self._space.owners]).T
        shares = [share for share, memory in resources.share_of.items() if memory == self.index]
        heap = np.isin(self._space.owners, [*shares, self.index]) * float(bool(shares))
        covariance = np.diag(deviations**2) + _HEAP[1] ** 2 * np.outer(heap, heap)
        return means + _HEAP[0] * heap, covariance

    def _covariance(self, logs: Array) -> Array:
        """With the trials: from the level, from the powers, and from what those miss."""
        misfit = _MISFIT**2 * np.exp(-cdist(logs, self._logs) / _MISFIT_LENGTH)
        return np.asarray(1 + logs @ self._prior_covariance @ self._logs.T + misfit)


def fit_usage(history: SearchHistory) -> list[UsageModel]:
    """A model for each resource parameter whose use has been measured, and shows its need."""
    space, saturated = history.space, saturated_cpus(history)
    return [
        UsageModel(history, index)
        for index in (*space.resources.cpu, *space.resources.memory)
        if index not in saturated
        if any(_is_informative(t, space.axes[index].parameter.name) for t in history.observations)
    ]


def _is_informative(trial: Observation, name: str) -> bool:
    """A trial that failed never bore its load, so it shows only that memory ran out, if it did."""
    usage = trial.usage.get(name)
    if usage is None:
        return False
    return trial.values is not None or (usage.short and usage.resource == "memory")


_AT_THE_LIMIT = (0.85, 1.1)
"""The utilisations at which a throttled container uses all the CPU that a parameter gives it."""
_AMPLE_ROOM = 1.5
_PILING_UP = 2
"""The power of a cut in CPU beyond which a slowdown is no longer in proportion to it."""


def saturated_cpus(history: SearchHistory) -> list[int]:
    """The axes of the CPUs that a trial used up, and yet it stayed well within its bounds."""
    return [index for index in history.space.resources.cpu if _is_saturated(history, index)]


def _is_saturated(history: SearchHistory, index: int) -> bool:
    axis, (low, high) = history.space.axes[index], _AT_THE_LIMIT
    trials = [trial for trial in history.observations if trial.values]
    amounts = axis.amounts(history.points(trials)[:, index])
    rooms = [_room(history, trial) for trial in trials]
    broken = [(amount, room) for amount, room in zip(amounts, rooms, strict=True) if room < 1]
    for trial, amount, room in zip(trials, amounts, rooms, strict=True):
        usage = trial.usage.get(axis.parameter.name)
        at_limit = usage and usage.short and low * amount <= usage.used <= high * amount
        piled_up = any(
            less < amount and left < room * (less / amount) ** _PILING_UP for less, left in broken
        )
        if at_limit and _AMPLE_ROOM <= room < math.inf and not piled_up:
            return True
    return False


def _room(history: SearchHistory, trial: Observation) -> float:
    """By what factor the trial could get worse before it broke a bound. Below 1, it has."""
    factors = [math.inf]
    for metric in history.experiment.spec.metrics:
        if (value := trial.value(metric)) > 0 and not metric.is_cost:
            factors += [] if metric.max is None else [metric.max / value]
            factors += [value / metric.min] if metric.min and metric.min > 0 else []
    return min(factors)
