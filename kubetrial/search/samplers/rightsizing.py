"""The default search, once usage has been measured and the one objective is a cost.

The first suggestion is what KRR or the VPA would recommend: today's settings, with CPU and memory
cut to their use plus a margin. Each later one has the largest expected saving on the cheapest
configuration that the models already trust, tried or not, so no trial is spent on what is known.
Points are sought with their resources as multiples of predicted use, so a change of replicas or
workers brings the matching change of CPU and memory with it.
"""

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory
from kubetrial.search.model import Surrogate
from kubetrial.search.model.formulas import trusted_formula
from kubetrial.search.model.surrogate import PROOF_MARGIN, PROVABLE
from kubetrial.search.model.usage import UsageModel
from kubetrial.search.observations import is_acceptable

_FIRST_CPU_FACTOR = 2.5
"""CPU's limit over its mean use in the first suggestion, which leaves room for bursts."""
_FIRST_MEMORY_FACTOR = 1.4
_FIRST_SPARE = 1.1
"""A factor on top of the least that use allows, in the first suggestion."""
_AFTER_SHORTAGE = 2.0
_WORTH_A_TRIAL = 0.025
"""The least expected saving that is worth a trial: 5% at even odds."""
_WORTH_A_BATCH = 0.05
"""The same side by side, where going on costs a batch of trials and a run of the baseline."""
_CAUTION = 1.0
"""An extra power of the chance in ranking points, as a trial far beyond a bound teaches little."""
_POPULATION, _PARENTS = 160, 4
_STEPS = (1.0, 0.7, 0.5, 0.3, 0.15)
"""The size of the mutations in each generation."""
_STEP_OF = {"cpu": 0.4, "memory": 0.3}
_STEP_OF_SETTING = 0.3
_TIGHT = (1.2, 3.0)
"""How far memory lies above its headroom, at the least and the most, in deviations of its use."""


def is_rightsizing(history: SearchHistory) -> bool:
    objectives = history.experiment.objectives
    if len(objectives) != 1 or not any(trial.usage for trial in history.observations):
        return False
    cost = objectives[0]
    priced = cost.is_cost or (cost.minimize and trusted_formula(history, cost) is not None)
    return priced and bool(history.space.resources.all)


def after_shortage(history: SearchHistory, rng: np.random.Generator) -> Array:
    """While no trial has worked: the last one, with twice as much of whatever ran short."""
    space, last = history.space, history.observations[-1:]
    points = history.points(last)
    for index in history.shortages(last[0]) if last else ():
        axis = space.axes[index]
        points[:, index] = axis.at_least(_AFTER_SHORTAGE * axis.amounts(points[:, index]))
    return space.from_unit(space.to_unit(points), rng)


def _usual_multiple(model: UsageModel) -> float:
    """A first guess at how many times its use a resource should be."""
    if model.resource == "memory":
        return _FIRST_MEMORY_FACTOR
    return max(_FIRST_CPU_FACTOR / model.burst, _FIRST_SPARE)


class RightsizingStep:
    """Finds the cheapest point that is safe to confirm, and the points most worth a trial.

    `margin` is the room to leave to each bound, in deviations of its noise. `thoroughness`
    multiplies the number of generations in the search for those points.
    """

    def __init__(
        self,
        history: SearchHistory,
        surrogate: Surrogate,
        rng: np.random.Generator,
        margin: float = PROOF_MARGIN,
        thoroughness: int = 1,
    ) -> None:
        self._history, self._space = history, history.space
        self._surrogate, self._margin = surrogate, margin
        trials = [trial for trial in history.observations if trial.values]
        self._points = history.points(trials)
        self._costs, self._log_chances = self._judge(self._points)
        for row, trial in enumerate(trials):  # today's settings need no proof
            if trial.assignments == history.experiment.baseline:
                self._log_chances[row] *= not is_acceptable(history.experiment, trial)
        for size in np.repeat(_STEPS, thoroughness):
            parents = np.vstack([self.safe_points()[:_PARENTS], self._by_saving()[:_PARENTS]])
            self._add(self._mutated(rng.choice(parents, _POPULATION), size, rng))
        self.points = self._by_saving()
        """The points to try, best first."""
        if len(history) == 1 and len(first := self._implied_by_usage(rng)):
            self.points = np.vstack([first[surrogate.keeps_computed_bounds(first)], self.points])
        self.expected_saving = float(np.exp(self._log_savings().max()))
        """Of the best of them, as a share of the cost. It is large while no point is safe."""
        least = _WORTH_A_BATCH if history.experiment.spec.search.side_by_side else _WORTH_A_TRIAL
        self.worth_a_trial = len(history) == 1 or self.expected_saving >= least

    def safe_points(self) -> Array:
        """Those that are likely to be proven, cheapest first, and then the others by chance."""
        doubt = np.maximum(np.log(PROVABLE) - self._log_chances, 0)
        return self._points[np.lexsort([self._costs, doubt])]

    def _by_saving(self) -> Array:
        return self._points[np.argsort(-self._log_savings() - _CAUTION * self._log_chances)]

    def _log_savings(self) -> Array:
        """The logarithm of each point's expected saving. Costs are logarithms too."""
        safe = self._log_chances >= np.log(PROVABLE)
        to_beat = self._costs[safe].min() if safe.any() else self._costs.max() + 1
        scores = np.log(np.maximum(to_beat - self._costs, 1e-9)) + self._log_chances
        scores += self._history.log_distance_from_running(self._points)
        return np.where(list(map(self._history.is_new, self._points)), scores, -np.inf)

    def _judge(self, points: Array) -> tuple[Array, Array]:
        prediction = self._surrogate.predict(points, self._margin)
        return prediction.losses[:, 0], prediction.log_within + prediction.log_survival

    def _add(self, points: Array) -> None:
        if len(points := np.unique(points, axis=0)):
            costs, log_chances = self._judge(points)
            self._points = np.vstack([self._points, points])
            self._costs = np.append(self._costs, costs)
            self._log_chances = np.append(self._log_chances, log_chances)

    def _implied_by_usage(self, rng: np.random.Generator) -> Array:
        """The only trial so far, with each resource at its use plus a margin."""
        point, trial = self._points[:1].copy(), self._history.observations[0]
        memory_factor = (1 + self._history.headroom / 100) * _FIRST_SPARE
        for model in self._surrogate.usage:
            axis = self._space.axes[model.index]
            usage, amount = trial.usage[axis.parameter.name], axis.amounts(point[:, model.index])
            wanted = np.array([usage.used * memory_factor])
            if model.resource == "cpu":
                wanted = np.minimum(usage.used * _usual_multiple(model), amount)
                wanted = np.maximum(wanted, usage.used * _FIRST_SPARE)
            elif model.index in self._space.resources.share_of.values():
                wanted = np.minimum(wanted, amount / 2)  # a heap fills what it is given
            point[:, model.index] = axis.at_least(wanted)
        return self._space.from_unit(self._space.to_unit(point), rng)

    def _mutated(self, parents: Array, size: float, rng: np.random.Generator) -> Array:
        """Change some settings, and then the multiple of its use that each resource is."""
        space, unit = self._space, self._space.to_unit(parents)
        changed = rng.random(unit.shape) < 0.35
        steps = rng.normal(0, size, unit.shape) * changed
        categorical = [not axis.ordered for axis in space.axes]
        others = np.where(changed & (rng.random(unit.shape) < 0.5), rng.random(unit.shape), unit)
        moved = np.where(categorical, others, unit + _STEP_OF_SETTING * steps)
        points = space.nearest(moved)
        for model in sorted(self._surrogate.usage, key=lambda each: each.resource, reverse=True):
            axis, index = space.axes[model.index], model.index
            multiple = -model.log_utilisation(parents)[0]
            if size == _STEPS[0]:  # the parents may be far too large
                usual = np.log(_usual_multiple(model))
                multiple = np.where(rng.random(len(points)) < 0.7, usual, multiple)
            steps = rng.normal(0, size, len(points)) * (rng.random(len(points)) < 0.6)
            multiple += _STEP_OF[model.resource] * steps
            use, deviation = model.predict(points)
            if model.resource == "memory":  # more than its headroom seldom helps
                tight = model.log_room + deviation * rng.uniform(*_TIGHT, len(points))
                multiple = np.where(rng.random(len(points)) < 0.5, tight, multiple)
            points[:, index] = axis.nearest(np.exp(use + multiple))
        return space.allowed(self._surrogate.with_room(space.from_unit(space.to_unit(points), rng)))
