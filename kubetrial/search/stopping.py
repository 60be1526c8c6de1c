"""The reasons, other than budget and time, for which a search ends, and how many runs follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kubetrial.errors import KubetrialError
from kubetrial.search.observations import (
    Observation,
    direction,
    is_acceptable,
    with_absolute_bounds,
)
from kubetrial.spec import Experiment

USUAL_RIGHTSIZING_TRIALS = 7
"""Where usage is measured, the search tends to end by itself after about so many."""
_FEWEST_BATCHES = 2
"""One batch shows the cluster at one moment only."""
_FEWEST_BATCHES_OF_A_CHECK = 4
"""With three pods in each, a fault that comes with one start in four shows 97 times in 100."""
_FEWEST_REPEATS = 2


class SearchExhausted(KubetrialError):
    """Every configuration has been tried or is running."""


@dataclass(frozen=True)
class Ending:
    """Says why a search ended before its budget was spent."""

    message: str
    failed: bool
    """Whether the search gave up, as opposed to reaching its goals."""


def stop_reason(experiment: Experiment, observations: Sequence[Observation]) -> Ending | None:
    """Why no further trial should start, given the results so far in the order they came."""
    experiment = with_absolute_bounds(experiment, observations)
    for observation in observations:
        if reached := _goals_reached(experiment, observation):
            return Ending(f"A trial reached every goal: {reached}.", failed=False)
    limit = experiment.spec.search.max_consecutive_failures
    if len(observations) >= limit and all(o.values is None for o in observations[-limit:]):
        trials = "trial" if limit == 1 else f"{limit} trials"
        return Ending(
            f"The last {trials} failed. Fix the cause, narrow the parameters' ranges, "
            "or raise search.maxConsecutiveFailures.",
            failed=True,
        )
    return None


def expected_confirmation_runs(experiment: Experiment, repeats: int) -> int:
    """How many runs a clear case takes to confirm: the baseline's go between the candidate's."""
    return repeats + (max(repeats - 1, min(repeats, 2)) if experiment.baseline else 0)


def expected_batches(experiment: Experiment, repeats: int, at_once: int) -> int:
    """The same in batches of at least two runs, of which one is the baseline's."""
    if at_once == 2:
        return repeats
    fewest = fewest_batches(experiment, repeats) if repeats > 1 else repeats
    return max(math.ceil(repeats / (at_once - 1)), fewest)


def fewest_batches(experiment: Experiment, repeats: int) -> int:
    """Of a proof in which several pods of the candidate run at once.

    A given candidate has had no search, so its proof takes that time to start more pods, unless the
    user has asked for as few runs as possible.
    """
    if experiment.spec.search.candidate and repeats > _FEWEST_REPEATS:
        return _FEWEST_BATCHES_OF_A_CHECK
    return _FEWEST_BATCHES


def _goals_reached(experiment: Experiment, observation: Observation) -> str:
    """The trial's values in words if there are goals and it meets them all, else nothing."""
    goals = [(metric, metric.goal) for metric in experiment.spec.metrics if metric.goal is not None]
    met = all(direction(metric) * (observation.value(metric) - goal) <= 0 for metric, goal in goals)
    if not (met and is_acceptable(experiment, observation)):
        return ""
    return ", ".join(f"{metric.name} is {observation.value(metric):g}" for metric, _ in goals)
