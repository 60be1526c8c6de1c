"""Chooses which configuration to confirm, and a safer one each time that one is rejected.

The trial that looks best is usually a lucky one: near a bound, half of the configurations that
break it measure as if they did not. So the choice goes by the model, which pools each trial with
its neighbours, and it leaves enough room to the bounds for a few runs to prove that they hold.
"""

from collections.abc import Collection, Sequence

import numpy as np

from kubetrial.search.axis import Array
from kubetrial.search.history import SearchHistory
from kubetrial.search.memory_growth import Soak
from kubetrial.search.model import Surrogate
from kubetrial.search.model.surrogate import PROOF_MARGIN, PROVABLE
from kubetrial.search.observations import (
    Losses,
    Observation,
    is_acceptable,
    lacks_headroom,
    todays_floor,
)
from kubetrial.search.ranking import choose
from kubetrial.search.samplers.rightsizing import RightsizingStep, is_rightsizing
from kubetrial.spec import Assignments, Experiment

_CAUTION = ((PROOF_MARGIN, PROVABLE), (PROOF_MARGIN + 0.7, 0.85), (PROOF_MARGIN + 1.2, 0.95))
"""For the first candidate and the next ones: the room to each bound, in deviations of the noise,
and the least chance of having it. If the last is rejected too, nothing at all is saved."""
_STEPS_BACK = (0.07, 0.15, 0.3, 0.5, 0.75)
"""Shares of the way from a rejected candidate to the baseline, at which to look for a safer one."""
_MOST_UNTRIED = 20


class CandidateChooser:
    """Picks the best configuration that confirmation is likely to prove."""

    def __init__(
        self,
        experiment: Experiment,
        searched: Sequence[Observation],
        seed: int,
        soak: Soak | None = None,
    ) -> None:
        self._experiment, self._searched, self._soak = experiment, searched, soak
        self._headroom, self._seed = experiment.spec.search.memory_headroom, seed % 2**64
        self._after_search = self._fit([])
        surrogate = self._after_search[1]
        self.exact = surrogate.exact if surrogate else frozenset()
        """The names of the metrics that are computed, and so have no noise."""

    def choose(
        self, rejected: list[Assignments], confirmed: Sequence[Observation], *, untried: bool
    ) -> Assignments | None:
        """The next candidate, which is never the baseline.

        With `untried`, it may be one that the search has not run.
        """
        history, surrogate = self._fit(confirmed) if rejected else self._after_search
        margin, chance = _CAUTION[min(len(rejected), len(_CAUTION) - 1)]
        found = self._tried_options(history)
        if untried and surrogate:
            found += self._untried_options(history, surrogate, rejected, margin)
        if self._soak:
            found = _fit_for_long_runs(history, found, self._soak)
        excluded = [self._experiment.baseline, *rejected, *self._unfit(history)]
        options = [a for i, a in enumerate(found) if a not in excluded and a not in found[:i]]
        for candidate in rejected:
            runs = [run for run in history.observations if run.assignments == candidate]
            lacking = self._lacking(runs)
            options = [a for a in options if _is_safer(history, a, candidate, lacking)]
        if not options or surrogate is None:
            return next(iter(options), None)
        points = np.array([history.space.point(each) for each in options])
        prediction = surrogate.predict(points, margin)
        is_tried = [any(o.assignments == each for o in history.observations) for each in options]
        chances = np.exp(prediction.log_within + np.where(is_tried, 0, prediction.log_survival))
        losses = dict(enumerate(map(tuple, prediction.losses)))
        baseline = _baseline_losses(history, surrogate)
        better = [i for i in losses if baseline and min(np.subtract(losses[i], baseline)) < 0]
        if baseline and not better and self._nothing_else_can_win(history):
            return None
        indices = better or list(losses)
        needed = min(chance, 0.9 * chances[indices].max())
        chosen = choose({i: losses[i] for i in indices if chances[i] >= needed}, baseline)
        return None if chosen is None else options[chosen]

    def _nothing_else_can_win(self, history: SearchHistory) -> bool:
        """Whether no run could favour settings that look no better than a baseline within bounds.

        They could if an objective is measured, or if the baseline is too small for what it uses.
        """
        baseline = self._experiment.baseline
        today = [trial for trial in history.observations if trial.assignments == baseline]
        is_computed = all(metric.name in self.exact for metric in self._experiment.objectives)
        return is_computed and not lacks_headroom(today, self._headroom)

    def _fit(self, confirmed: Sequence[Observation]) -> tuple[SearchHistory, Surrogate | None]:
        history = SearchHistory(self._experiment)
        for observation in (*self._searched, *confirmed):
            history.record(observation)
        if not (history.space.axes and any(trial.values for trial in history.observations)):
            return history, None
        return history, Surrogate(history, np.random.default_rng(self._seed))

    def _tried_options(self, history: SearchHistory) -> list[Assignments]:
        """Those that kept within bounds. With usage, the model can tell a spike from a breach."""
        return [
            dict(trial.assignments)
            for trial in history.observations
            if trial.usage or is_acceptable(history.experiment, trial)
        ]

    def _untried_options(
        self,
        history: SearchHistory,
        surrogate: Surrogate,
        rejected: list[Assignments],
        margin: float,
    ) -> list[Assignments]:
        """Safer forms of tried configurations, and what usage says is safe and cheaper still."""
        trials = [trial for trial in history.observations if trial.values and trial.usage]
        points = list(history.points(trials))
        points += [step for each in rejected[-1:] for step in _steps_back(history, each)]
        if is_rightsizing(history):
            rng = np.random.default_rng(self._seed)
            safest = RightsizingStep(history, surrogate, rng, margin, thoroughness=3).safe_points()
            points += list(safest[:_MOST_UNTRIED])
        roomy = surrogate.with_room(np.reshape(points, (len(points), len(history.space.axes))))
        return [history.space.assignments(p) for p in roomy if history.space.allows(p)]

    def _lacking(self, runs: Sequence[Observation]) -> Collection[str]:
        return lacks_headroom(runs, self._headroom, todays_floor(self._experiment))

    def _unfit(self, history: SearchHistory) -> list[Assignments]:
        return [
            dict(trial.assignments)
            for trial in history.observations
            if trial.values is None or self._lacking([trial])
        ]


def _fit_for_long_runs(
    history: SearchHistory, options: list[Assignments], soak: Soak
) -> list[Assignments]:
    """The options with as much memory as the long run asks for, but never more than today's."""
    space, today = history.space, history.experiment.baseline or {}
    fit = []
    for option in options:
        option = option | {name: today[name] for name in soak.held_at_baseline()}
        least = soak.least_memory(option)
        for axis in space.axes:
            name = axis.parameter.name
            if name in least and axis.parameter.kind != "categorical":
                enough = axis.parameter.cast(float(axis.at_least(np.array([least[name]]))[0]))
                option[name] = max(option[name], min(enough, today[name], key=float), key=float)
        if history.experiment.admits(option):
            fit.append(option)
    return fit


def _is_safer(
    history: SearchHistory, option: Assignments, rejected: Assignments, lacking: Collection[str]
) -> bool:
    """Whether the option may mend what got a candidate rejected, which was `lacking` resources.

    That takes other settings, or more of a resource. If some ran short, no other one will do.
    """
    space = history.space
    ours, theirs = space.point(option), space.point(rejected)
    resources = space.resources
    if not np.array_equal(np.delete(ours, resources.all), np.delete(theirs, resources.all)):
        return True
    short = [index for index in resources.all if space.axes[index].parameter.name in lacking]
    helpful = [*short, *resources.replicas] if short else resources.all
    return bool(np.any(ours[helpful] > theirs[helpful]))


def _steps_back(history: SearchHistory, rejected: Assignments) -> Array:
    """The rejected point, with each resource that it lowered raised part of the way back."""
    space, point = history.space, history.space.point(rejected)
    if history.baseline is None or not space.resources.all:
        return np.empty((0, len(point)))
    start, end = space.to_unit(np.array([point, history.baseline]))
    way = np.zeros(len(point))
    way[space.resources.all] = np.maximum(end - start, 0)[space.resources.all]
    return space.from_unit(start + np.outer(_STEPS_BACK, way), np.random.default_rng(0))


def _baseline_losses(history: SearchHistory, surrogate: Surrogate) -> Losses | None:
    """What the model expects of the baseline, if that has kept within bounds."""
    experiment = history.experiment
    runs = [trial for trial in history.observations if trial.assignments == experiment.baseline]
    if history.baseline is None or not any(is_acceptable(experiment, run) for run in runs):
        return None
    return tuple(surrogate.predict(history.baseline[None]).losses[0])
