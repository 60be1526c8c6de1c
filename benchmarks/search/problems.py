"""Workloads and functions, posed as experiments and scored on their noise-free values."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from benchmarks.search.queueing import Array
from benchmarks.search.textbook import Function
from benchmarks.search.workload import TIMEOUT, Workload
from kubetrial.spec import Experiment, ExperimentSpec, Metadata, Metric, Parameter, Value

TRIALS = 40
NOISE = 0.05
"""The standard deviation of log latency."""
SLOWEST = 4.0
"""Hypervolume counts latencies up to this multiple of the bound, and costs up to the baseline's."""
SOLVED = 1e-4
"""A smaller regret than this counts as this."""

Values = dict[str, float]
Outcomes = Sequence[Values | None]


@dataclass(frozen=True)
class Problem:
    name: str
    experiment: Experiment
    truth: Callable[[Mapping[str, Value]], Values | None]
    score: Callable[[Outcomes], float]
    """How good a set of trials is, from their true values."""
    logged: bool = True
    """Whether peers are given the logarithms of the values."""
    timed_out: Callable[[Mapping[str, Value]], Values] | None = None
    """What to tell a peer of a failed trial, if it cannot learn from a failure as such."""

    def measure(self, assignments: Mapping[str, Value], rng: np.random.Generator) -> Values | None:
        values, noise = self.truth(assignments), float(rng.lognormal(0, NOISE))
        if values and "latency" in values:
            values["latency"] *= noise
        return values


def bounded(workload: Workload, *, formula: bool = True) -> Problem:
    """The cheapest configuration within the latency bound, scored as cost over the optimum."""

    def score(outcomes: Outcomes) -> float:
        costs = [o["cost"] for o in outcomes if o and o["latency"] <= workload.bound]
        return min(costs) / workload.optimum

    latency = Metric(name="latency", minimize=True, optimize=False, max=workload.bound, query="0")
    return _posed(workload, latency, score, formula)


def pareto(workload: Workload, *, formula: bool = True) -> Problem:
    """Cost against latency, scored as a share of the true front's hypervolume."""

    def score(outcomes: Outcomes) -> float:
        points = np.array([(o["cost"], o["latency"]) for o in outcomes if o])
        return _hypervolume(workload, points) / _whole_hypervolume(workload)

    return _posed(workload, Metric(name="latency", minimize=True, query="0"), score, formula)


def textbook(function: Function) -> Problem:
    """A minimum with no baseline, scored as regret over that of the median random point."""
    parameters = tuple(
        Parameter(name=f"x{i}", min=low, max=high, type="float")
        for i, (low, high) in enumerate(function.ranges)
    )
    low, high = np.transpose(function.ranges)
    points = np.random.default_rng(0).uniform(low, high, (2000, len(low)))
    typical = float(np.median([function.formula(x) for x in points])) - function.minimum

    def truth(assignments: Mapping[str, Value]) -> Values:
        return {"y": float(function.formula(np.array([assignments[p.name] for p in parameters])))}

    def score(outcomes: Outcomes) -> float:
        return max((min(o["y"] for o in outcomes if o) - function.minimum) / typical, SOLVED)

    metric = Metric(name="y", minimize=True, query="0")
    experiment = _experiment(parameters, (metric,))
    return Problem(function.name, experiment, truth, score, logged=function.steep)


def anonymous(problem: Problem) -> Problem:
    """The same problem, with parameters whose names say nothing of CPU, memory or replicas."""
    spec = problem.experiment.spec
    hidden = {parameter.name: f"x{i}" for i, parameter in enumerate(spec.parameters)}

    def hide(query: str) -> str:
        return re.sub(r"(?<=values\.)\w+", lambda name: hidden[name[0]], query)

    def truth(assignments: Mapping[str, Value]) -> Values | None:
        return problem.truth({name: assignments[alias] for name, alias in hidden.items()})

    parameters = tuple(p.model_copy(update={"name": hidden[p.name]}) for p in spec.parameters)
    metrics = tuple(m.model_copy(update={"query": hide(m.query)}) for m in spec.metrics)
    return replace(
        problem, experiment=_experiment(parameters, metrics), truth=truth, timed_out=None
    )


def _posed(
    workload: Workload, latency: Metric, score: Callable[[Outcomes], float], formula: bool
) -> Problem:
    """Without `formula`, the optimiser has only the measured costs to go by."""
    cost = Metric(name="cost", minimize=True, query=workload.cost_template if formula else "0")
    experiment = _experiment(workload.parameters, (cost, latency))

    def timed_out(assignments: Mapping[str, Value]) -> Values:
        return {"cost": workload.cost(assignments), "latency": TIMEOUT * workload.bound}

    return Problem(workload.name, experiment, workload.measure, score, timed_out=timed_out)


def _experiment(parameters: tuple[Parameter, ...], metrics: tuple[Metric, ...]) -> Experiment:
    spec = ExperimentSpec(parameters=parameters, metrics=metrics, budget=TRIALS)
    return Experiment(metadata=Metadata(name="benchmark"), spec=spec)


@cache
def _whole_hypervolume(workload: Workload) -> float:
    return _hypervolume(workload, workload.front)


def _hypervolume(workload: Workload, points: Array) -> float:
    """The area that the points dominate, on logarithmic axes."""
    reference = (workload.baseline_cost, SLOWEST * workload.bound)
    gains = np.maximum(np.log(reference) - np.log(points), 0)
    savings, speeds = gains[np.argsort(-gains[:, 0])].T
    return float(savings @ np.diff(np.maximum.accumulate(speeds), prepend=0))
