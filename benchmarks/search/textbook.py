"""Standard test functions, to show that the search is not good only at sizing pods."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import rosen
from skopt.benchmarks import branin, hart6

from benchmarks.search.queueing import Array


@dataclass(frozen=True)
class Function:
    name: str
    formula: Callable[[Array], float]
    ranges: tuple[tuple[float, float], ...]
    minimum: float
    steep: bool = False
    """Whether it spans orders of magnitude, so that the peers do better on its logarithm."""


def _ackley(x: Array) -> float:
    bowl, ripples = np.sqrt(np.mean(x**2)), np.mean(np.cos(2 * np.pi * x))
    return float(20 + np.e - 20 * np.exp(-0.2 * bowl) - np.exp(ripples))


def _camel(x: Array) -> float:
    a, b = x
    return float((4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2)


def _hartmann3(x: Array) -> float:
    widths = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    wells = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    distances = np.sum(widths * (x - np.array(wells) / 1e4) ** 2, axis=1)
    return -float(np.array([1, 1.2, 3, 3.2]) @ np.exp(-distances))


def _levy(x: Array) -> float:
    w = 1 + (x - 1) / 4
    middle = np.sum((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2))
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return float(np.sin(np.pi * w[0]) ** 2 + middle + last)


def _styblinski_tang(x: Array) -> float:
    return float(np.sum(x**4 - 16 * x**2 + 5 * x) / 2)


def _zakharov(x: Array) -> float:
    total = np.arange(1, len(x) + 1) @ x / 2
    return float(x @ x + total**2 + total**4)


def _michalewicz(x: Array) -> float:
    return -float(np.sin(x) @ np.sin(np.arange(1, len(x) + 1) * x**2 / np.pi) ** 20)


PRACTICE = (
    Function("Branin", branin, ((-5, 10), (0, 15)), 0.397887),
    Function("Michalewicz", _michalewicz, ((0, np.pi),) * 2, -1.801304),
    Function("Rosenbrock", rosen, ((-2, 2),) * 4, 0, steep=True),
    Function("Ackley", _ackley, ((-10, 20),) * 5, 0),
    Function("Hartmann-6", hart6, ((0, 1),) * 6, -3.322368),
)
HELD_OUT = (
    Function("Six-hump camel", _camel, ((-3, 3), (-2, 2)), -1.031629),
    Function("Hartmann-3", _hartmann3, ((0, 1),) * 3, -3.862780),
    Function("Styblinski-Tang", _styblinski_tang, ((-5, 5),) * 4, -156.664663),
    Function("Levy", _levy, ((-10, 10),) * 5, 0),
    Function("Zakharov", _zakharov, ((-5, 10),) * 6, 0, steep=True),
)
