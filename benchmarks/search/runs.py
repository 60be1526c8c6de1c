"""Run one search against a simulated cluster. The peers' slow runs are kept on disk."""

import heapq
import json
from pathlib import Path

import numpy as np

from benchmarks.search.contenders import OURS, create
from benchmarks.search.problems import TRIALS, Problem
from benchmarks.search.queueing import Array
from kubetrial.search import Observation
from kubetrial.spec import Assignments

CACHE = Path(__file__).parent / ".peers_cache"


def search(
    contender: str, problem: Problem, seed: int, in_flight: int = 1, trials: int = TRIALS
) -> list[Observation]:
    """The trials in the order that they started. Their lengths vary, so they end out of order."""
    optimizer = create(contender, problem, seed)
    noise, clock = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
    observations: list[Observation] = []
    running: list[tuple[float, int]] = []
    now = 0.0
    for number in range(trials):
        if len(running) == in_flight:
            now, finished = heapq.heappop(running)
            done = observations[finished]
            optimizer.tell(done.assignments, None if done.values is None else dict(done.values))
        assignments = optimizer.ask()
        observations.append(Observation(assignments, problem.measure(assignments, noise)))
        heapq.heappush(running, (now + clock.uniform(0.5, 1.5), number))
    return observations


def tried(contender: str, form: str, problem: Problem, seed: int) -> list[Assignments]:
    path = CACHE / form / contender / f"{problem.name} {seed}.json"
    if path.exists():
        return list(json.loads(path.read_text()))
    found = [dict(trial.assignments) for trial in search(contender, problem, seed)]
    if contender != OURS:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(found))
    return found


def curve(problem: Problem, trials: list[Assignments]) -> Array:
    """The score after each trial."""
    outcomes = [problem.truth(assignments) for assignments in trials]
    return np.array([problem.score(outcomes[: count + 1]) for count in range(len(outcomes))])
