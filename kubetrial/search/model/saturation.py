"""Recognises a load that uses whatever CPU it is given, so that use says nothing of need.

Clients that wait for each answer before they ask again, as ApacheBench's and pgbench's do, merely
slow down in proportion as CPU is taken away. At a fixed rate, requests would pile up instead.
"""

import math

from kubetrial.search.history import SearchHistory
from kubetrial.search.observations import Observation
from kubetrial.search.resources import is_cost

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
        if (value := trial.value(metric)) > 0 and not is_cost(metric):
            factors += [] if metric.max is None else [metric.max / value]
            factors += [value / metric.min] if metric.min and metric.min > 0 else []
    return min(factors)
