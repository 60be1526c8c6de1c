"""Scores whole runs, search and proof, on simulated pods: `python -m benchmarks.search.proof`."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.search import held_out, problems
from benchmarks.search.report import markdown_table
from benchmarks.search.services import NoisyMachine, Service
from kubetrial.search import Confirmation, Observation, Optimizer
from kubetrial.spec import Assignments, Experiment

REPEATS, BUDGET, BUDGET_WITHOUT_USAGE = 3, 7, 16
QUIET = 0.015
FIRST_SEED, FIRST_PRACTICE_SEED = 10_000, 0


@dataclass(frozen=True)
class TuningOutcome:
    """Holds the truth about what one run recommended."""

    proven: bool
    holds: bool
    cost: float
    """Over the cheapest safe configuration's."""
    search_trials: int
    """With the baseline."""
    confirmation_runs: int


def with_usage(seed: int, *, quiet: bool = False) -> TuningOutcome:
    """A pod with usage and a bound relative to the baseline. That is what `tune` runs."""
    service = Service(seed)
    machine = NoisyMachine(seed, QUIET, spikes=0) if quiet else NoisyMachine(seed)
    choice, proven, *runs = _tune(
        service.experiment, lambda a: service.run(a, machine), seed, BUDGET
    )
    return TuningOutcome(
        proven, service.holds(choice), service.cost(choice) / service.optimum, *runs
    )


def without_usage(seed: int) -> TuningOutcome:
    """A service of the main benchmark, with a fixed bound. The search spends its budget."""
    workload, machine = held_out.WORKLOADS[seed % len(held_out.WORKLOADS)], NoisyMachine(seed)

    def run(assignments: Assignments) -> Observation:
        values, slowdown = workload.measure(assignments), machine.slowdown()
        return Observation(
            assignments, values and values | {"latency": values["latency"] * slowdown}
        )

    choice, proven, *runs = _tune(
        problems.bounded(workload).experiment, run, seed, BUDGET_WITHOUT_USAGE
    )
    truth = workload.measure(choice)
    holds = truth is not None and truth["latency"] <= workload.bound
    return TuningOutcome(proven, holds, workload.cost(choice) / workload.optimum, *runs)


def _tune(
    experiment: Experiment, run: Callable[[Assignments], Observation], seed: int, budget: int
) -> tuple[Assignments, bool, int, int]:
    optimizer = Optimizer(experiment, seed)
    searched: list[Observation] = []
    while len(searched) < budget and not optimizer.stop_reason():
        searched.append(trial := run(optimizer.ask()))
        optimizer.tell(trial.assignments, trial.values, usage=trial.usage)
    confirmation = Confirmation(experiment, searched, REPEATS, seed)
    confirmed: list[Observation] = []
    while assignments := confirmation.next(confirmed, []):
        confirmed.append(run(assignments))
    advice = confirmation.recommendation(confirmed)
    choice = advice.assignments if advice else experiment.baseline or {}
    return choice, bool(advice and advice.verdict == "proven gain"), len(searched), len(confirmed)


def table(found: Mapping[str, Sequence[TuningOutcome]]) -> str:
    def quantiles(values: Sequence[float], form: str) -> str:
        return " / ".join(format(each, form) for each in np.quantile(values, [0.5, 0.9]))

    rows = [
        [
            name,
            f"{sum(run.proven and run.holds for run in runs)} of {len(runs)}",
            str(sum(run.proven and not run.holds for run in runs)),
            quantiles([run.cost for run in runs], ".2f"),
            str(sum(run.holds and run.cost <= 1.15 for run in runs)),
            quantiles([run.search_trials for run in runs], ".0f"),
            quantiles([run.confirmation_runs for run in runs], ".0f"),
            str(sum(run.search_trials + run.confirmation_runs <= 12 for run in runs)),
        ]
        for name, runs in found.items()
    ]
    header = ["Case", "Proven saving", "Falsely proven", "Cost ÷ optimum", "Within 15%"]
    header += ["Search trials", "Confirmation runs", "At most 12 runs"]
    return markdown_table("Proof: pairs are the median and the 90th percentile", header, rows)


CASES: dict[str, Callable[[int], TuningOutcome]] = {
    "quiet": partial(with_usage, quiet=True),
    "noisy": with_usage,
    "no-usage": without_usage,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the search and its proof together.")
    parser.add_argument("case", choices=CASES, help="the machine, and what trials report")
    parser.add_argument("--runs", type=int, default=200, help="how many runs")
    parser.add_argument("--practice", action="store_true", help="use the seeds meant for tuning")
    options = parser.parse_args()
    threadpool_limits(1)
    first = FIRST_PRACTICE_SEED if options.practice else FIRST_SEED
    seeds = range(first, first + options.runs)
    print(table({options.case: list(map(CASES[options.case], seeds))}))


if __name__ == "__main__":
    main()
