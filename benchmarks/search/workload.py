"""A synthetic service whose cost and latency are known for every configuration.

A trial fails, with no value, when a container runs out of memory or requests time out. The models
take whole columns of configurations, so that brute force can find the true optimum and front.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmarks.search.queueing import Array
from kubetrial.spec import Parameter, Value

Columns = Mapping[str, Array]
Range = tuple[int, int, int]
"""A baseline, a minimum and a maximum."""

TIMEOUT = 50.0
"""A trial times out at this multiple of the latency bound."""

_PER_MILLICORE, _PER_MEBIBYTE = 17 / 1000, 3 / 1024


@dataclass(frozen=True)
class Workload:
    name: str
    parameters: tuple[Parameter, ...]
    model: Callable[[Columns], tuple[Array, Array]]
    """The latency in milliseconds, and whether a container crashed."""
    bound: float

    def measure(self, assignments: Mapping[str, Value]) -> dict[str, float] | None:
        """The noise-free values of one configuration, or None if it fails."""
        cost, latency = self._outcomes(_row(assignments))[0].tolist()
        return {"cost": cost, "latency": latency} if latency < np.inf else None

    def cost(self, assignments: Mapping[str, Value]) -> float:
        return float(self._outcomes(_row(assignments))[0, 0])

    @cached_property
    def baseline_cost(self) -> float:
        return self.cost({p.name: p.baseline or p.lowest for p in self.parameters})

    @property
    def cost_template(self) -> str:
        terms = [
            f"values.{p}cpu * {_PER_MILLICORE} + values.{p}memory * {_PER_MEBIBYTE}"
            for p in self._pods
        ]
        names = {parameter.name for parameter in self.parameters}
        counts = [f"values.{p}replicas" if p + "replicas" in names else "1" for p in self._pods]
        return "{{ " + " + ".join(map("{} * ({})".format, counts, terms)) + " }}"

    @cached_property
    def optimum(self) -> float:
        """The least cost within the bound, from four runs of differential evolution."""

        def loss(unit: Array) -> Array:
            cost, latency = self._outcomes(self._columns(unit)).T
            excess = np.minimum(latency / self.bound, TIMEOUT)
            return np.where(excess <= 1, cost, 1e6 * excess)

        return min(float(loss(self._evolve(loss, seed)).min()) for seed in range(4))

    @cached_property
    def front(self) -> Array:
        """Costs and latencies along the true Pareto front, among some that it dominates."""
        limits = self.bound * np.geomspace(0.1, 10, 300)

        def loss(unit: Array) -> Array:  # each member of the population has a bound of its own
            cost, latency = self._outcomes(self._columns(unit)).T
            return np.where(latency <= limits, cost, 1e6 * np.minimum(latency / limits, 1e6))

        found = [self._outcomes(self._columns(self._evolve(loss, seed))) for seed in range(4)]
        return np.vstack(found)

    @property
    def _pods(self) -> list[str]:
        return [p.name.removesuffix("cpu") for p in self.parameters if p.name.endswith("cpu")]

    def _outcomes(self, v: Columns) -> Array:
        cost = sum(
            v.get(p + "replicas", 1)
            * (v[p + "cpu"] * _PER_MILLICORE + v[p + "memory"] * _PER_MEBIBYTE)
            for p in self._pods
        )
        latency, crashed = self.model(v)
        failed = crashed | (latency > TIMEOUT * self.bound)
        return np.column_stack([cost, np.where(failed, np.inf, latency)])

    def _columns(self, unit: Array) -> Columns:
        return {p.name: _from_unit(p, u) for p, u in zip(self.parameters, unit.T, strict=True)}

    def _evolve(self, loss: Callable[[Array], Array], seed: int) -> Array:
        rng = np.random.default_rng(seed)
        size = 300
        unit = rng.random((size, len(self.parameters)))
        losses = loss(unit)
        for _ in range(1000):
            a, b, c = unit[rng.integers(size, size=(3, size))]
            mutant = np.clip(a + rng.uniform(0.3, 0.9, (size, 1)) * (b - c), 0, 1)
            trial = np.where(rng.random(unit.shape) < 0.8, mutant, unit)
            tried = loss(trial)
            unit = np.where((tried <= losses)[:, None], trial, unit)
            losses = np.minimum(losses, tried)
        return unit


def number(name: str, baseline: int, low: int, high: int) -> Parameter:
    return Parameter(name=name, baseline=baseline, min=low, max=high)


def choice(name: str, baseline: str, values: tuple[str, ...]) -> Parameter:
    return Parameter(name=name, baseline=baseline, values=values)


def pod(
    prefix: str, cpu: Range, memory: Range, replicas: Range | None = None
) -> tuple[Parameter, ...]:
    ranges = {"cpu": cpu, "memory": memory, "replicas": replicas}
    return tuple(number(prefix + name, *given) for name, given in ranges.items() if given)


def _row(assignments: Mapping[str, Value]) -> Columns:
    return {name: np.array([value]) for name, value in assignments.items()}


def _from_unit(parameter: Parameter, unit: Array) -> Array:
    if values := parameter.values:
        return np.array(values)[np.minimum((unit * len(values)).astype(int), len(values) - 1)]
    low, high = parameter.min - 0.5, parameter.max + 0.5
    spread = low * (high / low) ** unit if low > 0 else low + (high - low) * unit
    return np.clip(np.rint(spread), parameter.min, parameter.max).astype(int)
