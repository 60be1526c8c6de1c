"""Rank the configurations that the search tried by what the model believes of them.

The trial that looks best is usually a lucky one: near a bound, half of the configurations that
break it measure as if they did not. The model pools each trial with its neighbours, and the list
takes the best configuration that is all but sure to hold, then safer ones to fall back on.
"""

from collections.abc import Sequence

import numpy as np

from kubetrial.search.history import History
from kubetrial.search.model import SURE, Belief
from kubetrial.search.observations import Losses, Observation, choose, is_acceptable
from kubetrial.spec import Assignments, Experiment

_CERTAINTIES = (SURE, 0.98, 0.995)
"""The chance of keeping within bounds that each place on the list asks for."""


class Shortlist:
    def __init__(self, experiment: Experiment, searched: Sequence[Observation]) -> None:
        self.candidates: list[Assignments] = []
        """Best first, and never the baseline."""
        self.exact: frozenset[str] = frozenset()
        """The names of the metrics that are computed, and so have no noise."""
        history = History(experiment)
        for observation in searched:
            history.record(observation)
        eligible = _eligible(experiment, searched)
        if eligible and history.space.axes:
            belief = Belief(history, np.random.default_rng(0))
            self.exact = belief.exact
            self.candidates = _ranked(history, belief, eligible)
        else:
            self.candidates = eligible


def _eligible(experiment: Experiment, searched: Sequence[Observation]) -> list[Assignments]:
    """Configurations that have kept within bounds, and never failed."""
    excluded = [experiment.baseline, *(o.assignments for o in searched if o.values is None)]
    eligible: list[Assignments] = []
    for observation in searched:
        if is_acceptable(experiment, observation) and observation.assignments not in excluded:
            eligible.append(dict(observation.assignments))
            excluded.append(observation.assignments)
    return eligible


def _ranked(history: History, belief: Belief, eligible: list[Assignments]) -> list[Assignments]:
    forecast = belief.forecast(np.array([history.space.point(each) for each in eligible]))
    chances = dict(enumerate(np.exp(forecast.log_within).tolist()))
    baseline = _baseline_losses(history, belief)
    ranked = []
    for certainty in _CERTAINTIES[: len(eligible)]:
        needed = min(certainty, max(chances.values()))
        options = {i: tuple(forecast.losses[i]) for i, p in chances.items() if p >= needed}
        chosen = choose(options, baseline)
        assert chosen is not None, "the likeliest configuration is always an option"
        ranked.append(eligible[chosen])
        del chances[chosen]
    return ranked


def _baseline_losses(history: History, belief: Belief) -> Losses | None:
    baseline = history.experiment.baseline
    worked = any(o.values and o.assignments == baseline for o in history.observations)
    if history.baseline is None or not worked:
        return None
    return tuple(belief.forecast(history.baseline[None]).losses[0])
