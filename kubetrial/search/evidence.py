"""What repeated runs prove: means with intervals, and a verdict against the baseline.

Only confirmation runs count towards a mean. The search's own measurement of a winner is biased,
because luck is part of why it won. It can still show how much the metric varies from run to run.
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
    least: float = -math.inf
    """The lowest value that the metric has taken in any trial."""

    def estimate(self) -> Estimate:
        if self.error is None:
            return Estimate(mean=self.mean, low=None, high=None, runs=self.runs)
        margin = self.error * _deviations(self.freedom)
        if self._varies_by_factors:
            factor = math.exp(margin / self.mean)
            low, high = self.mean / factor, self.mean * factor
        else:
            floor = 0.0 if self.least >= 0 else -math.inf
            low, high = max(self.mean - margin, floor), self.mean + margin
        return Estimate(mean=self.mean, low=low, high=high, runs=self.runs)

    def differs_from(self, other: "Sample") -> bool:
        """Welch's test, two-sided, on the same scale as the intervals."""
        if self.error is None or other.error is None or math.isclose(self.mean, other.mean):
            return False
        gap, ours, theirs = self.mean - other.mean, self.error, other.error
        if self._varies_by_factors and other._varies_by_factors:
            gap = math.log(self.mean) - math.log(other.mean)
            ours, theirs = ours / self.mean, theirs / other.mean
        error = math.hypot(ours, theirs)
        if error == 0:
            return True
        spread = (ours / error) ** 4 / self.freedom + (theirs / error) ** 4 / other.freedom
        return abs(gap) > error * _deviations(1 / spread if spread else math.inf)

    @property
    def _varies_by_factors(self) -> bool:
        """Noise multiplies a positive metric, such as a time, and so never takes it below 0."""
        return self.least > 0 and self.error is not None and self.error < self.mean


@dataclass(frozen=True)
class Background:
    """What the search showed of the metrics' nature."""

    searched: Sequence[Observation]
    exact: frozenset[str]
    """The names of the metrics that are computed, and so have no noise."""

    def sample(self, metric: Metric, runs: Sequence[Observation]) -> Sample:
        values = _values(metric, runs)
        error, freedom = self._error(metric, runs)
        least = min(values + _values(metric, self.searched))
        return Sample(float(statistics.mean(values)), len(values), error, freedom, least)

    def _error(self, metric: Metric, runs: Sequence[Observation]) -> tuple[float | None, float]:
        """The standard error of the runs' mean, and its degrees of freedom."""
        first, values = runs[0], _values(metric, runs)
        if len(runs) == 1:
            if metric.name in self.exact:
                return 0.0, math.inf
            if reported := first.errors.get(metric.name):
                return reported, math.inf
            alike = [o for o in self.searched if o.assignments == first.assignments]
            values += _values(metric, [o for o in alike if o is not first])
        if len(values) == 1:
            return None, math.inf
        return statistics.stdev(values) / math.sqrt(len(runs)), len(values) - 1


class Evidence:
    """The runs of one configuration."""

    def __init__(
        self, experiment: Experiment, runs: Sequence[Observation], background: Background
    ) -> None:
        self._experiment = experiment
        self.runs = len(runs)
        self.failures = sum(run.values is None for run in runs)
        self.samples = {
            metric.name: background.sample(metric, measured)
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
                bounds = [bound for bound in (metric.min, metric.max) if bound is not None]
                if all(sample.differs_from(Sample(b, 1, 0, math.inf, least=b)) for b in bounds):
                    return f"breaks the bound on {metric.name}"
        return ""

    def changes(self, baseline: "Evidence", *, better: bool, proven: bool = True) -> list[str]:
        """In words, the objectives that are better, or worse, than the baseline's."""
        found = []
        for metric in self._experiment.objectives:
            new, old = self.samples.get(metric.name), baseline.samples.get(metric.name)
            if not (new and old):
                continue
            gain = direction(metric) * (old.mean - new.mean)
            if (gain > 0 if better else gain < 0) and (not proven or new.differs_from(old)):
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
    seen = " and ".join(candidate.changes(baseline, better=True, proven=False))
    what = f"against the baseline, {seen}, but" if seen else "the baseline fell short, but"
    return "no proven gain", f"No proven gain: {what} noise could explain that."


def _values(metric: Metric, runs: Sequence[Observation]) -> list[float]:
    return [value for run in runs if math.isfinite(value := run.value(metric))]


def _deviations(freedom: float) -> float:
    """How many standard errors the confidence interval spans on either side."""
    return float(stats.t.ppf((1 + _CONFIDENCE) / 2, freedom))


def _change(metric: Metric, new: float, old: float) -> str:
    way = "lower" if new < old else "higher"
    if new > 0 and old > 0:
        percent = 100 * abs(new - old) / old
        return f"{metric.name} is {percent:.{0 if percent >= 10 else 1}f}% {way}"
    return f"{metric.name} is {abs(new - old):.3g} {way}"
