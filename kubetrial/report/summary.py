"""Results in words and short tables, for the terminal and for Prefect alike."""

from collections.abc import Iterable, Mapping

from kubetrial.report.tables import columns_of, row_of
from kubetrial.report.units import Units, labelled, with_unit
from kubetrial.search import ConfirmationRun, Estimate, Recommendation
from kubetrial.spec import Experiment, Value
from kubetrial.store import TrialRecord, TrialRole


def number(value: Value | None) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def told_apart(value: float, bound: float) -> tuple[str, str]:
    """Both as text, with as many more digits as it takes to show that they differ."""
    longer = ((f"{value:.{digits}g}", f"{bound:.{digits}g}") for digits in range(5, 18))
    usual = number(value), number(bound)
    return next((a, b) for a, b in (usual, *longer) if a != b or value == bound)


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def describe(values: Mapping[str, Value]) -> str:
    return ", ".join(f"{name}={number(value)}" for name, value in values.items())


def summarize(trial: TrialRecord) -> str:
    """One line on where a trial stands."""
    title = f"trial {trial.number}" + ("" if trial.role == TrialRole.SEARCH else f" ({trial.role})")
    said = ": ".join(filter(None, (trial.reason, trial.message)))
    outcome = "; ".join(filter(None, (describe(trial.measured), said)))
    return f"{title} {trial.phase}: {describe(trial.assignments)}{outcome and ' -> '}{outcome}"


def trial_table(experiment: Experiment, trials: Iterable[TrialRecord]) -> list[list[str]]:
    """The columns that a person wants to see, header first."""
    rows = [columns_of(experiment), *(row_of(experiment, trial) for trial in trials)]
    return [[number(cell) for cell in (*row[:3], *row[6:-2], row[3])] for row in rows]


def comparison(experiment: Experiment, best: Recommendation) -> list[list[str]]:
    """The recommended settings and their metrics beside the baseline's, header first."""
    today, before = experiment.baseline or {}, best.baseline or {}
    units, rows = Units.of(experiment), [["", "baseline", "best", "change"]]
    for name, value in best.assignments.items():
        both = (number(today.get(name)), number(value))
        rows.append([name, *(with_unit(text, units.parameters[name]) for text in both), ""])
    for name, after in best.values.items():
        both = (_interval(before.get(name)), _interval(after))
        shown = (with_unit(text, units.metrics[name]) for text in both)
        rows.append([name, *shown, _change(best, name)])
    return rows if today else [[row[0], row[2]] for row in rows]


def confirmation_table(experiment: Experiment, best: Recommendation) -> list[list[str]]:
    """Every confirmation run in order, header first, or nothing if there were none."""
    units = Units.of(experiment).metrics
    rows = [["run", "settings", *(labelled(*pair) for pair in units.items()), "note"]]
    for count, run in enumerate(best.runs, 1):
        values = (number((run.values or {}).get(name)) for name in units)
        rows.append([str(count), _whose(run, best), *values, _note(run)])
    return rows if best.runs else []


def _whose(run: ConfirmationRun, best: Recommendation) -> str:
    if run.baseline:
        return "baseline"
    differing = {n: value for n, value in run.assignments.items() if best.assignments[n] != value}
    return f"dropped: {describe(differing)}" if differing else "best"


def _note(run: ConfirmationRun) -> str:
    notes = ["failed"] if run.values is None else []
    notes += [f"{name} broke its bound" for name in run.broken]
    notes += [f"a spike in {name}, left out of its mean" for name in run.spikes]
    if run.seconds_set_aside:
        notes.append(f"{run.seconds_set_aside:g} s left out, as the node was slow")
    return "; ".join(notes)


def _interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    if estimate.low is None or number(estimate.low) == number(estimate.high):
        return number(estimate.mean)
    return f"{number(estimate.mean)} ({number(estimate.low)} to {number(estimate.high)})"


def _change(best: Recommendation, name: str) -> str:
    before, after = (best.baseline or {}).get(name), best.values[name]
    if best.changes.get(name) == "no change":
        return "no change"
    if not before or before.mean in (0, after.mean):
        return ""
    return f"{(after.mean - before.mean) / abs(before.mean):+.0%}"
