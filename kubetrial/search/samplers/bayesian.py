"""The default search: Bayesian optimisation that works outwards from the best points so far.

A point scores by the hypervolume that it should add, times its chance of running and of keeping
within bounds. Most suggestions stay close to the front, where the models are sound. The longer the
front stands still, the further some of them look, until they seek only a large gain, anywhere in
the space.

Most suggestions gather along a bound, where noise hides which side they are on. So every few trials
one improves instead on the best point that is sure to hold, which is what gets recommended.
"""

import logging
from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import ThreadpoolController

from kubetrial.search.axis import Array, Mask
from kubetrial.search.history import SearchHistory
from kubetrial.search.model import Surrogate
from kubetrial.search.samplers.improvement import HypervolumeImprovement, undominated
from kubetrial.search.samplers.rightsizing import RightsizingStep, after_shortage, is_rightsizing
from kubetrial.search.samplers.trust_region import TrustRegion
from kubetrial.search.stopping import USUAL_RIGHTSIZING_TRIALS

logger = logging.getLogger(__name__)

_BURN_IN = 5
_NEAR, _MEDIUM, _FAR, _ANYWHERE = 0.09, 0.17, 0.3, 1.0
"""Radii of the trust region."""
_FEW_LEVELS = 32
_MARGIN = 0.3
"""How far beyond the front's ends hypervolume counts, which rewards extending it."""
_LIKELY, _SURE = 0.4, 0.95
"""The chances of keeping within bounds from which a trial counts towards the front, and is safe."""
_PROGRESS, _STALLED = 0.01, 6
"""The least gain that is progress, and how many trials without any make the search widen."""
_LARGE_GAIN, _DEVIATION_FACTOR = 0.1, 2.5
"""To leave a local optimum, only gains this large count, and uncertainty is magnified."""
_FEW_RESULTS = 10
"""The first results, which start from a baseline and not from all over the space, understate how
much a metric varies. Deviations are magnified to make up for it: doubled, at this many results."""
_WITHIN_POWER, _SURVIVAL_POWER = 0.7, 2.0
"""Powers of the chances: a broken bound still teaches something, and a failed trial less."""
_SAFE_WITHIN_POWER = 8.0
"""The first of those, for a suggestion that aims to be safe."""
_PERIOD, _FIRST_SAFE, _FIRST_WIDE = 4, 11, 13
"""Every how many trials a safe and a wide suggestion come, and the first of each."""


class BayesianSampler:
    """Proposes the points that the models of the trials so far expect most of."""

    def __init__(self, history: SearchHistory) -> None:
        self._history = history
        self._latest: tuple[tuple[int, ...], RightsizingStep] | None = None

    def propose(self, rng: np.random.Generator) -> Iterator[Array]:
        history = self._history
        informed = any(trial.values for trial in (*history.observations, *history.earlier))
        if len(history) < self._burn_in():
            yield from spread_out(history, rng, safely=False)
        elif not informed:
            yield from after_shortage(history, rng)
            yield from spread_out(history, rng, safely=True)
        else:
            # On matrices this small, more threads only burn the CPU that trials may need.
            with _thread_pools().limit(limits=1):
                if self._is_rightsizing():
                    points = self._rightsizing(rng).points
                else:
                    points = _BayesianStep(history, Surrogate(history, rng)).ranked(rng)
            yield from points

    def has_converged(self, rng: np.random.Generator) -> bool:
        """Whether usage shows that no saving is worth another trial."""
        history = self._history
        if len(history) < self._burn_in() or not self._is_rightsizing():
            return False
        with _thread_pools().limit(limits=1):
            step = self._rightsizing(rng)
        logger.debug("The next trial is expected to save %.1f%%.", 100 * step.expected_saving)
        return not step.worth_a_trial

    def trials_left(self) -> int | None:
        """An estimate, if usage lets the search end by itself."""
        usual = max(USUAL_RIGHTSIZING_TRIALS, self._burn_in())
        return max(usual - len(self._history), 1) if self._is_rightsizing() else None

    def _rightsizing(self, rng: np.random.Generator) -> RightsizingStep:
        """One step answers both whether to go on and where, until the history changes."""
        history = self._history
        state = (len(history), len(history.running), len(history.earlier))
        if self._latest is None or self._latest[0] != state:
            self._latest = state, RightsizingStep(history, Surrogate(history, rng), rng)
        return self._latest[1]

    def _is_rightsizing(self) -> bool:
        return any(t.values for t in self._history.observations) and is_rightsizing(self._history)

    def _burn_in(self) -> int:
        history = self._history
        if history.experiment.spec.burn_in is not None:
            return history.experiment.spec.burn_in
        has_start = history.baseline is not None or history.earlier or history.space.resources.all
        return 0 if has_start else _BURN_IN


class _BayesianStep:
    """Ranks the points for one suggestion.

    Its rows are today's results, then running trials, then earlier results.
    """

    def __init__(self, history: SearchHistory, surrogate: Surrogate) -> None:
        self._history, self._space, self._surrogate = history, history.space, surrogate
        groups = [
            history.points(trial for trial in history.observations if trial.values),
            history.running,
            history.points(trial for trial in history.earlier if trial.values),
        ]
        self._points = np.vstack(groups)
        group = np.repeat(np.arange(3), [len(points) for points in groups])
        self._done, self._running = group == 0, group == 1
        prediction = surrogate.predict(self._points)
        self._losses = prediction.losses
        self._log_chance = prediction.log_within + np.where(self._done, 0, prediction.log_survival)
        self._likely = self._log_chance > np.log(_LIKELY)
        self._sure = self._log_chance > np.log(_SURE)

    def ranked(self, rng: np.random.Generator) -> Array:
        stalled = self._trials_without_progress()
        radius = self._radius(stalled)
        escaping = radius == _ANYWHERE and stalled >= _STALLED
        todays = self._done | self._running
        safe = self._is_due(_FIRST_SAFE) and not escaping and (todays & self._sure).any()
        to_beat = todays & self._sure if safe else todays
        improvement = self._improvement(to_beat, _LARGE_GAIN if escaping else 0)
        factor = _DEVIATION_FACTOR if escaping else self._usual_deviation_factor()
        power = _SAFE_WITHIN_POWER if safe else _WITHIN_POWER
        centres = self._front(self._likely)
        if not centres.any():
            centres[np.argmax(np.where(self._running, -np.inf, self._log_chance))] = True

        def score(points: Array) -> Array:
            prediction = self._surrogate.predict(points)
            logs = power * prediction.log_within + _SURVIVAL_POWER * prediction.log_survival
            if improvement:
                gain = improvement.expected(prediction.losses, factor * prediction.deviations)
                logs += np.log(gain + 1e-250)
            is_new = [self._history.is_new(point) for point in points]
            return np.where(is_new, logs + self._history.log_distance_from_running(points), -np.inf)

        has_resources = bool(self._space.resources.all)
        wide = has_resources and self._is_due(_FIRST_WIDE)
        region = TrustRegion(self._space, self._points[centres], radius, wide=wide)
        fine = not has_resources and any(axis.levels > _FEW_LEVELS for axis in self._space.axes)
        return region.best(score, 7 if fine else 4, rng)

    @property
    def _has_cost(self) -> bool:
        """A cost leads to where trials fail, so it is lowered in small steps."""
        return any(objective.is_cost for objective in self._history.experiment.objectives)

    def _usual_deviation_factor(self) -> float:
        if self._history.baseline is None or self._space.resources.all or self._has_cost:
            return 1
        return 1 + _FEW_RESULTS / max(len(self._points), 1)

    def _is_due(self, first: int) -> bool:
        turn = len(self._history)
        return turn >= first and (turn - first) % _PERIOD == 0

    def _improvement(self, to_beat: Mask, least: float) -> HypervolumeImprovement | None:
        """None until some trial keeps within bounds: finding one is then all that matters."""
        front = self._losses[self._front(to_beat)] - least
        return HypervolumeImprovement(front, front.max(axis=0) + _MARGIN) if front.size else None

    def _front(self, rows: Mask) -> Mask:
        front: Mask = rows & self._likely
        front[front] = undominated(self._losses[front])
        return front

    def _radius(self, stalled: int) -> float:
        turn = len(self._history)
        if not self._space.resources.all:  # nothing is known of the shape, so look everywhere
            if self._history.baseline is not None and turn < 2 * len(self._space.axes):
                return _MEDIUM if self._has_cost else _ANYWHERE
            return _MEDIUM if turn % 2 else _ANYWHERE
        if stalled >= 2 * _STALLED and turn % 3 == 1:
            return _ANYWHERE
        if not self._likely.any() or (stalled >= _STALLED and turn % 3 == 0):
            return _FAR
        return _MEDIUM if self._losses.shape[1] > 1 or stalled >= _STALLED else _NEAR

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


_CHOICES = 8
"""Few, because the furthest of many random points is always in a corner."""
_STEP = 0.15


def spread_out(history: SearchHistory, rng: np.random.Generator, *, safely: bool) -> Array:
    """Points, best first. `safely` aims for a trial that works, instead of covering the space."""
    space = history.space
    tried = np.vstack([history.points(history.observations), history.running])
    unit = rng.random((_CHOICES, len(space.axes)))
    if not len(tried):
        unit = 0.25 + unit / 2  # ranges are mostly chosen around a sensible guess
    resources = space.resources.all
    if safely and history.baseline is not None and not history.observations:
        # The baseline is still running. Explore its cheaper neighbours, as the model soon will.
        steps = _STEP * (2 * unit - 1)
        steps[:, resources] -= _STEP * rng.uniform(0.5, 1.5)
        points = space.from_unit(space.to_unit(history.baseline[None]) + steps, rng)
    elif safely and resources:
        unit[:, resources] = 1 - unit[:, resources] ** 2 / 2
        points = space.from_unit(unit, rng)
    else:
        points = space.sample(_CHOICES, rng) if len(tried) else space.from_unit(unit, rng)
    room = cdist(space.features(points), space.features(tried)).min(axis=1, initial=np.inf)
    return points[np.argsort(-room)]
