"""Runs an HPA over a week of traffic, one sync of the controller at a time.

Ready pods share the load evenly. What makes an HPA late is all here: metrics are a mean over a
window that has already ended, a new pod takes time to help, and the controller disregards a pod
until a whole window has passed since it became ready.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from kubetrial.search.capacity.controller import Controller, PodCensus
from kubetrial.spec.week import SYNC_SECONDS, Autoscaler, PodModel, Week


@dataclass(frozen=True)
class Simulation:
    """What happened in each step of the traffic."""

    traffic: Sequence[float]
    pods: Sequence[float]
    """The mean number that existed, and so had to be paid for."""
    serving: Sequence[int]
    """The fewest that took load."""

    @property
    def mean_pods(self) -> float:
        return sum(self.pods) / len(self.pods)

    def loads_per_pod(self, pods_lost: int = 0) -> list[float]:
        """For each step, the load on a pod if that many were lost just then."""
        loads = []
        for load, serving in zip(self.traffic, self.serving, strict=False):
            left = serving - pods_lost
            loads.append(load / left if left > 0 else math.inf)
        return loads


def pods_wanted(autoscaler: Autoscaler, request: float, pod: PodModel, load: float) -> int:
    """How many pods the HPA aims at under a steady load."""
    room = request * autoscaler.target_utilization / 100 - pod.idle_millicores
    if room <= 0:
        return autoscaler.max_replicas
    wanted = math.ceil(pod.millicores_per_unit * load / room)
    return min(max(wanted, autoscaler.min_replicas), autoscaler.max_replicas)


def simulate(
    week: Week,
    autoscaler: Autoscaler,
    request: float,
    traffic: Sequence[float] | None = None,
    give_up_above: float = math.inf,
) -> Simulation:
    """`traffic` replaces the week's. The result ends once a pod's load is above `give_up_above`."""
    traffic = week.traffic if traffic is None else traffic
    workload = _Workload(week, autoscaler, request, traffic[0])
    pods, serving = [], []
    for load in traffic:
        mean, fewest = workload.bear(load)
        pods.append(mean)
        serving.append(fewest)
        if load > give_up_above * fewest:
            break
    return Simulation(traffic, pods, serving)


class _Workload:
    """The pods under one HPA. Time is counted in the controller's syncs."""

    def __init__(self, week: Week, autoscaler: Autoscaler, request: float, load: float) -> None:
        """It starts as if that load had lasted for long."""
        replicas = pods_wanted(autoscaler, request, week.pod, load)
        self._controller, self._pod = Controller(autoscaler, request, replicas), week.pod
        self._syncs_in_step = week.step_seconds // SYNC_SECONDS
        self._start_up = _in_syncs(week.pod.seconds_to_help)
        self._window = _in_syncs(autoscaler.metrics_seconds)
        # A figure is replaced once in each window, so on average it is half a window old.
        self._lag = self._window + _in_syncs(autoscaler.metrics_seconds / 2)

        self._now = 0
        self._recent_use = deque([week.pod.millicores(load / replicas)] * self._lag, self._lag)
        """A serving pod's CPU in each of the last syncs, oldest first."""
        self._young: deque[int] = deque()
        """When each pod was created that the controller does not count as ready yet."""
        self._is_at_rest = False
        """Whether no pod is young, and nothing that was measured calls for a change."""

    def bear(self, load: float) -> tuple[float, int]:
        """Live through one step. Returns the mean number of pods, and the fewest that served."""
        replicas = self._controller.replicas
        use = self._pod.millicores(load / replicas)
        if self._is_at_rest and self._calls_for_no_change(use):
            # Most of a week is like this. Every sync would agree, so only the last is noted.
            self._now += self._syncs_in_step
            self._recent_use.extend([use] * self._syncs_in_step)
            self._controller.note(self._now * SYNC_SECONDS, replicas)
            return replicas, replicas

        total, fewest = 0, replicas
        for _ in range(self._syncs_in_step):
            existing = self._controller.replicas
            serving = existing - self._younger_than(self._start_up)
            total, fewest = total + existing, min(fewest, serving)
            self._recent_use.append(self._pod.millicores(load / serving))
            self._now += 1
            self._sync()
        self._is_at_rest = (
            not self._young
            and self._controller.replicas == existing
            and self._calls_for_no_change(min(self._recent_use))
            and self._calls_for_no_change(max(self._recent_use))
        )
        return total / self._syncs_in_step, fewest

    def _sync(self) -> None:
        controller, young = self._controller, self._young
        while young and self._now - young[0] >= self._start_up + self._lag:
            young.popleft()
        before, missing = controller.replicas, self._younger_than(self._lag)
        census = PodCensus(before - len(young), len(young) - missing, missing)
        measured = sum(list(self._recent_use)[: self._window]) / self._window
        controller.scale(self._now * SYNC_SECONDS, controller.recommend(measured, census))

        young.extend([self._now] * (controller.replicas - before))
        for _ in range(min(before - controller.replicas, len(young))):
            young.pop()  # A ReplicaSet removes its newest pods first.

    def _calls_for_no_change(self, millicores: float) -> bool:
        replicas = self._controller.replicas
        return self._controller.recommend(millicores, PodCensus(replicas)) == replicas

    def _younger_than(self, syncs: int) -> int:
        if not self._young:
            return 0
        return sum(self._now - created < syncs for created in self._young)


def _in_syncs(seconds: float) -> int:
    return math.ceil(seconds / SYNC_SECONDS)
