"""What an experiment has shown so far, in the terms that a report and a script ask for."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from kubetrial.report.result import observation_of
from kubetrial.report.timing import seconds_by_step
from kubetrial.report.units import Units, is_monthly_cost
from kubetrial.search import Estimate, Recommendation, pareto_front, with_absolute_bounds
from kubetrial.spec import Experiment, Metric
from kubetrial.spec.objects import Object
from kubetrial.store import ExperimentPhase, ExperimentRecord, TrialPhase, TrialRecord, TrialRole


@dataclass(frozen=True)
class Findings:
    """Works out from a round's trials what a report shows: the saving, the front and failures."""

    record: ExperimentRecord
    """With the phase as it really is, which differs from the stored one if the run has died."""
    trials: Sequence[TrialRecord]
    recommendation: Recommendation | None

    @cached_property
    def experiment(self) -> Experiment:
        """The definition, with relative bounds restated from the baseline's trial in the search."""
        searched = [observation_of(t) for t in self.trials if t.role != TrialRole.CONFIRM]
        return with_absolute_bounds(self.record.definition, searched)

    @cached_property
    def units(self) -> Units:
        return Units.of(self.record.definition)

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
        return [
            t for t in self.trials if t.counts and t.role != TrialRole.CONFIRM and not t.requested
        ]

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
            spec = experiment.spec.model_copy(update={"metrics": metrics})
            experiment = experiment.model_copy(update={"spec": spec})
        searched = [
            t
            for t in self.measured
            if t.role != TrialRole.CONFIRM and experiment.admits(t.assignments)
        ]
        return [searched[i] for i in pareto_front(experiment, list(map(observation_of, searched)))]

    @property
    def cost(self) -> Metric | None:
        """The metric that is taken for a price a month."""
        return next(filter(is_monthly_cost, self.experiment.spec.metrics), None)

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
