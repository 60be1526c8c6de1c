"""The CPU time and memory of one suggestion, each contender in a fresh process of its own."""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.search import problems
from benchmarks.search.contenders import OURS, create
from benchmarks.search.queueing import Array, cpu_time, pressure
from benchmarks.search.runs import search
from benchmarks.search.workload import Columns, Workload, pod
from kubetrial.search import Observation

SIZES = ((40, 10), (400, 20))
"""Trials and parameters."""
_SUGGESTIONS = 5


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    """The peak of the whole process, libraries included."""


def usage(trials: int, parameters: int) -> dict[str, Usage]:
    """Both contenders are told the same trials, which come from a real search."""
    history = search(OURS, problems.bounded(_chain(parameters)), seed=0, trials=trials)
    found = {}
    for name in OURS, "Optuna GP":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found[name] = process.submit(_measure, name, parameters, history).result()
    return found


def _measure(name: str, parameters: int, history: list[Observation]) -> Usage:
    problem = problems.bounded(_chain(parameters))
    optimizer, noise, times = create(name, problem, 0), np.random.default_rng(0), []
    for trial in history:
        optimizer.tell(trial.assignments, None if trial.values is None else dict(trial.values))
    for _ in range(_SUGGESTIONS):
        start = time.process_time()
        assignments = optimizer.ask()
        optimizer.tell(assignments, problem.measure(assignments, noise))
        times.append(time.process_time() - start)
    return Usage(statistics.median(times), _peak_megabytes())


def _peak_megabytes() -> float:
    """From Linux's own count, because `getrusage` would include the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _chain(parameters: int) -> Workload:
    """Services that a request passes in turn, each with a CPU and a memory parameter."""
    names = [f"s{index}_" for index in range(parameters // 2)]

    def model(v: Columns) -> tuple[Array, Array]:
        times, crashes = [], []
        for index, name in enumerate(names):
            used, memory = 150 + 40 * index, v[name + "memory"]
            times.append(cpu_time((2 + index % 3) * pressure(used, memory), 120, v[name + "cpu"]))
            crashes.append(used > memory)
        return np.sum(times, axis=0), np.any(crashes, axis=0)

    pods = [each for name in names for each in pod(name, (3000, 200, 4000), (2048, 128, 4096))]
    return Workload("chain", tuple(pods), model, bound=8.0 * len(names))
