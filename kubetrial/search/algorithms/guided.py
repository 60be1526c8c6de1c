"""The default search: Bayesian optimisation that works outwards from the best points so far.

A point scores by the hypervolume that it should add, times its chance of running and of keeping
within bounds. Most suggestions stay close to the front, where the models are sound. The longer the
front stands still, the further some of them look, until they search the rest of the space as if the
front were not there.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from kubetrial.search.algorithms.improvement import Improvement, undominated
from kubetrial.search.algorithms.opening import spread_out
from kubetrial.search.algorithms.region import Region
from kubetrial.search.axis import Array, Mask
from kubetrial.search.history import History
from kubetrial.search.model import Belief

_BURN_IN = 5
_NEAR, _MIDDLING, _FAR, _ANYWHERE = 0.09, 0.17, 0.3, 1.0
_MARGIN = 0.3
"""How far beyond the front's ends hypervolume counts, which rewards extending it."""
_LIKELY = 0.4
"""The chance of keeping within bounds from which a trial counts towards the front."""
_PROGRESS = 0.01
_PATIENCE = 6
_BASIN = 0.2
"""The radius of a local optimum's surroundings, in root-mean-square share of the ranges."""
_ELBOW_ROOM = 0.1
_BOLDNESS, _CAUTION = 0.7, 2.0
"""Powers of the chances: a broken bound still teaches something, and a failed trial less."""


class Guided:
    def __init__(self, history: History) -> None:
        self._history = history

    def propose(self, rng: np.random.Generator) -> Iterator[Array]:
        history = self._history
        informed = any(trial.values for trial in (*history.observations, *history.earlier))
        if len(history) < self._burn_in():
            yield from spread_out(history, rng, safely=False)
        elif not informed:
            yield from spread_out(history, rng, safely=True)
        else:
            # On matrices this small, more threads only burn the CPU that trials may need.
            with _thread_pools().limit(limits=1):
                points = _Turn(history, Belief(history, rng)).ranked(rng)
            yield from points

    def _burn_in(self) -> int:
        history = self._history
        if history.experiment.spec.burn_in is not None:
            return history.experiment.spec.burn_in
        has_lead = history.baseline is not None or history.earlier or history.space.resources.all
        return 0 if has_lead else _BURN_IN


class _Turn:
    """One suggestion. Its rows are today's results, then running trials, then earlier results."""

    def __init__(self, history: History, belief: Belief) -> None:
        self._history, self._space, self._belief = history, history.space, belief
        groups = [
            history.points(trial for trial in history.observations if trial.values),
            history.running,
            history.points(trial for trial in history.earlier if trial.values),
        ]
        self._points = np.vstack(groups)
        self._features = self._space.features(self._points)
        group = np.repeat(np.arange(3), [len(points) for points in groups])
        self._done, self._running = group == 0, group == 1
        forecast = belief.forecast(self._points)
        self._losses = forecast.losses
        self._log_chance = forecast.log_within + np.where(self._done, 0, forecast.log_survival)
        self._likely = self._log_chance > np.log(_LIKELY)

    def ranked(self, rng: np.random.Generator) -> Array:
        stalled = self._trials_without_progress()
        counted, shunned = np.ones(len(self._points), dtype=bool), self._features[:0]
        radius = self._radius(stalled)
        if stalled >= 2 * _PATIENCE and len(self._history) % 3 == 1:
            shunned = self._features[self._front(self._done)]
            counted, radius = self._is_clear(self._features, shunned), _ANYWHERE
        improvement = self._improvement(counted & (self._done | self._running))
        centres = self._front(counted)
        if not centres.any():
            centres[np.argmax(np.where(self._running, -np.inf, self._log_chance))] = True

        def score(points: Array) -> Array:
            features = self._space.features(points)
            allowed = self._is_clear(features, shunned) & [*map(self._history.is_new, points)]
            return np.where(allowed, self._score(points, features, improvement), -np.inf)

        rounds = 4 if self._space.resources.all else 7
        return Region(self._space, self._points[centres], radius).best(score, rounds, rng)

    def _score(self, points: Array, features: Array, improvement: Improvement | None) -> Array:
        forecast = self._belief.forecast(points)
        score = _BOLDNESS * forecast.log_within + _CAUTION * forecast.log_survival
        if improvement:
            score += np.log(improvement.expected(forecast.losses, forecast.deviations) + 1e-250)
        crowding = cdist(features, self._features[self._running], "sqeuclidean") / _ELBOW_ROOM**2
        return np.asarray(score + np.log1p(-0.99 * np.exp(-crowding)).sum(axis=1))

    def _improvement(self, rows: Mask) -> Improvement | None:
        """None until some trial keeps within bounds: finding one is then all that matters."""
        front = self._losses[self._front(rows)]
        if not front.size:
            return None
        return Improvement(front, front.max(axis=0) + _MARGIN)

    def _front(self, rows: Mask) -> Mask:
        front = rows & self._likely
        front[front] = undominated(self._losses[front])
        return front

    def _radius(self, stalled: int) -> float:
        turn = len(self._history)
        if not self._space.resources.all:  # nothing is known of the shape, so look everywhere
            settling = self._history.baseline is not None and turn < 2 * len(self._space.axes)
            return _MIDDLING if turn % 2 or settling else _ANYWHERE
        if not self._likely.any() or (stalled >= _PATIENCE and turn % 3 == 0):
            return _FAR
        return _MIDDLING if self._losses.shape[1] > 1 or stalled >= _PATIENCE else _NEAR

    def _trials_without_progress(self) -> int:
        """How many results have come since the front was, near enough, what it is now."""
        front = self._losses[self._front(self._done)]
        losses = np.where(self._likely[:, None], self._losses, np.inf)[self._done]
        if not len(front):
            return len(losses)
        matched = np.all(losses[:, None] <= front[None] + _PROGRESS, axis=2)
        return int(len(losses) - 1 - np.argmax(matched, axis=0).max())

    def _is_clear(self, features: Array, shunned: Array) -> Mask:
        reach = _BASIN**2 * len(self._space.axes)
        return np.asarray(np.all(cdist(features, shunned, "sqeuclidean") > reach, axis=1))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
