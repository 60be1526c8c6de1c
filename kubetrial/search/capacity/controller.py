"""The decisions of Kubernetes' HPA controller, for one target of CPU utilisation.

It follows `pkg/controller/podautoscaler` of Kubernetes 1.34, with the controller manager's default
flags: `recommend` is the replica calculator, and `Controller.scale` is what happens to its result.
The arithmetic keeps Kubernetes' rounding, which decides the outcome surprisingly often.
"""

import math
from collections import deque
from typing import NamedTuple

from kubetrial.spec.week import Autoscaler, Behavior, ScalingPolicy, ScalingRules

_DOWNSCALE_STABILIZATION = 300
_LONGEST_PERIOD = 1800
_USUAL_SCALE_UP = (
    ScalingPolicy(type="Pods", value=4, period_seconds=15),
    ScalingPolicy(type="Percent", value=100, period_seconds=15),
)
_USUAL_SCALE_DOWN = (ScalingPolicy(type="Percent", value=100, period_seconds=15),)


class PodCensus(NamedTuple):
    """A workload's pods, as the controller groups them."""

    ready: int
    """Those whose metrics count."""
    unready: int = 0
    """Those that are not ready, or whose latest metrics began before they were."""
    missing: int = 0
    """Those that have no metrics yet."""


class Controller:
    """Follows one HPA through time. Times are in seconds, and never go back."""

    def __init__(self, autoscaler: Autoscaler, request: float, replicas: int) -> None:
        """`request` is one pod's, in millicores. `replicas` is the number at time 0."""
        self.replicas = replicas
        self._autoscaler, self._request = autoscaler, request
        self._behavior = autoscaler.behavior or Behavior()
        self._lowest_tolerated = 1 - self._behavior.scale_down.tolerance
        self._highest_tolerated = 1 + self._behavior.scale_up.tolerance
        self._last_recommended = {replicas: 0.0}
        """For each number of pods, when it was last recommended."""
        self._changes: deque[tuple[float, int]] = deque()
        """When pods were added or removed, and how many."""

    def recommend(self, millicores: float, pods: PodCensus) -> int:
        """How many pods the metrics call for, if each ready pod uses that much CPU.

        It is kept between the HPA's least and most, which Kubernetes does later to the same effect.
        """
        wanted = self._calculate(millicores, pods) if pods.ready else self.replicas
        return min(max(wanted, self._autoscaler.min_replicas), self._autoscaler.max_replicas)

    def scale(self, now: float, recommended: int) -> None:
        """Move `replicas` towards a recommendation, as far as the windows and policies allow."""
        self.note(now, recommended)
        if self._autoscaler.behavior is None:
            # Without `behavior` an older rule applies, which differs from its defaults.
            highest = max(self._recommended_since(now - _DOWNSCALE_STABILIZATION))
            replicas = min(highest, max(2 * self.replicas, 4))
        else:
            replicas = self._within_policies(now, self._stabilized(now, recommended))
        if replicas != self.replicas:
            self._changes.append((now, replicas - self.replicas))
            while self._changes[0][0] < now - _LONGEST_PERIOD:
                self._changes.popleft()
            self.replicas = replicas

    def note(self, now: float, recommended: int) -> None:
        """Remember a recommendation, for the stabilisation windows."""
        self._last_recommended[recommended] = now

    def _calculate(self, millicores: float, pods: PodCensus) -> int:
        total = math.ceil(millicores) * pods.ready
        ratio = self._ratio(total, pods.ready)
        is_rising = ratio > 1
        if not pods.missing and not (is_rising and pods.unready):
            return self.replicas if self._is_tolerated(ratio) else math.ceil(ratio * pods.ready)

        # What is unknown of a pod is assumed to be whatever speaks against the change.
        counted, assumed = pods.ready, 0.0
        if is_rising:
            counted += pods.missing + pods.unready
        elif ratio < 1:
            counted += pods.missing
            busy = max(100, self._autoscaler.target_utilization)
            assumed = pods.missing * (self._request * busy // 100)
        cautious_ratio = self._ratio(total + assumed, counted)
        has_turned = (cautious_ratio - 1) * (ratio - 1) < 0
        if has_turned or self._is_tolerated(cautious_ratio):
            return self.replicas
        wanted = math.ceil(cautious_ratio * counted)
        return max(wanted, self.replicas) if cautious_ratio > 1 else min(wanted, self.replicas)

    def _ratio(self, total_millicores: float, pods: int) -> float:
        """Utilisation over its target. Kubernetes cuts the former to a whole percentage."""
        utilization = total_millicores * 100 // (self._request * pods)
        return utilization / self._autoscaler.target_utilization

    def _is_tolerated(self, ratio: float) -> bool:
        return self._lowest_tolerated <= ratio <= self._highest_tolerated

    def _recommended_since(self, cutoff: float) -> list[int]:
        return [pods for pods, time in self._last_recommended.items() if time > cutoff]

    def _stabilized(self, now: float, recommended: int) -> int:
        """A change is made only as far as every recommendation within its window agrees."""
        if recommended > self.replicas:
            window = self._behavior.scale_up.stabilization_window_seconds or 0
            lowest = min([recommended, *self._recommended_since(now - window)])
            return max(lowest, self.replicas)
        given = self._behavior.scale_down.stabilization_window_seconds
        window = _DOWNSCALE_STABILIZATION if given is None else given
        highest = max([recommended, *self._recommended_since(now - window)])
        return min(highest, self.replicas)

    def _within_policies(self, now: float, wanted: int) -> int:
        if wanted > self.replicas:
            allowed = self._allowed_change(now, self._behavior.scale_up, is_rising=True)
            return min(wanted, self.replicas + allowed)
        if wanted < self.replicas:
            allowed = self._allowed_change(now, self._behavior.scale_down, is_rising=False)
            return max(wanted, self.replicas - allowed)
        return wanted

    def _allowed_change(self, now: float, rules: ScalingRules, *, is_rising: bool) -> int:
        """How many pods may be added, or removed, at this moment."""
        if rules.select_policy == "Disabled":
            return 0
        allowed = []
        for policy in rules.policies or (_USUAL_SCALE_UP if is_rising else _USUAL_SCALE_DOWN):
            cutoff = now - policy.period_seconds
            changed = sum(change for time, change in self._changes if time > cutoff)
            limit = _limit_of(policy, self.replicas - changed, is_rising=is_rising)
            allowed.append(limit - self.replicas if is_rising else self.replicas - limit)
        return max(max(allowed) if rules.select_policy == "Max" else min(allowed), 0)


def _limit_of(policy: ScalingPolicy, at_start: int, *, is_rising: bool) -> int:
    """The most or the fewest pods that a policy allows, given the number when its period began."""
    if policy.type == "Pods":
        return at_start + policy.value if is_rising else at_start - policy.value
    if is_rising:
        return math.ceil(at_start * (1 + policy.value / 100))
    return int(at_start * (1 - policy.value / 100))
