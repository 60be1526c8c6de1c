"""Each measurement that the benchmark makes, over a set of problems and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.search import problems
from benchmarks.search.contenders import OURS, PEERS
from benchmarks.search.problems import Problem
from benchmarks.search.queueing import Array
from benchmarks.search.runs import curve, search, tried
from benchmarks.search.workload import Workload
from kubetrial.search import Confirmation, Observation, best_observed
from kubetrial.spec import Assignments

REPEATS = 3


@dataclass(frozen=True)
class Comparison:
    title: str
    unit: str
    problems: list[str]
    scores: dict[str, Array]
    """For each contender: problems by seeds by trials."""
    lower_is_better: bool

    def average(self, contender: str, axes: tuple[int, ...] = (0, 1)) -> Array:
        """Ratios, which are better when lower, are averaged geometrically."""
        scores = self.scores[contender]
        if self.lower_is_better:
            return np.asarray(np.exp(np.log(scores).mean(axis=axes)))
        return np.asarray(scores.mean(axis=axes))

    @property
    def best_peer(self) -> str:
        return min(PEERS, key=lambda peer: self._sign * self.average(peer)[-1])

    def reaches(self, contender: str, level: float | None = None) -> int | None:
        """The first trial at which the average is as good as `level`, or the best peer's last."""
        level = self.average(self.best_peer)[-1] if level is None else level
        reached = self._sign * self.average(contender) <= self._sign * level
        return int(np.argmax(reached)) + 1 if reached.any() else None

    @property
    def _sign(self) -> int:
        return 1 if self.lower_is_better else -1


def scores(form: str, posed: Sequence[Problem], seeds: range) -> dict[str, Array]:
    return {
        name: np.array([[curve(p, tried(name, form, p, seed)) for seed in seeds] for p in posed])
        for name in (*PEERS, OURS)
    }


def our_scores(posed: Sequence[Problem], seeds: range, in_flight: int = 1) -> Array:
    def run(problem: Problem, seed: int) -> Array:
        trials = search(OURS, problem, seed, in_flight)
        return curve(problem, [dict(trial.assignments) for trial in trials])

    return np.array([[run(problem, seed) for seed in seeds] for problem in posed])


@dataclass(frozen=True)
class Advice:
    """The truth about one recommended configuration."""

    holds: bool
    cost: float
    """Over the optimum. NaN if nothing was recommended."""
    runs: int


def advice(workload: Workload, seed: int) -> tuple[Advice, Advice]:
    """What one search recommends after confirmation, and what its best-looking trial was."""
    problem = problems.bounded(workload)
    searched = search(OURS, problem, seed)
    confirmation = Confirmation(problem.experiment, searched, REPEATS, seed)
    noise = np.random.default_rng([seed, 2])
    confirmed: list[Observation] = []
    while assignments := confirmation.next(confirmed, []):
        confirmed.append(Observation(assignments, problem.measure(assignments, noise)))
    recommendation = confirmation.recommendation(confirmed)
    luckiest = best_observed(problem.experiment, searched)
    return (
        _judged(workload, recommendation.assignments if recommendation else None, len(confirmed)),
        _judged(workload, None if luckiest is None else dict(searched[luckiest].assignments), 0),
    )


def _judged(workload: Workload, assignments: Assignments | None, runs: int) -> Advice:
    truth = workload.measure(assignments) if assignments else None
    if truth is None:
        return Advice(False, np.nan, runs)
    return Advice(truth["latency"] <= workload.bound, truth["cost"] / workload.optimum, runs)
