"""A week of an autoscaled workload's traffic, and the HPA settings that follow from it.

A trial cannot last a week. It answers one question: do this many pods of this size bear the week's
peak? That says how much load one pod bears. The week's *plan* for that number of pods is the
cheapest HPA that never gives a pod more, and it decides the trial's cost. `search.capacity` works
the plans out. They are stored, so that a later release promotes exactly what was proven.
"""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from pydantic import Field, NonNegativeFloat

from kubetrial.spec.base import Model, Quantity, Value
from kubetrial.spec.cost import Amount, sum_of

SYNC_SECONDS = 15
"""How often the HPA controller looks at each HPA."""
MOST_STEPS = 31 * 24 * 60
"""A month of minutes."""
MOST_PLANS = 64
PEAK_PODS = "peak_pods"
DERIVED_VALUES = (
    "min_replicas",
    "max_replicas",
    "target_utilization",
    "mean_pods",
    "peak_utilization",
)
"""What a week adds to a trial's values, for its patches and its cost."""

_AGAINST_ROUNDING = 1 + 1e-9
_MOST_ROUNDING_UP = 1.1
"""A factor on a target that is well within the margin with which its plan was chosen."""


class ScalingPolicy(Model):
    """By how much an HPA may change the number of pods within a period."""

    type: Literal["Pods", "Percent"]
    """What `value` counts."""
    value: int = Field(gt=0)
    """The largest change."""
    period_seconds: int = Field(gt=0, le=1800)
    """The length of the period."""


class ScalingRules(Model):
    """How an HPA scales in one direction. What is left out has Kubernetes' default."""

    stabilization_window_seconds: int | None = Field(None, ge=0, le=3600)
    """For how long earlier recommendations hold a change back."""
    select_policy: Literal["Max", "Min", "Disabled"] = "Max"
    """Whether the policy that allows the largest change counts, or the smallest, or none."""
    policies: tuple[ScalingPolicy, ...] = ()
    """Limits on the speed of the change."""
    tolerance: Quantity = Field(0.1, ge=0)
    """The share by which use must differ from the target for anything to change."""


class Behavior(Model):
    """An HPA's `behavior`."""

    scale_up: ScalingRules = ScalingRules()
    """The rules for adding pods."""
    scale_down: ScalingRules = ScalingRules()
    """The rules for removing them."""


class Autoscaler(Model):
    """An HPA that scales on CPU utilisation."""

    min_replicas: int = Field(1, ge=1)
    """Its `minReplicas`."""
    max_replicas: int = Field(ge=1)
    """Its `maxReplicas`."""
    target_utilization: int = Field(ge=1)
    """Its target, in percent of the pod's request."""
    behavior: Behavior | None = None
    """Its `behavior`, which stays as it is."""
    metrics_seconds: int = Field(60, ge=1, le=600)
    """How often the cluster's metrics-server measures the pods."""


class PodModel(Model):
    """How one pod responds to load."""

    idle_millicores: float = Field(0, ge=0)
    """The CPU that it uses with no load."""
    millicores_per_unit: float = Field(gt=0)
    """What each unit of traffic adds to that."""
    seconds_to_help: float = Field(ge=0, le=3600)
    """The time from the HPA's decision until a new pod takes its share."""
    measured_with: int | None = Field(None, ge=1)
    """The number of pods in the first run that `tune` measured, so that a rerun finds that run."""

    def millicores(self, load: float) -> float:
        return self.idle_millicores + self.millicores_per_unit * load


class Plan(Model):
    """The cheapest HPA that keeps every pod within what a trial has shown it to bear."""

    peak_pods: int = Field(ge=1)
    """The number of pods in that trial."""
    min_replicas: int = Field(ge=1)
    """The HPA's `minReplicas`."""
    max_replicas: int = Field(ge=1)
    """The least for its `maxReplicas`. A smaller request than today's raises it."""
    target_millicores: float = Field(gt=0)
    """Its target, which a trial's request turns into a percentage."""
    mean_pods: float = Field(gt=0)
    """How many pods it runs, on average over the week."""


class Week(Model):
    """The traffic that an HPA has to follow, and what is needed to simulate it doing so."""

    source: str = ""
    """Where the traffic is from, for the report."""
    start: datetime | None = None
    """When it begins."""
    step_seconds: int = Field(60, gt=0, le=3600, multiple_of=SYNC_SECONDS)
    """The length of each of its steps."""
    unit: str = "requests a minute"
    """The unit of `traffic` and `trialLoad`."""
    traffic: tuple[NonNegativeFloat, ...] = Field(min_length=2, max_length=MOST_STEPS, repr=False)
    """The load on all the pods together, in each step."""
    trial_load: float = Field(gt=0)
    """The load that each trial sends, which should be the week's peak."""
    trial_margin: float = Field(1, ge=1)
    """The factor of that load which is a reserve, such as for bursts within a step."""
    pod: PodModel
    """How one pod responds to load."""
    autoscaler: Autoscaler
    """Today's HPA."""
    pods_parameter: str = PEAK_PODS
    """The parameter for the number of pods that share a trial's load."""
    request: tuple[Amount, ...] = Field(("cpu",), min_length=1)
    """The containers' CPU requests, each in millicores or as a parameter's name."""
    fewest_replicas: int = Field(2, ge=1)
    """The least that a plan may have for `minReplicas`."""
    plans: tuple[Plan, ...] = ()
    """One for each number of pods. They are worked out if they are left out."""
    mean_pods_today: float | None = Field(None, gt=0)
    """How many pods today's HPA runs on average. It is worked out with the plans."""

    @property
    def seconds(self) -> int:
        return len(self.traffic) * self.step_seconds

    def borne_by_one_of(self, peak_pods: int) -> float:
        """The load that a pod is known to bear, once a trial with this many pods has held."""
        return self.trial_load / self.trial_margin / peak_pods * _AGAINST_ROUNDING

    def request_of(self, assignments: Mapping[str, Value]) -> float:
        """The millicores of which the HPA's target is a percentage."""
        return sum_of(self.request, assignments)

    def peak_utilization(self, assignments: Mapping[str, Value]) -> float:
        """The CPU that a pod should use under a trial's load, in percent of its request."""
        used = self.pod.millicores(self.trial_load / int(assignments[self.pods_parameter]))
        return round(100 * used / self.request_of(assignments), 1)

    def plan_for(self, assignments: Mapping[str, Value], today: Mapping[str, Value]) -> Plan | None:
        """None for today's settings, which keep today's HPA.

        Any change needs a plan, even one of memory alone. While today's HPA catches up with rising
        traffic, a pod has more load than in a trial, and only today's pods are known to bear that.
        """
        if assignments == today:
            return None
        # A plan for more pods gives each of them less, so it is safe where there is no exact one.
        peak_pods = int(assignments[self.pods_parameter])
        safe = [plan for plan in self.plans if plan.peak_pods >= peak_pods]
        return min(safe, key=lambda plan: plan.peak_pods, default=None)

    def autoscaler_for(
        self, assignments: Mapping[str, Value], today: Mapping[str, Value]
    ) -> Autoscaler:
        """The HPA that goes with a trial's settings. At its most, it reserves what today's does."""
        plan = self.plan_for(assignments, today)
        if plan is None:
            return self.autoscaler
        request = max(self.request_of(assignments), 1)
        as_much_cpu = math.ceil(self.autoscaler.max_replicas * self.request_of(today) / request)
        # A lower target would run more pods than the plan costs, and a plan allows for a higher.
        exact = 100 * plan.target_millicores / request
        target = min(math.ceil(exact), math.floor(exact * _MOST_ROUNDING_UP))
        settings = {
            "min_replicas": plan.min_replicas,
            "max_replicas": max(plan.max_replicas, as_much_cpu),
            "target_utilization": max(target, 1),
        }
        return self.autoscaler.model_copy(update=settings)

    def derived_values(
        self, assignments: Mapping[str, Value], today: Mapping[str, Value]
    ) -> dict[str, Value]:
        """Each of `DERIVED_VALUES`. Until the plans are worked out, they only serve for checks."""
        plan = self.plan_for(assignments, today)
        autoscaler = self.autoscaler_for(assignments, today)
        mean_pods = plan.mean_pods if plan else self.mean_pods_today
        return {
            "min_replicas": autoscaler.min_replicas,
            "max_replicas": autoscaler.max_replicas,
            "target_utilization": autoscaler.target_utilization,
            "mean_pods": mean_pods or autoscaler.min_replicas,
            "peak_utilization": self.peak_utilization(assignments),
        }
