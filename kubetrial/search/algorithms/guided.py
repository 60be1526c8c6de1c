"""The default search: Bayesian optimisation that works outwards from the best points so far.

A point scores by the hypervolume that it should add, times its chance of running and of keeping
within bounds. Most suggestions stay close to the front, where the models are sound. The longer the
front stands still, the further some of them look, until they stake everything on a large gain
anywhere in the space.

Bold suggestions crowd along a bound, where nobody can tell which side they are on. So some turns
are careful: they improve on the best point that is sure to hold, which is what gets recommended.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import ThreadpoolController

from kubetrial.search.algorithms.improvement import Improvement, undominated
from kubetrial.search.algorithms.opening import spread_out
from kubetrial.search.algorithms.region import Region
from kubetrial.search.axis import Array, Mask
from kubetrial.search.history import History
from kubetrial.search.model import SURE, Belief

_BURN_IN = 5
_NEAR, _MIDDLING, _FAR, _ANYWHERE = 0.09, 0.17, 0.3, 1.0
"""Radii of the trust region."""
_MARGIN = 0.3
"""How far beyond the front's ends hypervolume counts, which rewards extending it."""
_LIKELY = 0.4
"""The chance of keeping within bounds from which a trial counts towards the front."""
_PROGRESS, _PATIENCE = 0.01, 6
"""The least gain that is progress, and how many trials without any make the search widen."""
_LEAP, _OPTIMISM = 0.1, 2.5
"""To leave a local optimum, only gains this large count, and the model's doubt is magnified."""
_ELBOW_ROOM = 0.1
_BOLDNESS, _CAUTION = 0.7, 2.0
"""Powers of the chances: a broken bound still teaches something, and a failed trial less."""
_CARE = 8.0
"""The power in place of boldness on a careful turn."""
_ROTA, _CAREFUL_TURN, _ROAMING_TURN = 4, 11, 13
"""Every how many trials those turns come round, and the first of each."""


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
        self._sure = self._log_chance > np.log(SURE)

    def ranked(self, rng: np.random.Generator) -> Array:
        stalled = self._trials_without_progress()
        radius = self._radius(stalled)
        leap = radius == _ANYWHERE and stalled >= _PATIENCE
        todays = self._done | self._running
        careful = self._is_due(_CAREFUL_TURN) and not leap and (todays & self._sure).any()
        to_beat = todays & self._sure if careful else todays
        improvement = self._improvement(to_beat, _LEAP if leap else 0)
        optimism = _OPTIMISM if leap else 1
        boldness = _CARE if careful else _BOLDNESS
        centres = self._front(self._likely)
        if not centres.any():
            centres[np.argmax(np.where(self._running, -np.inf, self._log_chance))] = True

        def score(points: Array) -> Array:
            forecast = self._belief.forecast(points)
            logs = boldness * forecast.log_within + _CAUTION * forecast.log_survival
            if improvement:
                gain = improvement.expected(forecast.losses, optimism * forecast.deviations)
                logs += np.log(gain + 1e-250)
            is_new = [self._history.is_new(point) for point in points]
            return np.where(is_new, logs + self._log_room(points), -np.inf)

        sizing = bool(self._space.resources.all)
        roaming = sizing and self._is_due(_ROAMING_TURN)
        region = Region(self._space, self._points[centres], radius, roaming=roaming)
        return region.best(score, 4 if sizing else 7, rng)

    def _is_due(self, first: int) -> bool:
        turn = len(self._history)
        return turn >= first and (turn - first) % _ROTA == 0

    def _improvement(self, to_beat: Mask, least: float) -> Improvement | None:
        """None until some trial keeps within bounds: finding one is then all that matters."""
        front = self._losses[self._front(to_beat)] - least
        return Improvement(front, front.max(axis=0) + _MARGIN) if front.size else None

    def _log_room(self, points: Array) -> Array:
        """A penalty for being close to a running trial."""
        running = self._features[self._running]
        distances = cdist(self._space.features(points), running, "sqeuclidean")
        return np.asarray(np.log1p(-0.99 * np.exp(-distances / _ELBOW_ROOM**2)).sum(axis=1))

    def _front(self, rows: Mask) -> Mask:
        front: Mask = rows & self._likely
        front[front] = undominated(self._losses[front])
        return front

    def _radius(self, stalled: int) -> float:
        turn = len(self._history)
        if not self._space.resources.all:  # nothing is known of the shape, so look everywhere
            settling = self._history.baseline is not None and turn < 2 * len(self._space.axes)
            return _MIDDLING if turn % 2 or settling else _ANYWHERE
        if stalled >= 2 * _PATIENCE and turn % 3 == 1:
            return _ANYWHERE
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


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
