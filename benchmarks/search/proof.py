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
from benchmarks.search.simulated_cluster import (
    STEADY,
    THIN,
    Fault,
    Load,
    SimulatedCluster,
    as_tune_would,
)
from kubetrial.experiments.tuning.draft import AT_ONCE
from kubetrial.experiments.tuning.draft import BUDGET as BUDGET_OF_TUNE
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
    batches: int
    """How many times a load ran to its end, one after another. That sets the minutes."""


@dataclass(frozen=True)
class CheckOutcome:
    """Holds what one check of a change concluded."""

    proven: bool
    fault_was_seen: bool
    batches: int


def side_by_side(
    seed: int, at_once: int = AT_ONCE, confirm: int = REPEATS, load: Load = STEADY
) -> TuningOutcome:
    """What `tune` runs, on a node whose drift and spikes hit all the pods of a batch."""
    service = Service(seed)
    experiment = as_tune_would(service, at_once=at_once, budget=BUDGET_OF_TUNE)
    run = SimulatedCluster(service, seed, load=load).run(experiment, seed, confirm)
    advice = run.recommendation
    choice = advice.assignments if advice else service.baseline
    return TuningOutcome(
        proven=bool(advice and advice.verdict == "proven gain"),
        holds=service.holds(choice),
        cost=service.cost(choice) / service.optimum,
        search_trials=sum(trial.in_search for trial in run.trials),
        confirmation_runs=sum(trial.role == "confirm" for trial in run.trials),
        batches=run.batches.total(),
    )


def check(
    seed: int,
    fault: Fault | None,
    at_once: int = AT_ONCE,
    confirm: int = REPEATS,
    load: Load = STEADY,
) -> CheckOutcome:
    """What `check` runs, for a change that is sound but for the fault: a sidecar's spare memory."""
    service = Service(seed)
    experiment = as_tune_would(
        service, at_once=at_once, budget=1, candidate={"sidecar_memory": 128}
    )
    run = SimulatedCluster(service, seed, fault, load=load).run(experiment, seed, confirm)
    proven = bool(run.recommendation and run.recommendation.confidence)
    return CheckOutcome(proven, bool(run.struck), run.batches.total())


def with_usage(seed: int, *, quiet: bool = False) -> TuningOutcome:
    """A hand-written experiment with usage and a relative bound, whose runs take turns."""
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
) -> tuple[Assignments, bool, int, int, int]:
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
    proven = bool(advice and advice.verdict == "proven gain")
    return choice, proven, len(searched), len(confirmed), len(searched) + len(confirmed)


def quantiles(values: Sequence[float], form: str) -> str:
    return " / ".join(format(each, form) for each in np.quantile(values, [0.5, 0.9]))


def table(found: Mapping[str, Sequence[TuningOutcome]]) -> str:
    rows = [
        [
            name,
            f"{sum(run.proven and run.holds for run in runs)} of {len(runs)}",
            str(sum(run.proven and not run.holds for run in runs)),
            quantiles([run.cost for run in runs], ".2f"),
            str(sum(run.holds and run.cost <= 1.15 for run in runs)),
            quantiles([run.search_trials for run in runs], ".0f"),
            quantiles([run.confirmation_runs for run in runs], ".0f"),
            quantiles([run.batches for run in runs], ".0f"),
        ]
        for name, runs in found.items()
    ]
    header = ["Case", "Proven saving", "Falsely proven", "Cost ÷ optimum", "Within 15%"]
    header += ["Search trials", "Confirmation runs", "Batches"]
    return markdown_table("Proof: pairs are the median and the 90th percentile", header, rows)


def table_of_checks(seeds: Sequence[int], at_once: int, confirm: int, load: Load) -> str:
    rows = []
    for name, fault in FAULTS.items():
        runs = [check(seed, fault, at_once, confirm, load) for seed in seeds]
        proven = f"{sum(run.proven for run in runs)} of {len(runs)}"
        despite_it = sum(run.proven and run.fault_was_seen for run in runs)
        rows.append(
            [name, proven, str(despite_it), quantiles([run.batches for run in runs], ".0f")]
        )
    header = ["The change has", "Proven", "Proven once that was seen", "Batches"]
    return markdown_table("Checks: pairs are the median and the 90th percentile", header, rows)


FAULTS = {
    "no fault": None,
    "errors in one window of four": Fault("window", "errors"),
    "slowness in one window of four": Fault("window", "latency"),
    "errors in one run of four": Fault("run", "errors"),
    "slowness in one run of four": Fault("run", "latency"),
    "slowness in one request of ten": Fault("request", "latency", chance=0.1),
    "every request 30% slower": Fault("request", "latency", chance=1, factor=1.3),
}
CASES: dict[str, Callable[[int], TuningOutcome]] = {
    "quiet": partial(with_usage, quiet=True),
    "noisy": with_usage,
    "no-usage": without_usage,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the search and its proof together.")
    parser.add_argument("case", choices=["tune", "check", *CASES], help="what is simulated")
    parser.add_argument("--at-once", type=int, default=AT_ONCE, help="for tune and check")
    parser.add_argument("--confirm", type=int, default=REPEATS, help="for tune and check")
    parser.add_argument("--thin", action="store_true", help="for tune and check: a thin load")
    parser.add_argument("--runs", type=int, default=200, help="how many runs")
    parser.add_argument("--practice", action="store_true", help="use the seeds meant for tuning")
    options = parser.parse_args()
    threadpool_limits(1)
    first = FIRST_PRACTICE_SEED if options.practice else FIRST_SEED
    seeds = range(first, first + options.runs)
    load = THIN if options.thin else STEADY
    if options.case == "check":
        print(table_of_checks(seeds, options.at_once, options.confirm, load))
        return
    tune = partial(side_by_side, at_once=options.at_once, confirm=options.confirm, load=load)
    print(table({options.case: list(map(CASES.get(options.case, tune), seeds))}))


if __name__ == "__main__":
    main()
