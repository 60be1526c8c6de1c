"""What an experiment has shown so far, in the terms that a report and a script ask for."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kubetrial.report.observations import observation_of
from kubetrial.report.replay import replay_remarks
from kubetrial.report.summary import comparison, confirmation_table, number, span, trial_table
from kubetrial.report.timing import seconds_by_step
from kubetrial.report.units import Units, labelled, with_unit
from kubetrial.report.usage import usage_lines, usage_table
from kubetrial.report.verdict import Table, Verdict
from kubetrial.report.week import autoscaler_rows, simulated
from kubetrial.search import Estimate, Recommendation, pareto_front, with_absolute_bounds
from kubetrial.spec import Experiment, Metric
from kubetrial.spec.objects import Object
from kubetrial.store import ExperimentPhase, ExperimentRecord, TrialPhase, TrialRecord

_NOT_JUDGED = {
    "baseline fails": "was not judged, as today's settings fail",
    "cluster busy": "was not judged, as the cluster is busy",
    "redeployed": "was not judged, as the workload was redeployed",
}


@dataclass(frozen=True)
class Findings:
    """Works out from a round's trials what a report shows: the saving, the front and failures."""

    record: ExperimentRecord
    """With the phase as it really is, which differs from the stored one if the run has died."""
    trials: Sequence[TrialRecord]
    recommendation: Recommendation | None
    requested: int = 0
    """How many of the last trials were given by the user, if the verdict is to be on just those."""

    @cached_property
    def experiment(self) -> Experiment:
        """The definition, with relative bounds restated from the baseline's trial in the search."""
        searched = [observation_of(t) for t in self.trials if t.in_search]
        return with_absolute_bounds(self.record.definition, searched)

    @cached_property
    def units(self) -> Units:
        return Units.of(self.record.definition)

    @cached_property
    def verdict(self) -> Verdict:
        if self.requested:
            return _verdict_on_requested(self)
        if self.experiment.spec.search.candidate is None:
            return _verdict_of_search(self)
        if self.experiment.spec.scope.canary:
            return _verdict_on_canary(self)
        return _verdict_on_candidate(self)

    @property
    def obstacle(self) -> str:
        """What kept the run from a proof, if that was more than a lack of evidence."""
        decided = [trial for trial in self.trials if trial.decided]
        gave_up = self.record.phase == ExperimentPhase.FAILED and decided
        if not self.record.obstacle and gave_up and decided[-1].lacked_room:
            return "cluster busy"
        return self.record.obstacle

    @property
    def provisional(self) -> bool:
        """Whether the run has yet to reach its conclusion."""
        return self.record.recommendation is None and self.record.phase != ExperimentPhase.COMPLETED

    @cached_property
    def measured(self) -> list[TrialRecord]:
        """The trials with values, within bounds or not."""
        return [trial for trial in self.trials if trial.counts and trial.values]

    @property
    def spent(self) -> list[TrialRecord]:
        """The trials that have used up budget."""
        return [t for t in self.trials if t.counts and t.in_search and not t.requested]

    @cached_property
    def chosen(self) -> TrialRecord | None:
        """The first trial with the recommended settings."""
        best = self.recommendation
        return next((t for t in self.measured if best and t.assignments == best.assignments), None)

    def front(self, objectives: Sequence[Metric] | None = None) -> list[TrialRecord]:
        """The search's trials within bounds that no other beats, by default on the objectives."""
        experiment = self.experiment
        if objectives is not None:
            given = {metric.name: metric for metric in objectives}
            metrics = tuple(given.get(metric.name, metric) for metric in experiment.spec.metrics)
            experiment = experiment.with_spec(metrics=metrics)
        searched = [t for t in self.measured if t.in_search and experiment.admits(t.assignments)]
        return [searched[i] for i in pareto_front(experiment, list(map(observation_of, searched)))]

    @property
    def cost(self) -> Metric | None:
        """The metric that is a price for a month."""
        return next((m for m in self.experiment.spec.metrics if m.role == "monthlyCost"), None)

    @property
    def saving(self) -> Estimate | None:
        """The baseline's cost less the recommendation's."""
        best, name = self.recommendation, self.cost and self.cost.name
        if not (best and best.baseline and name and name in best.baseline and name in best.values):
            return None
        before, after = best.baseline[name], best.values[name]
        mean, runs = before.mean - after.mean, min(before.runs, after.runs)
        was, now = _margins(before), _margins(after)
        if best.assignments == self.experiment.baseline or not (was and now):
            return Estimate(mean=mean, low=None, high=None, runs=runs)
        low, high = mean - math.hypot(was[0], now[1]), mean + math.hypot(was[1], now[0])
        return Estimate(mean=mean, low=low, high=high, runs=runs)

    @property
    def promote_command(self) -> str | None:
        """The command that prints the recommended change, if there is a change."""
        best = self.recommendation
        changes = best and best.assignments != self.experiment.baseline
        return self._command("promote") if changes else None

    @property
    def report_command(self) -> str:
        return self._command("report")

    @property
    def next_commands(self) -> list[str]:
        return list(filter(None, (self.promote_command, self.report_command)))

    def _command(self, verb: str) -> str:
        record = self.record
        where = f"-n {record.namespace}" if record.namespace else "--local"
        return f"kubetrial {verb} {record.name} {where} --round {record.round}"

    @property
    def close_calls(self) -> list[str]:
        """The metrics whose interval, for the recommendation, reaches past a bound."""
        values = self.recommendation.values if self.recommendation else {}
        return [
            metric.name
            for metric in self.record.definition.spec.metrics
            if (estimate := values.get(metric.name))
            and not all(e is None or metric.within_bounds(e) for e in (estimate.low, estimate.high))
        ]

    @cached_property
    def failures(self) -> dict[str, list[TrialRecord]]:
        """By reason, the commonest first."""
        found = defaultdict(list)
        for trial in self.trials:
            if trial.phase == TrialPhase.FAILED:
                found[trial.reason].append(trial)
        return dict(sorted(found.items(), key=lambda item: -len(item[1])))

    def to_object(self) -> Object:
        record, best, saving = self.record, self.recommendation, self.saving
        return {
            **{key: getattr(record, key) for key in ("name", "namespace", "cluster", "round")},
            "phase": record.phase,
            "message": record.message,
            "budget": self.experiment.budget,
            "spent": len(self.spent),
            "failures": {reason: len(trials) for reason, trials in self.failures.items()},
            "recommendation": best and best.model_dump(mode="json"),
            "verdict": self.verdict.to_object(),
            "provisional": self.provisional,
            "monthlySaving": saving and saving.model_dump(mode="json"),
            "pareto": [trial.number for trial in self.front()],
            "seconds": seconds_by_step(self.trials),
        }


def _margins(estimate: Estimate) -> tuple[float, float] | None:
    """How far its interval reaches below the mean, and above."""
    if estimate.low is None or estimate.high is None:
        return None
    return estimate.mean - estimate.low, estimate.high - estimate.mean


def _surroundings(findings: Findings) -> list[str]:
    """What the copies had, and what they had to do without."""
    trial = findings.record.definition.trial
    sentences = trial.sandbox.description() if trial.run_on == "copy" else []
    for record in findings.trials:
        for remark in record.sandbox.remarks() if record.sandbox else ():
            sentences.append(f"{remark[0].upper()}{remark[1:]}.")
    return list(dict.fromkeys(sentences))


def of_a_change(outcome: str) -> str:
    """A verdict's outcome as words that follow "The change"."""
    return _NOT_JUDGED.get(outcome, outcome)


def _verdict_of_search(findings: Findings) -> Verdict:
    experiment, best = findings.record.definition, findings.recommendation
    scope, replay = experiment.spec.scope, replay_remarks(experiment, findings.trials)
    verdict = Verdict(
        outcome="no recommendation",
        summary=_why_none(findings),
        conditions=(*scope.conditions, *_surroundings(findings), *_prices(findings)),
        evidence=(*scope.evidence, *replay.evidence),
        gaps=(*scope.gaps, *replay.gaps, *_unseen_faults(findings)),
        further=scope.further,
    )
    if findings.obstacle:
        verdict = replace(verdict, outcome=findings.obstacle, summary=findings.record.message)
    if best is None or findings.obstacle == "redeployed":
        return verdict
    week = simulated(experiment, best.assignments)
    return replace(
        verdict,
        capacity=week.capacity() if week else (),
        outcome=findings.obstacle or best.verdict,
        proven=best.confidence is not None and best.assignments != experiment.baseline,
        summary=_with_obstacle(findings, best.summary),
        settings=best.assignments,
        saving=_saving(findings),
        comparison=_comparison_with_bounds(findings, best),
        basis=_basis(findings, best),
        usage=usage_table(experiment, findings.trials, best),
        runs=confirmation_table(experiment, best),
    )


def _verdict_on_candidate(findings: Findings) -> Verdict:
    """The verdict on settings that were given, which hold or not whether or not they are a gain."""
    experiment, verdict = findings.experiment, _verdict_of_search(findings)
    own_runs = [trial for trial in findings.trials if trial.assignments != experiment.baseline]
    if verdict.proven:
        outcome, summary = "holds", verdict.summary
    else:
        # Where no run of the change went wrong, it may yet be sound.
        failed = any(trial.reason and trial.counts for trial in own_runs)
        outcome = findings.obstacle or ("does not hold" if failed else "could not be proven")
        summary = findings.record.message or verdict.summary
        troubled = [trial for trial in own_runs or findings.trials if trial.reason]
        if troubled and outcome != "redeployed":
            summary += f" Run {troubled[-1].number}: {_trouble(troubled[-1]).rstrip('.')}."

    workload = experiment.spec.scope.workload
    subject = f" to {workload.kind} {findings.record.namespace}/{workload.name}" if workload else ""
    return replace(
        verdict,
        outcome=outcome,
        summary=summary,
        title=f"The change{subject} {of_a_change(outcome)}",
        saving=verdict.saving if verdict.proven else "",
        runs=_every_run(findings),
    )


def _verdict_on_canary(findings: Findings) -> Verdict:
    """Its two trials served at the same time, so they are always shown side by side."""
    verdict, units = _verdict_on_candidate(findings), findings.units.metrics
    sides = []
    for trial in findings.trials:
        values = {n: with_unit(number(value), units[n]) for n, value in trial.measured.items()}
        sides.append(values | usage_lines([trial]))
    names = dict.fromkeys(name for side in sides for name in side)
    rows = [[name, *(side.get(name, "") for side in sides)] for name in names]
    return replace(
        verdict,
        title=f"{verdict.title} on real traffic",
        summary=findings.record.message or verdict.summary,
        comparison=[["", "control", "candidate"], *rows] if rows else [],
        basis="",
        usage=[],
        runs=[],
    )


def _verdict_on_requested(findings: Findings) -> Verdict:
    """Trials that the user gave ran once each. That proves nothing, whatever a search once did."""
    trials = findings.trials[-findings.requested :]
    failed = [trial for trial in trials if trial.phase == TrialPhase.FAILED]
    kept = sum(trial.phase == TrialPhase.COMPLETED for trial in trials)
    sentences = [f"{kept} of {len(trials)} given trials kept every bound, in one run each."]
    sentences += [f"Trial {trial.number}: {_trouble(trial).rstrip('.')}." for trial in failed]
    return Verdict(
        outcome="given trials failed" if failed else "given trials ran",
        summary=" ".join(sentences),
        runs=trial_table(findings.experiment, trials),
    )


def _with_obstacle(findings: Findings, summary: str) -> str:
    return " ".join(filter(None, (summary, findings.obstacle and findings.record.message)))


def _unseen_faults(findings: Findings) -> list[str]:
    """Says how common a fault in a pod's start could be, and still have missed every run."""
    best = findings.recommendation
    if not (best and best.confidence and findings.experiment.spec.search.side_by_side):
        return []
    starts = sum(run.assignments == best.assignments for run in best.runs)
    share = 1 - (1 - best.confidence) ** (1 / starts)
    return [
        f"These settings were started {starts} times for the proof, so a fault that comes with "
        f"fewer than {share:.0%} of the starts may have been missed; --confirm asks for more."
    ]


def _every_run(findings: Findings) -> Table:
    units = {
        metric.name: findings.units.metrics[metric.name]
        for metric in findings.experiment.spec.metrics
    }
    rows = [["run", "settings", *(labelled(name, unit) for name, unit in units.items()), "note"]]
    for trial in findings.trials:
        values = [number(trial.measured.get(name)) for name in units]
        settings = "today" if trial.assignments == findings.experiment.baseline else "proposed"
        rows.append([str(trial.number), settings, *values, _trouble(trial)])
    return rows


def _trouble(trial: TrialRecord) -> str:
    return ": ".join(filter(None, (trial.reason, trial.message)))


def _comparison_with_bounds(findings: Findings, best: Recommendation) -> Table:
    experiment = findings.record.definition
    rows, units = comparison(experiment, best), findings.units.metrics
    bounds = {m.name: _bounds(m, units[m.name]) for m in experiment.spec.metrics}
    derived, after_settings = (
        autoscaler_rows(experiment, best.assignments),
        len(best.assignments) + 1,
    )
    rows[after_settings:after_settings] = derived
    if not any(bounds.values()):
        return rows
    unbounded = [""] * (len(best.assignments) + len(derived))
    column = ["bound", *unbounded, *(bounds[name] for name in best.values)]
    return [[*row, cell] for row, cell in zip(rows, column, strict=True)]


def _basis(findings: Findings, best: Recommendation) -> str:
    """Says how many runs the means rest on, how long each was, and under what load."""
    counts = sorted({estimate.runs for estimate in best.values.values()})
    when = "made after the search" if best.confirmed else "of the search"
    if counts[-1:] in ([], [1]):
        sentences = [f"From 1 run {when}."]
    else:
        runs = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
        sentences = [f"Means of {runs} runs {when}, with 95% confidence intervals."]
    baseline_runs = max((estimate.runs for estimate in (best.baseline or {}).values()), default=0)
    if baseline_runs and baseline_runs not in counts:
        sentences.append(f"The baseline's figures are from {baseline_runs}.")
    sentences += [
        f"The interval of {name} reaches past its bound." for name in findings.close_calls
    ]
    if findings.provisional:
        sentences.append("The run has not finished, so this may change.")

    trial = findings.chosen
    if trial and trial.start_time and trial.completion_time:
        load = trial.load or findings.experiment.trial.load
        measured = (trial.completion_time - trial.start_time).total_seconds()
        seconds = load.seconds if load and load.seconds else measured
        under = f", under {load.description}" if load else ""
        sentences.append(f"A run was measured for {span(seconds)}{under}.")
    return " ".join(sentences)


def _prices(findings: Findings) -> list[str]:
    costs = [metric.cost for metric in findings.experiment.spec.metrics if metric.cost]
    return [f"The cost is what the pods reserve, at {cost.prices}." for cost in costs]


def _why_none(findings: Findings) -> str:
    decided = [trial for trial in findings.trials if trial.decided]
    if not decided:
        return "No trial has ended yet."
    if findings.measured:
        baseline = ", not even the baseline" if findings.experiment.baseline else ""
        return f"No recommendation: no configuration has held within bounds{baseline}."
    commonest = next(iter(findings.failures), "")
    return f"No recommendation: every trial failed, most often with {commonest}."


def _saving(findings: Findings) -> str:
    if (saving := findings.saving) is None or not saving.mean:
        return ""
    sign, ends = (1 if saving.mean > 0 else -1), (saving.low, saving.high)
    low, high = map(_money, sorted(sign * (saving.mean if end is None else end) for end in ends))
    interval = f" ({low} to {high})" if low != high else ""
    currency = (findings.cost.unit or findings.cost.shown_unit) if findings.cost else ""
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
