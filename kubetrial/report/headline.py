"""The top of a report, in words: what to do, what it saves, and how sure that is."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kubetrial.report.findings import Findings
from kubetrial.report.summary import comparison, confirmation_table, number, span
from kubetrial.report.tables import as_markdown
from kubetrial.report.units import with_unit
from kubetrial.report.usage import usage_table
from kubetrial.spec import Metric
from kubetrial.store import TrialPhase

LOAD_ANNOTATION = "kubetrial.dev/load"
"""On an experiment: its load in words, such as `50 requests a second to /orders`."""


@dataclass(frozen=True)
class Headline:
    """Holds the answer that a report opens with, for any format to lay out."""

    headline: str
    saving: str
    rows: list[list[str]]
    """Settings and metrics beside the baseline's, header first."""
    basis: str
    """What the figures rest on."""
    runs: list[list[str]] = field(default_factory=list)
    """Every confirmation run, header first."""
    usage: list[list[str]] = field(default_factory=list)
    """What the baseline and the recommendation used of what they requested, header first."""

    def as_markdown(self) -> str:
        """For the description of a pull request."""
        blocks = [[[self.headline]], [[self.saving]], self.rows, [[self.basis]]]
        blocks += [self.usage, self.runs]
        return "\n\n".join(as_markdown(block) for block in blocks if block and any(block[0])) + "\n"


def headline_of(findings: Findings) -> Headline:
    if (best := findings.recommendation) is None:
        return Headline(_why_none(findings), "", [], "")
    experiment = findings.record.definition
    rows = comparison(experiment, best)
    units = findings.units.metrics
    bounds = {m.name: _bounds(m, units[m.name]) for m in experiment.spec.metrics}
    if any(bounds.values()):
        column = ["bound", *("" for _ in best.assignments), *map(bounds.__getitem__, best.values)]
        rows = [[*row, cell] for row, cell in zip(rows, column, strict=True)]
    runs = max((estimate.runs for estimate in best.values.values()), default=0)
    basis = f"{'Means of ' if runs > 1 else 'From '}{runs} run{'s' * (runs > 1)} "
    basis += "made after the search" if best.confirmed else "of the search"
    basis += ", with 95% confidence intervals." if runs > 1 else "."
    for name in findings.close_calls:
        basis += f" The interval of {name} reaches past its bound."
    if findings.provisional:
        basis += " The run has not finished, so this may change."
    basis += _load(findings)
    usage = usage_table(experiment, findings.trials, best)
    return Headline(
        best.summary, _saving(findings), rows, basis, confirmation_table(experiment, best), usage
    )


def overview(experiments: Iterable[Findings]) -> list[list[str]]:
    """A row for each experiment, header first."""
    rows = [["name", "namespace", "phase", "trials", "failed", "verdict", "saving a month"]]
    for findings in experiments:
        record, best, saving = findings.record, findings.recommendation, findings.saving
        rows.append(
            [
                record.name,
                record.namespace or "(local)",
                record.phase,
                f"{len(findings.spent)}/{findings.experiment.budget}",
                str(sum(trial.phase == TrialPhase.FAILED for trial in findings.spent)),
                best.verdict if best else "",
                _money(saving.mean) if saving else "",
            ]
        )
    return rows


def _why_none(findings: Findings) -> str:
    decided = [trial for trial in findings.trials if trial.decided]
    if not decided:
        return "No trial has ended yet."
    if findings.measured:
        baseline = ", not even the baseline" if findings.experiment.baseline else ""
        return f"No recommendation: no configuration has held within bounds{baseline}."
    commonest = next(iter(findings.failures), "")
    return f"No recommendation: every trial failed, most often with {commonest}."


def _load(findings: Findings) -> str:
    """How long a run was measured for and, if the file says so, under what."""
    trial = findings.chosen
    if not (trial and trial.start_time and trial.completion_time):
        return ""
    seconds = (trial.completion_time - trial.start_time).total_seconds()
    load = findings.experiment.metadata.annotations.get(LOAD_ANNOTATION)
    return f" A run was measured for {span(seconds)}{f', under {load}' if load else ''}."


def _saving(findings: Findings) -> str:
    if (saving := findings.saving) is None or not saving.mean:
        return ""
    sign, ends = (1 if saving.mean > 0 else -1), (saving.low, saving.high)
    low, high = map(_money, sorted(sign * (saving.mean if end is None else end) for end in ends))
    interval = f" ({low} to {high})" if low != high else ""
    currency = (findings.cost and findings.cost.unit) or ""
    amount = with_unit(f"{_money(abs(saving.mean))}{interval}", currency)
    return f"Saves {amount} a month" if sign > 0 else f"Costs {amount} more a month"


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if abs(amount) >= 0.1 else f"{amount:.2g}"


def _bounds(metric: Metric, unit: str) -> str:
    limits = (("at least", metric.min), ("at most", metric.max))
    words = [with_unit(f"{word} {number(n)}", unit) for word, n in limits if n is not None]
    relative = (("at least", "-", metric.max_decrease), ("at most", "+", metric.max_increase))
    for word, sign, percent in relative:
        if percent is not None:
            margins = [f"{percent:g}%"] if percent else []
            margins += [with_unit(number(metric.tolerance), unit)] if metric.tolerance else []
            words.append(f"{word} baseline {sign} {' or '.join(margins) or 0}")
    return ", ".join(words)
