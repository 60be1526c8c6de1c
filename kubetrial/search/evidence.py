"""What repeated runs prove: means with intervals, and a verdict against the baseline.

Only confirmation runs count as proof. The search's own measurement of a winner is biased, because
luck is part of why it won.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy import stats

from kubetrial.search.observations import Observation, direction, is_needed
from kubetrial.search.recommendation import Estimate, Verdict
from kubetrial.spec import Experiment, Metric

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Sample:
    """The measurements of one metric under one configuration."""

    mean: float
    runs: int
    error: float | None
    """The standard error of the mean, if anything tells it."""
    freedom: float
    """The error's degrees of freedom."""

    def estimate(self) -> Estimate:
        if self.error is None:
            return Estimate(mean=self.mean, low=None, high=None, runs=self.runs)
        margin = self.error * float(stats.t.ppf((1 + _CONFIDENCE) / 2, self.freedom))
        low, high = self.mean - margin, self.mean + margin
        return Estimate(mean=self.mean, low=low, high=high, runs=self.runs)

    def differs_from(self, other: "Sample") -> bool:
        """Welch's test, two-sided."""
        if self.error is None or other.error is None or math.isclose(self.mean, other.mean):
            return False
        error = math.hypot(self.error, other.error)
        if error == 0:
            return True
        spread = (self.error / error) ** 4 / self.freedom + (
            other.error / error
        ) ** 4 / other.freedom
        needed = stats.t.ppf((1 + _CONFIDENCE) / 2, 1 / spread if spread else math.inf)
        return bool(abs(self.mean - other.mean) > needed * error)


class Evidence:
    """The runs of one configuration. `exact` names the metrics that are known to have no noise."""

    def __init__(
        self, experiment: Experiment, runs: Sequence[Observation], exact: frozenset[str]
    ) -> None:
        self._experiment = experiment
        self.runs = len(runs)
        self.failures = sum(run.values is None for run in runs)
        self.samples = {
            metric.name: _sample(metric, measured, metric.name in exact)
            for metric in experiment.spec.metrics
            if (measured := [run for run in runs if math.isfinite(run.value(metric))])
        }

    def estimates(self) -> dict[str, Estimate]:
        return {name: sample.estimate() for name, sample in self.samples.items()}

    def holds(self) -> bool:
        """Whether every run succeeded, and every mean is within its bounds."""
        return not self.failures and all(
            metric.name in self.samples and metric.within_bounds(self.samples[metric.name].mean)
            for metric in filter(is_needed, self._experiment.spec.metrics)
        )

    def fault(self) -> str:
        """In words, how the configuration is unfit by more than noise explains, if it is."""
        if self.failures * 2 > self.runs:
            return "fails"
        for metric in self._experiment.spec.metrics:
            sample = self.samples.get(metric.name)
            if sample and not metric.within_bounds(sample.mean):
                bounds = [
                    Sample(b, 1, 0, math.inf) for b in (metric.min, metric.max) if b is not None
                ]
                if all(map(sample.differs_from, bounds)):
                    return f"breaks the bound on {metric.name}"
        return ""

    def changes(self, baseline: "Evidence", *, better: bool, proven: bool = True) -> list[str]:
        """In words, the objectives that are better, or worse, than the baseline's."""
        found = []
        for metric in self._experiment.objectives:
            new, old = self.samples.get(metric.name), baseline.samples.get(metric.name)
            if new and old and new.mean != old.mean and (new.differs_from(old) or not proven):
                if (direction(metric) * (new.mean - old.mean) < 0) == better:
                    found.append(_change(metric, new.mean, old.mean))
        return found


def compare(candidate: Evidence, baseline: Evidence) -> tuple[Verdict, str]:
    """The verdict on a candidate that held, and a sentence that says it."""
    gains = " and ".join(candidate.changes(baseline, better=True))
    losses = " and ".join(candidate.changes(baseline, better=False))
    if fault := baseline.fault():
        changes = " and ".join(filter(None, [gains, losses]))
        detail = f"; {changes}" if changes else ""
        return (
            "proven gain",
            f"Proven gain: these settings hold where the baseline {fault}{detail}.",
        )
    if gains and losses:
        return "trade-off", f"A trade-off: against the baseline, {gains}, but {losses}."
    if gains:
        return "proven gain", f"Proven gain: against the baseline, {gains}."
    if losses:
        return "no proven gain", f"No proven gain: against the baseline, {losses}."
    return "no proven gain", "No proven gain: noise could explain the difference from the baseline."


def _sample(metric: Metric, runs: Sequence[Observation], exact: bool) -> Sample:
    values = [run.value(metric) for run in runs]
    mean, count = float(statistics.mean(values)), len(values)
    if count > 1:
        return Sample(mean, count, statistics.stdev(values) / math.sqrt(count), count - 1)
    return Sample(mean, 1, 0.0 if exact else runs[0].errors.get(metric.name) or None, math.inf)


def _change(metric: Metric, new: float, old: float) -> str:
    way = "lower" if new < old else "higher"
    if new > 0 and old > 0:
        percent = 100 * abs(new - old) / old
        return f"{metric.name} is {percent:.{0 if percent >= 10 else 1}f}% {way}"
    return f"{metric.name} is {abs(new - old):.3g} {way}"
