"""Simulated pods that report their usage, measured on a machine with drift and spikes.

Each is an over-provisioned application with a sidecar, drawn at random from one of three runtimes.
The cheapest safe configuration is known, by brute force, so a whole `tune` can be scored.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from benchmarks.search.queueing import Array, pick
from benchmarks.search.workload import Columns
from kubetrial.search import Observation, ResourceUsage
from kubetrial.spec import Experiment, Value

RUNTIMES = ("go", "gunicorn", "jvm")
SLOWDOWN, HEADROOM = 20, 15
"""Both are percentages."""
_COST = (
    "{{ values.replicas * ((values.cpu + values.sidecar_cpu) * 0.017"
    " + (values.memory + values.sidecar_memory) * 0.003) }}"
)
_RESOURCES = ("cpu", "memory", "sidecar_cpu", "sidecar_memory")
_SETTINGS: dict[str, list[dict[str, object]]] = {
    "go": [{"name": "gogc", "min": 25, "max": 400, "step": 25, "baseline": 100}],
    "gunicorn": [{"name": "workers", "min": 1, "max": 12, "baseline": 8}],
    "jvm": [
        {"name": "heap_percent", "min": 25, "max": 85, "step": 5, "baseline": 50},
        {"name": "gc", "values": ["serial", "parallel", "g1"], "baseline": "g1"},
    ],
}


class NoisyMachine:
    """Gives the factor by which each run in turn is slower than it should be.

    By default it has 5% of independent noise, a drift of 5% that lasts some ten runs, and in one
    run of twelve a spike of 1.3 to 3 times.
    """

    def __init__(self, seed: int, noise: float = 0.05, spikes: float = 1 / 12) -> None:
        self.rng = np.random.default_rng([seed, 7])
        self._noise, self._spikes, self._drift = noise, spikes, self.rng.normal(0, noise)

    def slowdown(self) -> float:
        self._drift = 0.9 * self._drift + self.rng.normal(0, self._noise * np.sqrt(1 - 0.9**2))
        spike = self.rng.uniform(1.3, 3) if self.rng.random() < self._spikes else 1
        return float(spike * np.exp(self._drift + self.rng.normal(0, self._noise)))

    def usage_factor(self, name: str) -> float:
        """A pod's CPU time varies more from run to run than its memory does."""
        return self.rng.lognormal(0, 0.06 if name.endswith("cpu") else 0.02)


@dataclass(frozen=True)
class Behaviour:
    """Holds the noise-free outcome of some configurations, with an entry for each."""

    latency: Array
    used: dict[str, Array]
    short: dict[str, Array]
    failed: Array


class Service:
    """Simulates one service, whose sizes and burstiness follow from the seed."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 6])
        self.runtime = RUNTIMES[seed % len(RUNTIMES)]

        def between(low: float, high: float) -> float:
            return float(np.exp(rng.uniform(np.log(low), np.log(high))))

        self._load, self._proxy_load = between(150, 900), between(20, 120)
        self._live, self._proxy_memory = between(50, 250), between(15, 50)
        self._knees = between(0.25, 0.75), between(0.2, 0.75)
        self._start_up_cpu = between(60, 200) if self.runtime == "jvm" else 0
        self._concurrency = between(2, 8)
        self._touched = rng.choice([0.3, 1.0])  # the share of a spare heap that is in memory
        replicas = int(rng.integers(3, 7))
        today = {
            "cpu": 50 * round(self._load / replicas * between(5, 14) / 50 + 2),
            "memory": 2048 if self.runtime == "jvm" else 1536,
            "sidecar_cpu": 250,
            "sidecar_memory": 256,
        }
        parameters = [
            *({"name": n, "min": 10, "max": size, "baseline": size} for n, size in today.items()),
            {"name": "replicas", "min": 2, "max": replicas, "baseline": replicas},
            *_SETTINGS[self.runtime],
        ]
        bounded = {"minimize": True, "optimize": False, "type": "log", "query": r"(\d+)"}
        metrics = [
            {"name": "cost", "minimize": True, "query": _COST},
            {"name": "latency", "maxIncrease": SLOWDOWN, **bounded},
            {"name": "error_rate", "maxIncrease": 0, "tolerance": 0.1, **bounded},
        ]
        spec = {"parameters": parameters, "metrics": metrics}
        self.experiment = Experiment.model_validate({"metadata": {"name": "shop"}, "spec": spec})
        self.baseline = self.experiment.baseline or {}

    def run(self, assignments: Mapping[str, Value], machine: NoisyMachine) -> Observation:
        truth, slowdown = self._behaviour(_row(assignments)), machine.slowdown()
        usage = {
            name: ResourceUsage(
                "cpu" if name.endswith("cpu") else "memory",
                min(used[0] * machine.usage_factor(name), float(assignments[name])),
                bool(truth.short[name][0]),
            )
            for name, used in truth.used.items()
        }
        latency = float(truth.latency[0]) * slowdown
        values = {"cost": self.cost(assignments), "latency": latency, "error_rate": 0.0}
        return Observation(assignments, None if truth.failed[0] else values, usage=usage)

    def cost(self, assignments: Mapping[str, Value]) -> float:
        return float(_cost(_row(assignments))[0])

    def holds(self, assignments: Mapping[str, Value]) -> bool:
        """Whether it truly runs, within the latency bound."""
        truth = self._behaviour(_row(assignments))
        return bool(~truth.failed[0] & (truth.latency[0] <= self._bound))

    @cached_property
    def optimum(self) -> float:
        """The least cost within the bound and with memory's headroom, over a fine grid."""
        best = np.inf
        others = [p for p in self.experiment.spec.parameters if p.name not in _RESOURCES]
        levels = [p.values or np.arange(p.min, p.max + 1, p.step or 1) for p in others]
        shares = np.geomspace(1.1, 8, 32)
        memories = np.geomspace(150, 2048, 40 if self.runtime == "jvm" else 1)
        cpu, sidecar, memory = np.meshgrid(shares, shares[::2], memories, sparse=True)
        for chosen in product(*levels):
            v = {p.name: np.array([value]) for p, value in zip(others, chosen, strict=True)}
            v = {**_row(self.baseline), **v, "memory": memory}
            used = self._behaviour(v).used
            v |= {name: used[name] * (1 + HEADROOM / 100) for name in ("sidecar_memory", "memory")}
            if self.runtime == "jvm":
                v["memory"] = memory
            v["cpu"] = np.maximum(used["cpu"] * cpu, self._start_up_cpu)
            v["sidecar_cpu"] = np.maximum(used["sidecar_cpu"] * sidecar, 10)
            truth = self._behaviour(v)
            roomy = truth.used["memory"] * (1 + HEADROOM / 100) <= v["memory"] + 1e-6
            safe = ~truth.failed & roomy & (truth.latency <= self._bound)
            best = min(best, np.where(safe, _cost(v), np.inf).min())
        return float(best)

    @cached_property
    def _bound(self) -> float:
        return float(self._behaviour(_row(self.baseline)).latency[0]) * (1 + SLOWDOWN / 100)

    def _behaviour(self, v: Columns) -> Behaviour:
        work, waiting, memory, out_of_heap = self._runtime(v)
        used = {
            "cpu": 5 + work * self._load / v["replicas"],
            "memory": memory,
            "sidecar_cpu": 2 + self._proxy_load / v["replicas"],
            "sidecar_memory": self._proxy_memory * (1 + 0.5 / v["replicas"]),
        }
        app, proxy = (
            _throttling(used[name] / v[name], knee)
            for name, knee in zip(("cpu", "sidecar_cpu"), self._knees, strict=True)
        )
        slow_start = v["cpu"] < self._start_up_cpu
        short = {
            "cpu": (app > 0.15) | slow_start,
            "memory": (memory > v["memory"]) | out_of_heap,
            "sidecar_cpu": proxy > 0.15,
            "sidecar_memory": used["sidecar_memory"] > v["sidecar_memory"],
        }
        latency = 6 + 12 * work * (1 + app) + 2 + 8 * proxy + waiting
        failed = short["memory"] | short["sidecar_memory"] | slow_start | (latency > 2000)
        return Behaviour(latency, used, short, failed)

    def _runtime(self, v: Columns) -> tuple[Array, Array, Array, Array]:
        """The factor on CPU time, the added wait, peak memory, and whether the heap ran out."""
        never, live = np.array([False]), self._live * (0.8 + 0.6 / v["replicas"])
        if self.runtime == "go":
            return 0.9 + 10 / v["gogc"], 0 * live, 15 + live * (1 + v["gogc"] / 100), never
        if self.runtime == "gunicorn":
            busy = self._concurrency / (v["workers"] * v["replicas"])
            memory = 30 + v["workers"] * (20 + self._live / 3)
            return 0.96 + 0.005 * v["workers"], 12 * busy**3, memory, never
        heap = v["memory"] * v["heap_percent"] / 100
        collecting = pick(v["gc"], serial=0.05, parallel=0.06, g1=0.1)
        work = 1 + collecting * live / np.maximum(heap - live, 5)
        pause = pick(v["gc"], serial=3, parallel=2.5, g1=1) * (heap / 512) ** 0.5
        native = 70 + pick(v["gc"], serial=0, parallel=10, g1=40)
        return (
            work,
            pause,
            native + np.minimum(heap, 1.5 * live + self._touched * heap),
            heap < 1.15 * live,
        )


def _throttling(utilisation: Array, knee: float) -> Array:
    """The added share of a request's CPU time. Bursts reach the limit well before the mean does."""
    excess = np.logaddexp(0, 14 * (utilisation - knee)) / 14
    return np.asarray(3 * excess / np.maximum(1 - utilisation, 0.02))


def _cost(v: Columns) -> Array:
    cpu, memory = v["cpu"] + v["sidecar_cpu"], v["memory"] + v["sidecar_memory"]
    return np.asarray(v["replicas"] * (cpu * 0.017 + memory * 0.003))


def _row(assignments: Mapping[str, Value]) -> Columns:
    return {name: np.array([value]) for name, value in assignments.items()}
