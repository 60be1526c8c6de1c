"""Compares the search with Optuna on tables of real systems: `python -m benchmarks.search.tables`.

The folder holds `tables.tsv`, with the columns `name` and `objectives`, and a `NAME.csv` for each
row. The peers' slow runs are kept there, in `peers.json`. docs/search.md says where the tables come
from, and who measured them.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.search.contenders import OURS, START_UP
from benchmarks.search.measured_table import TASKS, MeasuredTable, categories
from benchmarks.search.problems import TRIALS
from benchmarks.search.report import markdown_table
from kubetrial.search import Optimizer
from kubetrial.spec import Assignments

PEER_SEEDS = {"random": 3, "tpe": 3, "gp": 2}
Runs = dict[str, dict[str, list[float]]]
"""Each run's `curve`, by `task/table/optimiser/seed`."""


def by_kubetrial(table: MeasuredTable, task: str, seed: int) -> Iterator[Assignments]:
    experiment = table.experiment(task)
    optimizer, names = Optimizer(experiment, seed), [m.name for m in experiment.spec.metrics]
    while True:
        yield (point := optimizer.ask())
        values = table.values[table.nearest(point)].tolist()
        optimizer.tell(point, dict(zip(names, values, strict=False)))


def by_random(table: MeasuredTable, seed: int) -> Iterator[Assignments]:
    others = np.delete(np.arange(len(table.levels)), table.baseline)
    return map(table.point, [table.baseline, *np.random.default_rng(seed).permutation(others)])


def by_optuna(table: MeasuredTable, task: str, seed: int, peer: str) -> Iterator[Assignments]:
    import optuna
    from optuna.distributions import CategoricalDistribution, IntDistribution

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {
        name: CategoricalDistribution(categories(size)) if category else IntDistribution(1, size)
        for (name, size), category in zip(table.sizes.items(), table.categorical, strict=True)
    }
    samplers = {"tpe": optuna.samplers.TPESampler, "gp": optuna.samplers.GPSampler}
    count = 2 if task == "pareto" else 1
    study = optuna.create_study(
        directions=["minimize"] * count,
        sampler=samplers[peer](seed=seed, n_startup_trials=START_UP),
    )
    study.enqueue_trial(table.point(table.baseline))
    while True:
        yield (trial := study.ask(space)).params
        losses = table.losses[table.nearest(trial.params)]
        if task == "bounded":
            trial.set_constraint("bound", float(losses[1] - table.losses[table.bound, 1]))
        study.tell(trial, losses[:count].tolist())


def run(table: MeasuredTable, task: str, optimiser: str, seed: int) -> dict[str, list[float]]:
    if optimiser == OURS:
        points = by_kubetrial(table, task, seed)
    elif optimiser == "random":
        points = by_random(table, seed)
    else:
        points = by_optuna(table, task, seed, optimiser)
    return {"curve": table.curve(task, list(map(table.nearest, islice(points, TRIALS))))}


def measure(folder: Path, seeds: range) -> Runs:
    manifest, saved = pd.read_csv(folder / "tables.tsv", sep="\t"), folder / "peers.json"
    runs: Runs = json.loads(saved.read_text()) if saved.exists() else {}
    tables = [
        MeasuredTable(folder / f"{name}.csv", objectives)
        for name, objectives in zip(manifest["name"], manifest["objectives"], strict=True)
    ]
    cases = [(table, task) for table in tables for task in table.tasks]
    for peer, count in PEER_SEEDS.items():
        for table, task, seed in ((*case, seed) for case in cases for seed in range(count)):
            if (key := f"{task}/{table.name}/{peer}/{seed}") not in runs:
                runs[key] = run(table, task, peer, seed)
                saved.write_text(json.dumps(runs, separators=(",", ":")) + "\n")
    return runs | {
        f"{task}/{table.name}/{OURS}/{seed}": run(table, task, OURS, seed)
        for table, task in cases
        for seed in seeds
    }


def comparison(runs: Runs, task: str) -> str:
    """Mean regret on each table and on all, and the trial that matches the best peer's last."""
    columns = {
        tuple(key.split("/")[1:]): each["curve"]
        for key, each in runs.items()
        if key.startswith(f"{task}/")
    }
    curves = pd.DataFrame(columns).T.groupby(level=[0, 1]).mean()
    means = {name: pd.DataFrame(curves.xs(name)) for name in curves.index.unique(0)}
    means["All"] = curves.groupby(level=1).mean()
    optimisers, rows = [OURS, *PEER_SEEDS], []
    for name, mean in means.items():
        scores = mean.loc[optimisers].to_numpy()
        matched = np.flatnonzero(scores[0] <= scores[1:, -1].min() + 1e-9)
        cells = [" / ".join(f"{score:.3f}" for score in row[[9, 19, 39]]) for row in scores]
        rows.append([name, *cells, str(matched[0] + 1) if len(matched) else "never"])
    title = f"{task}: regret at trials 10 / 20 / 40"
    return markdown_table(title, ["Table", *optimisers, "Matches by"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the search with its peers on tables.")
    parser.add_argument("folder", type=Path, help="the folder with tables.tsv")
    parser.add_argument("--seeds", type=int, default=5, help="how many runs of kubetrial")
    options = parser.parse_args()
    if not (options.folder / "tables.tsv").is_file():
        parser.error(f"{options.folder} has no tables.tsv; docs/search.md says what it holds")
    threadpool_limits(1)
    runs = measure(options.folder, range(options.seeds))
    for task in TASKS:
        if any(key.startswith(f"{task}/") for key in runs):
            print(comparison(runs, task))


if __name__ == "__main__":
    main()
