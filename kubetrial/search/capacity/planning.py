"""Chooses an HPA's settings for a week, and finds how much more traffic they would bear.

An HPA acts on a pod's CPU use in millicores, which is its target times the request. So a plan is
chosen in millicores, and suits whichever request the search settles on.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from kubetrial.search.capacity.simulation import Simulation, simulate
from kubetrial.spec import Experiment
from kubetrial.spec.week import Autoscaler, Behavior, Plan, Week

MARGIN = 1.15
"""A plan must still hold with a target this much higher. A pod that needs less CPU for a request
than was measured makes the HPA that much later, and a target is rounded to a whole percentage."""

_TARGET_STEP = MARGIN**0.5
"""The factor between the targets that are tried."""
_LOWEST_TARGET = 0.15
"""As a share of the highest. Where even that is too late, only more `minReplicas` can help."""
_FLOOR_STEP = 1.3
"""The factor between the values of `minReplicas` that are tried, once that is more than one pod."""
_UNBOUNDED = 100_000
_NOMINAL_TARGET = 50
_STEPS_BEFORE_TROUBLE = 30
_PRECISION = 0.02
MOST_GROWTH = 16.0
"""No headroom is sought beyond this multiple of the week's traffic."""


def with_plans(experiment: Experiment) -> Experiment:
    """The experiment, with its week's plans worked out if it has a week without any."""
    week, today = experiment.spec.week, experiment.baseline
    if week is None or today is None or week.plans:
        return experiment
    pods = next(p for p in experiment.spec.parameters if p.name == week.pods_parameter)
    choices = (*range(int(pods.min), int(pods.max), int(pods.step or 1)), int(pods.max))
    today_pods = int(today[week.pods_parameter])
    return experiment.with_spec(week=planned(week, choices, today_pods, week.request_of(today)))


@lru_cache(maxsize=4)
def planned(week: Week, choices: tuple[int, ...], today_pods: int, today_request: float) -> Week:
    """The week with a plan for each number of pods that may share its peak, and for today's."""
    planner = _Planner(week)
    plans = []
    for peak_pods in sorted({*choices, today_pods}):
        plan = planner.cheapest(peak_pods)
        # Where each pod is shown to bear less than today's, it takes more to match today's most.
        as_much_load = math.ceil(week.autoscaler.max_replicas * max(peak_pods / today_pods, 1))
        plans.append(plan.model_copy(update={"max_replicas": max(plan.max_replicas, as_much_load)}))
    mean_pods = simulate(week, week.autoscaler, today_request).mean_pods
    return week.model_copy(update={"plans": tuple(plans), "mean_pods_today": round(mean_pods, 3)})


class _Planner:
    """Finds plans for one week. It remembers where some failed, to reject others quickly."""

    def __init__(self, week: Week) -> None:
        self._week = week
        self._troubles: list[int] = []
        """Steps in which some HPA was too late, the latest finding first."""

    def cheapest(self, peak_pods: int) -> Plan:
        """One always exists, as with `peak_pods` for its `minReplicas` an HPA is never late."""
        week = self._week
        borne = week.borne_by_one_of(peak_pods)
        always_enough = max(math.ceil(max(week.traffic) / borne), week.fewest_replicas)
        best: Plan | None = None
        for min_replicas in _floors(week.fewest_replicas, always_enough):
            if best and min_replicas >= best.mean_pods:
                break
            for target in self._targets(borne):
                if min_replicas == always_enough or self._holds(min_replicas, target, borne):
                    plan = self._plan(peak_pods, min_replicas, target)
                    if best is None or plan.mean_pods < best.mean_pods:
                        best = plan
                    break
        assert best, "the last floor is always enough"
        return best

    def _targets(self, borne: float) -> Iterator[float]:
        """In millicores, from the highest at which pods are added before one has too much."""
        pod, behavior = self._week.pod, self._week.autoscaler.behavior or Behavior()
        highest = pod.millicores(borne) / (1 + behavior.scale_up.tolerance)
        # With a target near a pod's idle use, an HPA would add pods without end.
        clear_of_idle = MARGIN * pod.idle_millicores / (1 - min(behavior.scale_down.tolerance, 0.5))
        target = max(highest, clear_of_idle)
        while target >= max(_LOWEST_TARGET * highest, clear_of_idle):
            yield target
            target /= _TARGET_STEP

    def _holds(self, min_replicas: int, target: float, borne: float) -> bool:
        """Whether no pod ever has more than it bears, at the target and at the margin above it."""
        traffic = self._week.traffic
        for step in self._troubles:
            stretch = traffic[max(step - _STEPS_BEFORE_TROUBLE, 0) : step + 1]
            if _is_overloaded(self._simulate(min_replicas, MARGIN * target, stretch, borne), borne):
                self._troubles.remove(step)
                self._troubles.insert(0, step)
                return False
        for factor in (MARGIN, 1):
            simulation = self._simulate(min_replicas, factor * target, traffic, borne)
            if _is_overloaded(simulation, borne):
                self._troubles.insert(0, len(simulation.pods) - 1)
                return False
        return True

    def _plan(self, peak_pods: int, min_replicas: int, target: float) -> Plan:
        simulation = self._simulate(min_replicas, target, self._week.traffic)
        return Plan(
            peak_pods=peak_pods,
            min_replicas=min_replicas,
            max_replicas=math.ceil(max(simulation.pods)),
            target_millicores=round(target, 2),
            mean_pods=round(simulation.mean_pods, 3),
        )

    def _simulate(
        self, min_replicas: int, target: float, traffic: Sequence[float], borne: float = math.inf
    ) -> Simulation:
        settings = {
            "min_replicas": min_replicas,
            "max_replicas": _UNBOUNDED,
            "target_utilization": _NOMINAL_TARGET,
        }
        autoscaler = self._week.autoscaler.model_copy(update=settings)
        return simulate(self._week, autoscaler, 100 * target / _NOMINAL_TARGET, traffic, borne)


def _floors(fewest: int, most: int) -> Iterator[int]:
    floor = fewest
    while floor < most:
        yield floor
        floor = max(floor + 1, int(floor * _FLOOR_STEP))
    yield most


def _is_overloaded(simulation: Simulation, borne: float) -> bool:
    """For a simulation that gave up above `borne`, so that only its last step can be."""
    last = len(simulation.serving) - 1
    return simulation.traffic[last] > borne * simulation.serving[last]


@dataclass(frozen=True)
class Headroom:
    """How far the traffic may grow before some pod has more than it was shown to bear."""

    growth: float
    """The largest multiple of the week's traffic that holds. Below 1, the week itself does not."""
    steps_over: int
    """In how many of the week's own steps a pod has too much."""
    ceiling: float
    """The load that `maxReplicas` pods bear, however slowly it comes."""


def headroom(
    week: Week, autoscaler: Autoscaler, request: float, borne: float, pods_lost: int = 0
) -> Headroom:
    """`borne` is the load that one pod bears. Pods are lost at the worst moment."""

    def steps_over(growth: float) -> int:
        traffic = [growth * load for load in week.traffic]
        give_up_above = math.inf if growth == 1 else borne
        simulation = simulate(week, autoscaler, request, traffic, give_up_above)
        return sum(load > borne for load in simulation.loads_per_pod(pods_lost))

    ceiling = borne * max(autoscaler.max_replicas - pods_lost, 0)
    over = steps_over(1)
    most = min(ceiling / max(week.traffic), MOST_GROWTH)
    holds, breaks = (0.0, 1.0) if over else (1.0, most + _PRECISION)
    while breaks - holds > _PRECISION * max(holds, 1):
        # An HPA that holds at one load may fail at a lower one, so the search steps up gently.
        middle = min((holds + breaks) / 2, 1.25 * max(holds, 1))
        if steps_over(middle):
            breaks = middle
        else:
            holds = middle
    return Headroom(holds, over, ceiling)
