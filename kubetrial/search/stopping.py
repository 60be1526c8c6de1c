"""The reasons, other than budget and time, for which a search ends, and how many runs follow."""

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
PODS_A_BATCH = 4
"""Of a candidate. In three batches, a fault of one start in four then shows 97 times in 100."""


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


def expected_batches(repeats: int, pods_a_batch: float) -> int:
    """The same in batches, which take one more to make up for starts that had no room.

    A candidate's pods that run one at a time would need too many more.
    """
    return repeats + 1 if 1 < pods_a_batch < PODS_A_BATCH else repeats


def _goals_reached(experiment: Experiment, observation: Observation) -> str:
    """The trial's values in words if there are goals and it meets them all, else nothing."""
    goals = [(metric, metric.goal) for metric in experiment.spec.metrics if metric.goal is not None]
    met = all(direction(metric) * (observation.value(metric) - goal) <= 0 for metric, goal in goals)
    if not (met and is_acceptable(experiment, observation)):
        return ""
    return ", ".join(f"{metric.name} is {observation.value(metric):g}" for metric, _ in goals)
