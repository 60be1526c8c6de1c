"""What pods cost: prices, and the amounts that the scheduler reserves for them.

This is the only formula for a cost. `scan`, the search and the reports all use it.
"""

from collections.abc import Mapping

from pydantic import Field

from kubetrial.spec.base import Model, Value
from kubetrial.spec.usage import TrialUsage

Amount = int | str
"""A number, or the name of the parameter that gives it."""

_SECONDS_A_MONTH = 730 * 3600


class Prices(Model):
    """What it costs to reserve CPU and memory for a month."""

    cpu: float = Field(17.0, gt=0)
    """The price of a core."""
    memory: float = Field(3.0, gt=0)
    """The price of a GiB."""
    currency: str = "USD"
    """What both prices are in."""

    def monthly(self, millicores: float, mib: float) -> float:
        return self.cpu * millicores / 1000 + self.memory * mib / 1024

    def __str__(self) -> str:
        return f"{self.cpu:g} {self.currency} a core and {self.memory:g} a GiB for a month"


class ReservedPods(Model):
    """The pods of one workload, and what the scheduler reserves for each of them."""

    count: Amount = 1
    """How many there are: a number, or a parameter's name."""
    cpu: tuple[tuple[Amount, ...], ...] = ()
    """For each set of containers that run together, their millicores. The largest sum counts."""
    memory: tuple[tuple[Amount, ...], ...] = ()
    """The same in MiB."""
    autoscaled: str = ""
    """A workload's name. The mean number of its pods in the trial replaces `count`."""
    target_utilization: Amount | None = None
    """Its HPA's target for CPU. The pods count as no fewer than their use calls for."""
    when: dict[str, Value] = {}
    """These pods count only in trials that have these values."""

    def apply_to(self, assignments: Mapping[str, Value]) -> bool:
        return all(assignments[name] == value for name, value in self.when.items())

    @property
    def parameters(self) -> set[str]:
        """The names of the parameters that the amounts refer to."""
        amounts = [self.count, self.target_utilization]
        for stage in (*self.cpu, *self.memory):
            amounts.extend(stage)
        return {amount for amount in amounts if isinstance(amount, str)}

    def monthly(
        self, prices: Prices, assignments: Mapping[str, Value], usage: TrialUsage
    ) -> float | None:
        """Returns None if the number of pods had to be measured, and was not."""
        millicores = _largest_sum(self.cpu, assignments)
        for_one_pod = prices.monthly(millicores, _largest_sum(self.memory, assignments))
        if not self.autoscaled:
            return _number(self.count, assignments) * for_one_pod

        means = [pods.mean for pods in usage.pod_counts if pods.workload == self.autoscaled]
        if not means:
            return None
        shortfall = 1.0
        if self.target_utilization and millicores:
            # A trial may end before the HPA has added all the pods that the load calls for.
            own = [used for used in usage.containers if used.workload == self.autoscaled]
            utilization = 100 * sum(used.cpu_millicores or 0 for used in own) / millicores
            shortfall = max(utilization / _number(self.target_utilization, assignments), 1)
        return means[0] * shortfall * for_one_pod


class Cost(Model):
    """The price of what a trial's settings reserve."""

    prices: Prices = Prices()
    """The prices of CPU and memory."""
    pods: tuple[ReservedPods, ...]
    """The pods to add up."""
    runs: int | None = Field(None, ge=1)
    """For a Job: the cost is that of this many runs as long as the trial's, and not a month's."""

    @property
    def unit(self) -> str:
        currency = self.prices.currency
        return f"{currency} for {self.runs:,} runs" if self.runs else currency

    @property
    def is_exact(self) -> bool:
        """Whether the settings alone decide the cost, so that it is known before the trial."""
        return self.runs is None and not any(pods.autoscaled for pods in self.pods)

    def of(
        self, assignments: Mapping[str, Value], usage: TrialUsage, seconds: float
    ) -> float | None:
        """The cost of a trial that lasted `seconds`, or None if its pods were not counted."""
        total = 0.0
        for pods in self.pods:
            if pods.apply_to(assignments):
                monthly = pods.monthly(self.prices, assignments, usage)
                if monthly is None:
                    return None
                total += monthly
        if self.runs is None:
            return total
        return total * self.runs * seconds / _SECONDS_A_MONTH


def sum_of(amounts: tuple[Amount, ...], assignments: Mapping[str, Value]) -> float:
    return sum(_number(amount, assignments) for amount in amounts)


def _number(amount: Amount, assignments: Mapping[str, Value]) -> float:
    return float(assignments[amount] if isinstance(amount, str) else amount)


def _largest_sum(stages: tuple[tuple[Amount, ...], ...], assignments: Mapping[str, Value]) -> float:
    largest = 0.0
    for stage in stages:
        largest = max(largest, sum_of(stage, assignments))
    return largest
