"""Finds the trials that look best at face value.

Nothing here allows for noise or needs a numerical library, so it is cheap enough for live progress
and reports. The recommendation comes from `confirmation`, which does allow for noise.
"""

import math
from collections.abc import Mapping, Sequence

from kubetrial.search.observations import (
    Losses,
    Observation,
    direction,
    is_acceptable,
    with_absolute_bounds,
)
from kubetrial.spec import Experiment


def pareto_front(experiment: Experiment, observations: Sequence[Observation]) -> list[int]:
    """The indices, in order, of the trials within bounds that no other such trial beats."""
    return _undominated(_acceptable_losses(experiment, observations))


def best_observed(experiment: Experiment, observations: Sequence[Observation]) -> int | None:
    """The index of the trial within bounds that looks best, if there is one."""
    baseline = experiment.baseline
    todays = [_losses(experiment, o) for o in observations if o.assignments == baseline]
    reference = next((losses for losses in todays if not any(map(math.isnan, losses))), None)
    return choose(_acceptable_losses(experiment, observations), reference)


def choose(options: Mapping[int, Losses], baseline: Losses | None) -> int | None:
    """The knee of the options that beat the baseline, or of the whole front if none does."""
    front = {index: options[index] for index in _undominated(options)}
    better = {i: losses for i, losses in front.items() if baseline and _beats(losses, baseline)}
    return _knee(better or front) if front else None


def _knee(front: Mapping[int, Losses]) -> int:
    """The point nearest to the ideal, once every objective is scaled to the front's extent."""
    extents = [(min(column), max(column)) for column in zip(*front.values(), strict=True)]

    def distance(index: int) -> float:
        pairs = zip(front[index], extents, strict=True)
        return math.hypot(*((loss - low) / (high - low or 1) for loss, (low, high) in pairs))

    return min(front, key=distance)


def _losses(experiment: Experiment, observation: Observation) -> Losses:
    return tuple(direction(metric) * observation.value(metric) for metric in experiment.objectives)


def _acceptable_losses(
    experiment: Experiment, observations: Sequence[Observation]
) -> dict[int, Losses]:
    experiment = with_absolute_bounds(experiment, observations)
    return {
        index: _losses(experiment, observation)
        for index, observation in enumerate(observations)
        if is_acceptable(experiment, observation)
    }


def _undominated(options: Mapping[int, Losses]) -> list[int]:
    front: list[int] = []
    for index in sorted(options, key=options.__getitem__):  # only an earlier one can beat it
        if not any(_beats(options[other], options[index]) for other in front):
            front.append(index)
    return sorted(front)


def _beats(one: Losses, other: Losses) -> bool:
    return one != other and all(a <= b for a, b in zip(one, other, strict=True))
