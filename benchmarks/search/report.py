"""The results as Markdown tables and as a plot."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.search.contenders import OURS, PEERS
from benchmarks.search.measures import Advice, Comparison
from benchmarks.search.speed import Usage

_SHOWN = (14, 27, 40)


def comparison_table(comparison: Comparison) -> str:
    header = ["Optimiser", *(f"Trial {n}" for n in _SHOWN), "Matches by", *comparison.problems]
    form = "{:.2g}" if comparison.average(OURS)[-1] < 0.1 else "{:.2f}"
    rows = []
    for name in comparison.scores:
        averages = comparison.average(name)[np.array(_SHOWN) - 1]
        by_problem = comparison.average(name, axes=(1,))[:, -1]
        matches = str(comparison.reaches(name) or "never")
        rows.append([name, *map(form.format, averages), matches, *map(form.format, by_problem)])
    return markdown_table(f"{comparison.title}: {comparison.unit}", header, rows)


def in_flight_table(comparisons: Sequence[Comparison], parallel: str) -> str:
    """How many trials it takes, four at a time, to reach what one at a time reaches."""
    rows = []
    for comparison in comparisons:
        levels = {f"{comparison.best_peer} at 40": comparison.average(comparison.best_peer)[-1]}
        levels |= {f"Its own at {n}": comparison.average(OURS)[n - 1] for n in (10, 15, 20, 25)}
        for label, level in levels.items():
            one, four = comparison.reaches(OURS, level), comparison.reaches(parallel, level)
            ratio = f"{four / one:.2f}" if one and four else "unknown"
            rows.append(
                [comparison.title, label, str(one or "over 40"), str(four or "over 40"), ratio]
            )
    return markdown_table("Trials in flight", ["Search", "Result", "One", "Four", "Ratio"], rows)


def advice_table(found: Mapping[str, Sequence[Advice]]) -> str:
    rows = []
    for name, runs in found.items():
        costs = np.array([run.cost for run in runs])
        rows.append(
            [
                name,
                f"{sum(run.holds for run in runs)} of {len(runs)}",
                f"{np.exp(np.nanmean(np.log(costs))):.2f}",
                f"{sum(run.holds and run.cost <= 1.15 for run in runs)} of {len(runs)}",
                f"{np.mean([run.runs for run in runs]):.1f}",
            ]
        )
    header = ["Choice", "Truly within bound", "Cost ÷ optimum", "Also within 15%", "Extra runs"]
    return markdown_table("Confirmation", header, rows)


def speed_table(found: Mapping[tuple[int, int], Mapping[str, Usage]]) -> str:
    rows = []
    for (trials, parameters), usage in found.items():
        ours, theirs = usage[OURS], usage["Optuna GP"]
        cells = [f"{each.seconds:.3f} s, {each.megabytes:.0f} MB" for each in (ours, theirs)]
        rows.append([str(trials), str(parameters), *cells, f"{ours.seconds / theirs.seconds:.2f}"])
    return markdown_table(
        "One suggestion", ["Trials", "Parameters", OURS, "Optuna GP", "CPU ratio"], rows
    )


def plot(comparisons: Sequence[Comparison], path: Path) -> None:
    from matplotlib.figure import Figure  # late, to keep it out of the measured processes' memory

    figure = Figure(figsize=(4.2 * len(comparisons), 3.8), layout="constrained")
    for axes, comparison in zip(figure.subplots(1, len(comparisons)), comparisons, strict=True):
        for name in (*PEERS, OURS):
            average = comparison.average(name)
            trials, ours = np.arange(1, len(average) + 1), name == OURS
            axes.plot(trials, average, label=name, lw=2.5 if ours else 1.3, c="k" if ours else None)
        axes.axhline(comparison.average(comparison.best_peer)[-1], c="grey", lw=0.8, ls=":")
        axes.set(title=comparison.title, xlabel="Trials", ylabel=comparison.unit)
        axes.spines[["top", "right"]].set_visible(False)
        if comparison.average(OURS)[-1] < 0.1:
            axes.set_yscale("log")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def markdown_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *rows)]
    return "\n".join([f"### {title}", "", lines[0], "|---" * len(header) + "|", *lines[1:], ""])
