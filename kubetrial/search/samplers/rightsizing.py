"""The default search, once usage has been measured and the one objective is a cost.

The first suggestion is what KRR or the VPA would recommend: today's settings, with CPU and memory
cut to their use plus a margin. Each later one is the configuration with the largest expected saving
on the best so far. Those are sought among points whose resources are multiples of their predicted
use, so a change of replicas or workers brings the matching change of CPU and memory with it.
"""

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory
from kubetrial.search.model import Surrogate
from kubetrial.search.model.formulas import trusted_formula
from kubetrial.search.model.surrogate import PROOF_MARGIN, PROVABLE
from kubetrial.search.observations import is_acceptable, lacks_headroom
from kubetrial.search.resources import is_cost
from kubetrial.search.samplers.trust_region import TrustRegion

_FIRST_CPU_FACTOR = 2.5
"""CPU over its mean use in the first suggestion, which leaves room for bursts."""
_FIRST_SPARE_MEMORY = 1.1
"""A factor on top of the headroom in the first suggestion."""
_AFTER_SHORTAGE = 2.0
_WORTH_A_TRIAL = 0.025
"""The least expected saving that is worth a trial: 5% at even odds."""
_POPULATION, _CENTRES, _RADIUS = 600, 6, 0.08


def is_rightsizing(history: SearchHistory) -> bool:
    objectives = history.experiment.objectives
    if len(objectives) != 1 or not any(trial.usage for trial in history.observations):
        return False
    cost = objectives[0]
    priced = is_cost(cost) or (cost.minimize and trusted_formula(history, cost) is not None)
    return priced and bool(history.space.resources.all)


def after_shortage(history: SearchHistory, rng: np.random.Generator) -> Array:
    """While no trial has worked: the last one, with twice as much of whatever ran short."""
    space, last = history.space, history.observations[-1:]
    points = history.points(last)
    for index in history.shortages(last[0]) if last else ():
        axis = space.axes[index]
        points[:, index] = axis.at_least(_AFTER_SHORTAGE * axis.amounts(points[:, index]))
    return space.from_unit(space.to_unit(points), rng)


class RightsizingStep:
    """Ranks the points for one suggestion, and says whether any is worth a trial.

    `margin` is the room to leave to each bound, in deviations of its noise. `caution` is the power
    of a point's chance of success in its score.
    """

    def __init__(
        self,
        history: SearchHistory,
        surrogate: Surrogate,
        rng: np.random.Generator,
        *,
        margin: float = PROOF_MARGIN,
        caution: float = 1.0,
    ) -> None:
        self._history, self._space = history, history.space
        self._surrogate, self._margin, self._caution = surrogate, margin, caution
        self._best, self._cost_to_beat = self._best_so_far()
        seeds = self._multiples_of_use(rng)
        centres = np.vstack([self._best, seeds[np.argsort(-self._score(seeds))[:_CENTRES]]])
        region = TrustRegion(self._space, centres, _RADIUS, wide=False)
        points = np.vstack([centres, region.best(self._score, 5, rng)[:_POPULATION]])
        scores = self._score(points)
        is_first = len(history) == 1
        ranked = points[np.argsort(-scores)]
        self.points = np.vstack([self._implied_by_usage(rng), ranked]) if is_first else ranked
        """Best first."""
        self.expected_saving = float(np.exp(scores.max()))
        """Of the best point, as a share of the lowest cost so far."""
        self.worth_a_trial = self._cost_to_beat is None or self.expected_saving >= _WORTH_A_TRIAL

    def _best_so_far(self) -> tuple[Array, float | None]:
        """The point that confirmation would choose now, and its cost if it is fit to recommend."""
        history = self._history
        trials = [trial for trial in history.observations if trial.values]
        points = history.points(trials)
        prediction = self._surrogate.predict(points, self._margin)
        is_baseline = [
            trial.assignments == history.experiment.baseline
            and is_acceptable(history.experiment, trial)
            for trial in trials
        ]
        fit = ((prediction.log_within >= np.log(PROVABLE)) | is_baseline) & [
            not lacks_headroom(trial, history.headroom) for trial in trials
        ]
        if not fit.any():
            return points[np.argmax(prediction.log_within)], None
        costs = np.where(fit, prediction.losses[:, 0], np.inf)
        return points[np.argmin(costs)], float(costs.min())

    def _score(self, points: Array) -> Array:
        """The logarithm of each point's expected saving. Costs are logarithms too."""
        prediction = self._surrogate.predict(points, self._margin)
        costs = prediction.losses[:, 0]
        if self._cost_to_beat is None:
            gain = -costs
        else:
            gain = np.log(np.maximum(self._cost_to_beat - costs, 1e-9))
        scores = gain + self._caution * (prediction.log_within + prediction.log_survival)
        scores += self._history.log_distance_from_running(points)
        return np.where([self._history.is_new(point) for point in points], scores, -np.inf)

    def _implied_by_usage(self, rng: np.random.Generator) -> Array:
        """The only trial so far, with each resource at its use plus a margin."""
        point, trial = self._best[None].copy(), self._history.observations[0]
        memory_factor = (1 + self._history.headroom / 100) * _FIRST_SPARE_MEMORY
        for model in self._surrogate.usage:
            axis = self._space.axes[model.index]
            usage, amount = trial.usage[axis.parameter.name], axis.amounts(point[:, model.index])
            wanted = np.array([usage.used * memory_factor])
            if model.resource == "cpu":
                wanted = np.minimum(usage.used * _FIRST_CPU_FACTOR, amount)
            point[:, model.index] = axis.at_least(wanted)
        return self._space.from_unit(self._space.to_unit(point), rng)

    def _multiples_of_use(self, rng: np.random.Generator) -> Array:
        """Points with other settings and replicas than the best, and resources to match."""
        space = self._space
        unit = np.tile(space.to_unit(self._best[None]), (_POPULATION, 1))
        steps = rng.normal(size=unit.shape) * rng.choice([0.15, 0.4], (_POPULATION, 1))
        categorical = [not axis.ordered for axis in space.axes]
        moved = np.where(categorical, rng.random(unit.shape), unit + steps)
        points = space.from_unit(np.where(rng.random(unit.shape) < 0.4, moved, unit), rng)
        for model in sorted(self._surrogate.usage, key=lambda each: each.resource):
            axis, draws = space.axes[model.index], rng.random(len(points))
            if model.resource == "cpu":
                todays = -model.log_utilisation(self._best[None])[0]
                anew, kept = np.log(1.1) + 1.6 * draws, todays + 0.5 * draws - 0.3
                factors = np.where(rng.random(len(points)) < 0.5, anew, kept)
            for _ in range(3):  # use may itself depend on the amount
                used, deviation = model.predict(points)
                if model.resource == "memory":
                    factors = np.log1p(self._history.headroom / 100) + 2.5 * draws * deviation
                points[:, model.index] = axis.at_least(np.exp(used + factors))
        return np.vstack([self._best, space.from_unit(space.to_unit(points), rng)])
