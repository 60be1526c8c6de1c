"""Run the whole benchmark, and print its tables: `python -m benchmarks.search`."""

import argparse
import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.search import held_out, practice, problems, report, speed, textbook
from benchmarks.search.contenders import OURS
from benchmarks.search.measures import Comparison, advice, our_scores, scores
from benchmarks.search.problems import Problem
from benchmarks.search.queueing import Array
from benchmarks.search.workload import Workload

_MEASURED = f"{OURS}, cost measured"
_ANONYMOUS = f"{OURS}, names hidden"
_PARALLEL = f"{OURS}, four in flight"
_SEEDS, _RECOMMENDATIONS = 5, 100

show = partial(print, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare kubetrial's search with its peers.")
    parser.add_argument("--practice", action="store_true", help="use the problems meant for tuning")
    parser.add_argument("--plot", type=Path, help="write the plot to this file")
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # for torch, and children
    threadpool_limits(1)

    workloads = practice.WORKLOADS if options.practice else held_out.WORKLOADS
    functions = textbook.PRACTICE if options.practice else textbook.HELD_OUT
    first_seed = 0 if options.practice else 1000
    comparisons = _compare(workloads, functions, range(first_seed, first_seed + _SEEDS))
    for comparison in comparisons:
        show(report.comparison_table(comparison))
    show(report.in_flight_table(comparisons[:2], _PARALLEL))
    if options.plot:
        report.plot(comparisons, options.plot)

    seeds = range(first_seed, first_seed + math.ceil(_RECOMMENDATIONS / len(workloads)))
    confirmed, luckiest = zip(*(advice(w, seed) for w in workloads for seed in seeds), strict=True)
    show(report.advice_table({"Recommendation": confirmed, "Best-looking trial": luckiest}))
    show(report.speed_table({size: speed.usage(*size) for size in speed.SIZES}))


def _compare(
    workloads: Sequence[Workload], functions: Sequence[textbook.Function], seeds: range
) -> list[Comparison]:
    def on_workloads(pose: Callable[..., Problem]) -> dict[str, Array]:
        posed = [pose(workload) for workload in workloads]
        return scores(pose.__name__, posed, seeds) | {
            _MEASURED: our_scores([pose(workload, formula=False) for workload in workloads], seeds),
            _ANONYMOUS: our_scores([problems.anonymous(problem) for problem in posed], seeds),
            _PARALLEL: our_scores(posed, seeds, in_flight=4),
        }

    names = [workload.name for workload in workloads]
    bounded, pareto = on_workloads(problems.bounded), on_workloads(problems.pareto)
    minima = scores("textbook", [problems.textbook(function) for function in functions], seeds)
    return [
        Comparison("Bounded", "cost ÷ optimum", names, bounded, lower_is_better=True),
        Comparison("Pareto", "share of the true hypervolume", names, pareto, lower_is_better=False),
        Comparison("Textbook", "regret", [f.name for f in functions], minima, lower_is_better=True),
    ]


if __name__ == "__main__":
    main()
