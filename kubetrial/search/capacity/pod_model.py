"""Fits how a pod's CPU use follows its load, to runs at different loads."""

from collections.abc import Sequence
from statistics import linear_regression
from typing import NamedTuple

_LEAST_SPREAD = 1.8
"""The factor between two loads from which their difference in CPU stands out from noise."""
_LEAST_WORK = 0.2
"""The share of a pod's CPU that the heaviest load must account for."""


class PodRun(NamedTuple):
    """What one pod got and used in a run."""

    load: float
    millicores: float


class CpuLine(NamedTuple):
    """A pod's CPU use, as a straight line in its load."""

    idle: float
    per_unit: float


def has_spread(runs: Sequence[PodRun]) -> bool:
    """Whether the loads differ enough to tell the idle use from that for the load."""
    loads = [run.load for run in runs]
    return bool(loads) and max(loads) >= _LEAST_SPREAD * min(loads)


def fit_cpu(runs: Sequence[PodRun]) -> CpuLine | None:
    """None if the load hardly moves the CPU, so that an HPA on CPU cannot follow it.

    Until the loads have a spread, all of the CPU is taken to be for the load.
    """
    loads, used = [run.load for run in runs], [run.millicores for run in runs]
    idle, per_unit = 0.0, sum(used) / sum(loads)
    if has_spread(runs):
        slope, intercept = linear_regression(loads, used)
        if intercept > 0:
            idle, per_unit = intercept, slope
    work = per_unit * max(loads)
    return CpuLine(idle, per_unit) if work > _LEAST_WORK * (idle + work) and work > 0 else None
