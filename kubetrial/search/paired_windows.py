"""Compares candidate pods with a control pod that served at the same time, over short windows.

Whatever slows the machine down hits both sides, so each window is judged by its gap: how far the
candidate is inside the limit that the control's value sets. Two things keep many windows from being
as much evidence as they seem. Neighbouring windows are alike, so they count as fewer. And each pod
has its own luck, such as its node and what its compiler chose, which lasts through all its windows.
Only more pods average that out.

The proof of `tune` and `check` uses this for copies, and a canary for live pods.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median, variance
from typing import Literal

from scipy.special import bdtrc, stdtrit

Limit = Callable[[float], float]
"""Gives the worst value that a candidate may have in a window where the control had this one."""

POD_LUCK = 0.03
"""The share by which one pod is expected to differ from an identical one, until pods show it."""
_LUCK_WEIGHT = 4
"""That expectation counts as much as this many pods."""
FEWEST_WINDOWS = 11
"""A fault that strikes one window in four shows in this many, with a chance of 95%."""
_MOST_CORRELATION = 0.9
_FAR_BEYOND = 1.25
"""A window has gone wrong if it is this many times its limit, which noise seldom explains."""


@dataclass(frozen=True)
class SideBySide:
    """One metric of a control pod and of the candidate pods beside it, with a value a window.

    The series are equally long, and the same index is the same window in each.
    """

    control: Sequence[float]
    candidates: Sequence[Sequence[float]]


@dataclass(frozen=True)
class WindowComparison:
    """How far the candidates are inside their limit, and how sure that is."""

    outcome: Literal["holds", "worse", "undecided"]
    margin: float
    """The mean gap, which is negative beyond the limit. It is a log ratio unless a value is 0."""
    error: float
    """The margin's standard error, which is infinite if there are too few windows to tell."""
    freedom: int
    """The degrees of freedom of that error."""
    windows: int
    """How many windows of candidate pods were compared."""


def compare_windows(
    groups: Sequence[SideBySide],
    limit: Limit,
    *,
    confidence: float = 0.95,
    lower_is_better: bool = True,
) -> WindowComparison:
    """Whether the candidates keep within the limit. Each group must have pods of its own.

    `confidence` is that of one look. A caller that asks after every window needs a higher one.
    """
    groups = [group for group in groups if group.control and group.candidates]
    if not groups:
        return WindowComparison("undecided", 0.0, math.inf, 0, 0)

    gaps, luck = _gaps(groups, limit, 1 if lower_is_better else -1)
    pod_means = [[fmean(pod) for pod in group] for group in gaps]
    margin = fmean(map(fmean, pod_means))
    pods = [pod for group in gaps for pod in group]
    windows = sum(map(len, pods))
    if windows < FEWEST_WINDOWS or min(map(len, pods)) < 2:
        return WindowComparison("undecided", margin, math.inf, 0, windows)

    # A gap has the noise of two pods in it, so half of its variance is one pod's.
    expected = luck**2 + fmean(map(_variance_of_mean, pods)) / 2
    pod_variance, freedom = _pod_variance(pod_means, expected)
    pods_worth = sum(1 + 1 / len(group) for group in pod_means)
    error = math.sqrt(pod_variance * pods_worth) / len(groups)

    uncertainty = error * float(stdtrit(freedom, confidence))
    goes_wrong = _chance_of_lapses(groups, limit, lower_is_better) < 1 - confidence
    if goes_wrong or margin < -uncertainty:
        return WindowComparison("worse", margin, error, freedom, windows)
    outcome: Literal["holds", "undecided"] = "holds" if margin >= uncertainty else "undecided"
    return WindowComparison(outcome, margin, error, freedom, windows)


def _gaps(
    groups: Sequence[SideBySide], limit: Limit, side: int
) -> tuple[list[list[list[float]]], float]:
    """The gaps by group, pod and window, and a pod's expected luck on the same scale."""
    limits = [[limit(value) for value in group.control] for group in groups]
    values = [value for group in groups for pod in group.candidates for value in pod]
    as_ratios = min(*values, *map(min, limits)) > 0
    scale = math.log if as_ratios else float

    gaps = []
    for group, allowed in zip(groups, limits, strict=True):
        pods = []
        for pod in group.candidates:
            pairs = zip(allowed, pod, strict=True)
            pods.append([side * (scale(most) - scale(value)) for most, value in pairs])
        gaps.append(pods)
    return gaps, POD_LUCK if as_ratios else POD_LUCK * abs(median(values))


def _variance_of_mean(gaps: Sequence[float]) -> float:
    """Of one pod's mean gap, given how alike its neighbouring windows are."""
    count, mean = len(gaps), fmean(gaps)
    deviations = [gap - mean for gap in gaps]
    squares = sum(deviation**2 for deviation in deviations)
    if not squares:
        return 0.0
    correlation = sum(a * b for a, b in pairwise(deviations)) / squares
    correlation += (1 + 3 * correlation) / count  # a short series understates it by this much
    correlation = min(max(correlation, 0.0), _MOST_CORRELATION)
    independent_windows = max(count * (1 - correlation) / (1 + correlation), 1)
    return squares / (count - 1) / independent_windows


def _pod_variance(pod_means: list[list[float]], expected: float) -> tuple[float, int]:
    """How much one pod's mean varies, and the degrees of freedom of that estimate.

    It pools what is expected, how the candidates of a group differ, and how the groups differ.
    """
    squares, freedom = _LUCK_WEIGHT * expected, _LUCK_WEIGHT
    for group in pod_means:
        if len(group) > 1:
            squares += (len(group) - 1) * variance(group)
            freedom += len(group) - 1
    if len(pod_means) > 1:
        pods_worth = fmean(1 + 1 / len(group) for group in pod_means)
        squares += (len(pod_means) - 1) * variance(map(fmean, pod_means)) / pods_worth
        freedom += len(pod_means) - 1
    return squares / freedom, freedom


def _chance_of_lapses(groups: Sequence[SideBySide], limit: Limit, lower_is_better: bool) -> float:
    """That the candidates go wrong so much more often than the control, if the pods are alike.

    A mean hides a pod that is fine most of the time. The control's own lapses, which are counted by
    swapping the two, show how many are the machine's doing.
    """
    ours = theirs = candidates = 0
    for group in groups:
        lapses_of_control = []
        for pod in group.candidates:
            ours += _lapses(pod, group.control, limit, lower_is_better)
            lapses_of_control.append(_lapses(group.control, pod, limit, lower_is_better))
        theirs += max(lapses_of_control)
        candidates += len(group.candidates)
    # One lucky window of a control makes every candidate beside it lapse, so they count as one.
    ours = round(ours * len(groups) / candidates)
    return float(bdtrc(ours - 1, ours + theirs, 0.5)) if ours else 1.0


def _lapses(
    pod: Sequence[float], other: Sequence[float], limit: Limit, lower_is_better: bool
) -> int:
    """How often the pod went far beyond the limit. Windows in a row are one lapse."""
    count, was_wrong = 0, False
    for value, others_value in zip(pod, other, strict=True):
        allowed = limit(others_value)
        is_wrong = (
            value > allowed * _FAR_BEYOND if lower_is_better else value < allowed / _FAR_BEYOND
        )
        if is_wrong and not was_wrong:
            count += 1
        was_wrong = is_wrong
    return count
