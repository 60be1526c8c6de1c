"""Judges one candidate on its confirmation runs: do its bounds hold, and does it beat the baseline?

`evidence` does the statistics. This module asks it about each bound and each objective, and puts
the answers in words.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean

from kubetrial.search.evidence import Margin, MetricEvidence
from kubetrial.search.memory_growth import Soak
from kubetrial.search.observations import (
    Observation,
    direction,
    lacks_headroom,
    relative_limit,
    todays_floor,
)
from kubetrial.search.recommendation import Direction, Estimate
from kubetrial.search.side_by_side import controls_of
from kubetrial.search.stopping import expected_batches
from kubetrial.spec import Assignments, Experiment, Metric

_TOO_NOISY = 0.1
"""The baseline's variation from run to run at which noise gets the blame for a lack of proof."""
_SATURATED = 0.85
"""A container whose mean use is this share of its CPU limit has more work than it can do."""


@dataclass(frozen=True)
class ProofRules:
    """Holds what stays the same for every candidate of one confirmation."""

    experiment: Experiment
    searched: Sequence[Observation]
    exact: Collection[str]
    """The names of the metrics that are computed, and so have no noise."""
    repeats: int
    """The fewest runs that prove a candidate."""
    soak: Soak | None = None

    @property
    def headroom(self) -> float:
        return self.experiment.spec.search.memory_headroom


class CandidateComparison:
    """Says what the confirmation runs so far show about one configuration."""

    def __init__(
        self, rules: ProofRules, assignments: Assignments, confirmed: Sequence[Observation]
    ) -> None:
        self._rules, self._confirmed = rules, confirmed
        self._metrics, self._baseline = rules.experiment.spec.metrics, rules.experiment.baseline
        self.assignments = assignments
        self.runs = [run for run in confirmed if run.assignments == assignments]
        controls = controls_of(rules.experiment, confirmed)
        own = [position for position, run in enumerate(confirmed) if run.assignments == assignments]
        batch_sizes = Counter(controls.get(position, position) for position in own).values()
        self.batches = len(batch_sizes)
        """At how many different times it has run."""
        self.fewest_batches = expected_batches(rules.repeats, fmean(batch_sizes or [1]))
        self.most_runs = 2 * rules.repeats * max(batch_sizes, default=1)
        """The most runs that it gets."""
        self.evidence = {
            metric.name: MetricEvidence(
                metric,
                assignments,
                self._baseline,
                rules.searched,
                confirmed,
                exact=metric.name in rules.exact,
                controls=controls,
            )
            for metric in self._metrics
        }

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return {name: found for name, each in self.evidence.items() if (found := each.estimate())}

    @cached_property
    def unproven_bounds(self) -> list[tuple[Metric, Margin | None]]:
        """The bounds that are not yet shown to hold."""
        return [(m, margin) for m, margin in self._margins if not self._holds(m, margin)]

    @cached_property
    def rejection(self) -> str:
        """Why more runs of this candidate are pointless, in words, or nothing if they are not."""
        if problem := self.unfitness or self.breach or self.frequent_breach:
            return problem
        for metric, margin in self.unproven_bounds:
            if not self.can_still_prove(margin):
                return f"was not shown to keep the bound on {metric.name} in {len(self.runs)} runs"
        return ""

    @cached_property
    def unfitness(self) -> str:
        """In words, how it failed or lacked resources, whatever its metrics say."""
        if any(run.values is None for run in self.runs):
            return "failed when run again"
        soak = self._rules.soak
        too_little = self.short_of_headroom or self._starvation()
        return too_little or (soak.objection(self.assignments) if soak else "")

    @cached_property
    def breach(self) -> str:
        """In words, which bound it broke by more than noise explains, if only in one run."""
        for metric, margin in self._margins:
            if margin and margin.bad:
                return self._broke(metric, margin)
            if margin and margin.lapses:
                return f"broke the bound on {metric.name} in too many moments of its runs"
        return ""

    @cached_property
    def frequent_breach(self) -> str:
        """In words, which bound it broke so often that even narrow breaches count."""
        for metric, margin in self._margins:
            if margin and len(margin.broken) > max(1, len(self.runs) / 4):
                return self._broke(metric, margin)
        return ""

    @property
    def short_of_headroom(self) -> str:
        """In words, which resource the runs had too little of beside its use, if any."""
        percent = self._rules.headroom
        today = None if self.assignments == self._baseline else todays_floor(self._rules.experiment)
        for name, usage in lacks_headroom(self.runs, percent, today).items():
            if usage.resource == "cpu":
                return f"leaves {name} below its use"
            return f"leaves {name} under {percent:g}% above its peak use"
        return ""

    @property
    def is_bounded(self) -> bool:
        return any(self._margins)

    def broken_in(self, position: int) -> tuple[str, ...]:
        """The metrics on which the confirmation run at that position was beyond a bound."""
        names = (m.name for m, margin in self._margins if margin and position in margin.broken)
        return tuple(dict.fromkeys(names))

    @property
    def within_bounds(self) -> bool:
        """Whether no run failed and every mean is within its bounds, proven or not."""
        succeeded = bool(self.runs) and all(run.values is not None for run in self.runs)
        return succeeded and all(margin and margin.mean >= 0 for _, margin in self._margins)

    @property
    def fault(self) -> str:
        """How the configuration is unfit by more than noise explains, in words, if it is."""
        if 2 * sum(run.values is None for run in self.runs) > len(self.runs):
            return "fails"
        broken = [m.name for m, margin in self._margins if margin and margin.disproven]
        return f"breaks the bound on {broken[0]}" if broken else self.short_of_headroom

    @cached_property
    def gains(self) -> dict[str, Margin]:
        """For each objective, the margin by which the candidate is better than the baseline."""
        objectives = self._rules.experiment.objectives
        margins = {m.name: self.evidence[m.name].margin(float, direction(m)) for m in objectives}
        return {name: margin for name, margin in margins.items() if margin}

    @cached_property
    def changes(self) -> dict[str, Direction]:
        """How each metric differs from the baseline's by more than noise explains."""
        return {
            name: "higher" if margin.disproven else "lower" if margin.proven else "no change"
            for name, evidence in self.evidence.items()
            if (margin := evidence.margin(float, 1))
        }

    def can_still_prove(self, margin: Margin | None) -> bool:
        """Whether further runs, within the cap, have a fair chance of proving the margin."""
        if len(self.runs) >= self.most_runs:
            return False
        rules = self._rules
        if margin is None:
            return len(self.runs) <= rules.repeats or self.batches <= self.fewest_batches
        few = len(self.runs) <= rules.repeats or self.batches < self.fewest_batches
        early = margin.error > 0 and few
        return (
            early
            or margin.mean == len(margin.broken) == 0 < margin.error
            or margin.provable_in(self.most_runs)
        )

    @property
    def noise(self) -> str:
        """A sentence that blames noise, if the baseline varies much on what is left unproven."""
        names = [metric.name for metric, _ in self.unproven_bounds] or list(self.gains)
        for name in names:
            if (noise := self.evidence[name].baseline_noise) >= _TOO_NOISY:
                on_cluster = self._rules.experiment.spec.scope.workload
                cause = "cluster is too busy" if on_cluster else "machine is too noisy"
                return (
                    f"The {cause} to judge: "
                    f"the baseline's own {name} varies by {noise:.0%} from run to run."
                )
        return ""

    def _starvation(self) -> str:
        """In words, which container a given candidate's lower limit leaves with too little CPU.

        The search's model keeps its own candidates from that. No overall latency need show it, as
        the container may serve only a few of the requests.
        """
        if not self._rules.experiment.spec.search.candidate:
            return ""
        todays_limits = {}
        for run in self._rules.searched:
            for used in run.containers if run.assignments == self._baseline else ():
                todays_limits[used.container] = used.cpu_limit_millicores
        shares = defaultdict(list)
        for run in self.runs:
            for used in run.containers:
                limit, today = used.cpu_limit_millicores, todays_limits.get(used.container)
                if not limit or limit >= (today or math.inf):
                    continue
                # A Job uses all the CPU that it is given, and only takes longer with less.
                if used.kind != "Job" and used.cpu_millicores is not None:
                    shares[used.container].append(used.cpu_millicores / limit)
        for container, seen in shares.items():
            if fmean(seen) >= _SATURATED:
                return f"starves {container} of CPU: it used {fmean(seen):.0%} of its lower limit"
        return ""

    def _broke(self, metric: Metric, margin: Margin) -> str:
        return f"broke the bound on {metric.name} in {len(margin.broken)} of {len(self.runs)} runs"

    @cached_property
    def _margins(self) -> list[tuple[Metric, Margin | None]]:
        return list(self._each_margin())

    def _each_margin(self) -> Iterator[tuple[Metric, Margin | None]]:
        for metric in self._metrics:
            evidence = self.evidence[metric.name]
            for side, bound in (1, metric.max), (-1, metric.min):
                if bound is not None:
                    yield metric, evidence.margin(bound, side)
                percent = metric.max_increase if side > 0 else metric.max_decrease
                if percent is not None and self.assignments != self._baseline:
                    yield metric, evidence.margin(partial(relative_limit, metric, side=side), side)

    def _holds(self, metric: Metric, margin: Margin | None) -> bool:
        if margin is None or margin.kept < self._rules.repeats:
            return False
        if margin.bad or margin.lapses:
            return False
        return margin.proven or (self.evidence[metric.name].is_constant and margin.mean >= 0)
