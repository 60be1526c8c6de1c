"""Plain scikit-optimize, for comparison and for those who know and want it.

It minimises one number, and knows nothing of bounds, failures or running trials. So each suggestion
reduces the results to a loss, with fresh random weights for several objectives (ParEGO) and a
penalty for a broken bound, and tells running trials the median loss (a constant liar).
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import skopt

from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory
from kubetrial.search.observations import Observation, direction, is_needed
from kubetrial.spec import Experiment, Metric

_BURN_IN = 10  # scikit-optimize's own default
_PENALTY = 2.0


class SkoptSampler:
    """Proposes the point that scikit-optimize's own optimiser would."""

    def __init__(self, history: SearchHistory, estimator: Literal["GP", "ET"]) -> None:
        self._history = history
        self._estimator = estimator

    def propose(self, rng: np.random.Generator) -> Iterator[Array]:
        history, space = self._history, self._history.space
        observations = [*filter(self._is_complete, history.earlier), *history.observations]
        burn_in = history.experiment.spec.burn_in
        if burn_in is None:
            burn_in = _BURN_IN - len(observations) + len(history.observations)
        if len(history) < burn_in or not any(o.values for o in observations):
            return
        losses = _losses(history.experiment, observations, rng)
        losses = np.append(losses, np.full(len(history.running), np.median(losses)))
        points = np.vstack([history.points(observations), history.running])
        yield from space.from_unit(self._suggest(space.to_unit(points), losses, rng), rng)

    def _is_complete(self, observation: Observation) -> bool:
        needed = filter(is_needed, self._history.experiment.spec.metrics)
        return observation.values is None or all(m.name in observation.values for m in needed)

    def _suggest(self, unit: Array, losses: Array, rng: np.random.Generator) -> Array:
        dimensions = [
            skopt.space.Categorical(axis.to_unit(np.arange(axis.levels, dtype=float)).tolist())
            if axis.categorical
            else skopt.space.Real(0.0, 1.0)
            for axis in self._history.space.axes
        ]
        with warnings.catch_warnings(action="ignore"):  # of convergence, which users cannot act on
            optimizer = skopt.Optimizer(
                dimensions,
                self._estimator,
                n_initial_points=0,
                acq_func="EI",  # the default, a portfolio, needs state that a restart would lose
                random_state=int(rng.integers(2**31)),
            )
            optimizer.tell(np.clip(unit, 0, 1).tolist(), losses.tolist())
            return np.array([optimizer.ask()], dtype=float)


def _losses(
    experiment: Experiment, observations: Sequence[Observation], rng: np.random.Generator
) -> Array:
    """From 0 to about 1 within bounds and more outside them. A failure ties with the worst."""
    measured = [observation for observation in observations if observation.values]
    objectives = experiment.objectives
    weighted = np.zeros((len(objectives), len(measured)))
    for row, weight in enumerate(rng.dirichlet(np.ones(len(objectives)))):
        values = np.array([o.value(objectives[row]) for o in measured])
        losses = direction(objectives[row]) * (np.log(values) if values.min() > 0 else values)
        weighted[row] = weight * (losses - losses.min()) / (np.ptp(losses) or 1)
    total = weighted.max(axis=0, initial=0) + 0.05 * weighted.sum(axis=0)
    for metric in filter(is_needed, experiment.spec.metrics):
        total += _PENALTY * np.array([_excess(metric, o.value(metric)) for o in measured])
    result = np.full(len(observations), max(total.max(), 1.0))
    result[[bool(observation.values) for observation in observations]] = total
    return result


def _excess(metric: Metric, value: float) -> float:
    """How far the value lies beyond a bound, from 0 to 1."""
    if metric.within_bounds(value):
        return 0.0
    bound = min(
        (b for b in (metric.min, metric.max) if b is not None), key=lambda b: abs(b - value)
    )
    return abs(value - bound) / (abs(value - bound) + (abs(bound) or 1))
