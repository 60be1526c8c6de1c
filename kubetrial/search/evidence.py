"""The statistics of one metric over the confirmation runs of a candidate and the baseline.

Every question has the same form: how far is the candidate from a limit, and how sure is that? The
limit is a fixed bound, a bound relative to the baseline, or the baseline itself. For the last two,
each run of the candidate is paired with the baseline's run beside it, or else with those next to
it, which cancels drift. Where runs were side by side and have windows, those give the noise.

A bad run counts. It is set aside only if the baseline suffered at the same moment.

Only confirmation runs count towards a mean, because luck is part of why a trial won the search.
The search's run of the same settings still helps to tell how much the metric varies.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from statistics import median

import numpy as np
from scipy.special import stdtrit

from kubetrial.search.axis import Array
from kubetrial.search.model.scales import orientation
from kubetrial.search.observations import Observation
from kubetrial.search.paired_windows import POD_LUCK, Limit, compare_windows
from kubetrial.search.recommendation import Estimate
from kubetrial.search.side_by_side import COMPARABLE, latency_windows, p95_range
from kubetrial.spec import Assignments, Metric

CONFIDENCE = 0.95
_EARLY_QUANTILE, _QUANTILE = 0.98, 0.99
"""Of the one-sided tests on the fewest runs, and of later ones. They are stricter than
`CONFIDENCE`, as a test follows every run, and takes the more telling of two estimates of noise."""
_BAD_DEVIATIONS = 2
"""A run is bad if it is beyond a relative bound by this many deviations of the runs' noise."""
_SPIKE_SHARE, _SPIKE_DEVIATIONS = 0.25, 4
"""A spike is worse than the median by this share of it, and by this many deviations."""
_SEARCH = -1
"""The position given to the search's run, where confirmation runs count from 0."""

Series = Mapping[int, float]
"""One configuration's values, by the position of the run."""


@dataclass(frozen=True)
class Margin:
    """How far the candidate is on the good side of a limit, as a log ratio where it can be."""

    mean: float
    error: float
    """The standard error of the mean, which is infinite if nothing tells it."""
    runs: int
    freedom: int
    kept: int
    """How many runs were within the limit."""
    broken: tuple[int, ...]
    """The positions of the runs that were beyond it."""
    bad: tuple[int, ...] = ()
    """Those of them that noise cannot excuse. Against a fixed bound, it excuses none."""
    lapses: bool = False
    """Whether windows show the candidate to be worse, on average or again and again."""
    quantile: float | None = None
    """Of the test, if its looks are so few that it need not be the usual one."""

    @property
    def uncertainty(self) -> float:
        return self.error * _critical_value(self.freedom, self.quantile)

    @property
    def proven(self) -> bool:
        return self.mean > self.uncertainty

    @property
    def disproven(self) -> bool:
        return self.mean < -self.uncertainty

    def provable_in(self, runs: int) -> bool:
        """Whether that many runs in all may prove it, if the noise turns out somewhat smaller."""
        error = 0.7 * self.error * math.sqrt(self.runs / runs)
        quantile = _critical_value(self.freedom + runs - self.runs, self.quantile)
        return math.isinf(error) or self.mean > error * quantile


class MetricEvidence:
    """Holds one metric's values for a candidate and the baseline, less the baseline's spikes.

    `controls` gives, for the position of a run, that of the baseline's run that was beside it.
    """

    def __init__(
        self,
        metric: Metric,
        candidate: Assignments,
        baseline: Assignments | None,
        searched: Sequence[Observation],
        confirmed: Sequence[Observation],
        *,
        exact: bool,
        controls: Mapping[int, int] | None = None,
    ) -> None:
        self._metric, self._confirmed, self._exact = metric, confirmed, exact
        self._controls = controls or {}
        self._sign = orientation(metric)
        seen = np.array([run.value(metric) for run in (*searched, *confirmed)])
        self._seen = seen[np.isfinite(seen)]
        self._all = _series(metric, candidate, searched, confirmed)
        theirs = _series(metric, baseline, searched, confirmed)
        deviation = _typical_deviation(self._all, theirs)
        calm = _without_spikes(self._at_their_best(theirs), self._sign, deviation)
        self._theirs: Series = {position: theirs[position] for position in calm}
        self._ours = self._theirs if candidate == baseline else self._unexcused(theirs)
        self.spikes = {*self._all, *theirs} - {*self._ours, *self._theirs, _SEARCH}
        """The positions of the confirmation runs that were set aside."""
        self.baseline_noise = _variation(list(self._theirs.values()))
        """The standard deviation of the baseline's runs, as a share of their mean."""

    def estimate(self) -> Estimate | None:
        """The candidate's mean. It has no interval if its runs are tied, as they show no noise."""
        values = [value for position, value in self._ours.items() if position != _SEARCH]
        if not values:
            return None
        mean, margin = float(np.mean(values)), self.margin(1.0, -1)
        if self._exact:
            return Estimate(mean=mean, low=mean, high=mean, runs=len(values))
        if margin is None or len(set(self._ours.values())) == 1:
            return Estimate(mean=mean, low=None, high=None, runs=len(values))
        spread = margin.error * float(stdtrit(margin.freedom, (1 + CONFIDENCE) / 2))
        if self._seen.min() > 0:
            low, high = np.exp(np.clip([margin.mean - spread, margin.mean + spread], -700, 700))
        else:
            low, high = max(mean - spread, 0 if self._seen.min() == 0 else -math.inf), mean + spread
        return Estimate(mean=mean, low=low, high=high, runs=len(values))

    def margin(self, limit: float | Limit, side: int) -> Margin | None:
        """The margin below (`side` 1) or above (-1) a limit, or None if there are no runs for it.

        The limit is a number, or a function of the baseline's value.
        """
        positions = list(self._all)
        if callable(limit):
            weights = _pairing(positions, list(self._theirs), self._controls)
            limits = np.array([limit(value) for value in weights @ list(self._theirs.values())])
            paired, theirs = weights.any(axis=1), np.array(list(map(limit, self._theirs.values())))
        else:
            weights, limits = np.zeros((len(positions), 0)), np.full(len(positions), limit)
            paired, theirs = np.full(len(positions), True), np.empty(0)
        confirming = paired & (np.array(positions) != _SEARCH)
        usable = paired & np.isin(positions, list(self._ours))
        if not (usable & confirming).any():
            return None
        values, step = np.array(list(self._all.values())), _rounding_step(self._seen)
        as_ratios = min(self._seen.min(), limits[paired].min(), *theirs) > 0
        if as_ratios:
            step /= values[usable].mean()
            values, limits = np.log(values), np.log(np.where(paired, limits, 1))
            theirs = np.log(theirs)
        gaps = np.round(side * (limits - values), 12)
        # Gaps that share a run of the baseline are correlated.
        covariance, averaged = np.eye(len(gaps)) + weights @ weights.T, usable & confirming
        noises = [_noise_of_gaps(gaps[usable], covariance[np.ix_(usable, usable)])]
        if len(theirs) > 1 and averaged.sum() > 1:
            noises.append(_pooled_noise(values[np.isin(positions, list(self._ours))], theirs))
        deviation, freedom = min(noises, key=lambda each: each[0] * _critical_value(each[1]))
        # Equal values may only be rounded alike, so the noise is never taken for less than that.
        error = max(deviation, step / 2) * math.sqrt(covariance[np.ix_(averaged, averaged)].mean())
        excusable = 0.0
        if callable(limit) and not self._exact:
            noise = _typical_deviation(dict(enumerate(gaps[usable])))
            excusable = max(_BAD_DEVIATIONS * noise, POD_LUCK if as_ratios else 0)
        margin = Margin(
            mean=float(gaps[averaged].mean()),
            error=0.0 if self._exact else error,
            runs=int(averaged.sum()),
            freedom=freedom,
            kept=int(np.sum(gaps[averaged] >= 0)),
            broken=tuple(np.array(positions)[averaged & (gaps < 0)].tolist()),
            bad=tuple(np.array(positions)[averaged & (gaps < -excusable)].tolist()),
        )
        return self._by_windows(margin, limit, side) if callable(limit) else margin

    @property
    def is_constant(self) -> bool:
        """Whether the metric is computed, or always at its best, as a count of errors is at 0."""
        best = [
            self._sign * value <= np.min(self._sign * self._seen) for value in self._ours.values()
        ]
        return self._exact or (len(best) > 1 and all(best))

    def _by_windows(self, margin: Margin, limit: Limit, side: int) -> Margin:
        """The margin of the typical window, if every run had the baseline beside it.

        A few slow seconds decide the p95 of a whole run, so windows tell much sooner. They may not
        overrule whole runs that are beyond the limit on average, as at the peak of a shaped load.
        """
        if self._metric.role != "p95Latency":
            return margin
        beside = defaultdict(list)
        for position in self._ours.keys() - {_SEARCH}:
            beside[self._controls.get(position)].append(self._confirmed[position])
        groups = []
        for control, runs in beside.items():
            if control is None:
                return margin
            if control in self._theirs:
                groups.append(latency_windows(self._confirmed[control], runs))
        if side > 0:
            margin = self._without_chance_breaches(margin, limit)
        windows = compare_windows(
            groups, limit, confidence=_EARLY_QUANTILE, lower_is_better=side > 0
        )
        if math.isinf(windows.error):
            return margin
        mean = windows.margin
        if margin.mean < 0:
            mean = min(mean, margin.mean if margin.broken else 0)  # at 0, more runs will tell
        return replace(
            margin,
            mean=mean,
            error=windows.error,
            freedom=windows.freedom,
            lapses=windows.outcome == "worse",
            quantile=_EARLY_QUANTILE,
        )

    def _at_their_best(self, series: Series) -> Series:
        """A p95 of few requests is often high by chance, and that is no spike."""
        if self._metric.role != "p95Latency":
            return series
        best, usual = dict(series), median(series.values()) if series else 0
        for position, value in series.items():
            if position != _SEARCH and value > usual and self._confirmed[position].windows:
                best[position] = min(value, max(p95_range(self._confirmed[position])[0], usual))
        return best

    def _without_chance_breaches(self, margin: Margin, limit: Limit) -> Margin:
        """A run whose p95 is beyond the limit only by the chance of a few requests is within it."""
        broken = []
        for position in margin.broken:
            run, control = self._confirmed[position], self._confirmed[self._controls[position]]
            has_windows = run.windows and control.windows
            if not has_windows or p95_range(run)[0] > limit(p95_range(control)[1]):
                broken.append(position)
        return replace(
            margin,
            kept=margin.runs - len(broken),
            broken=tuple(broken),
            bad=tuple(position for position in margin.bad if position in broken),
        )

    def _unexcused(self, theirs: Series) -> Series:
        """The candidate's runs, less the spikes that the baseline had too, and about as badly."""
        # A fixed bound that the baseline keeps at other times marks its spikes as well.
        kept_by_baseline = {p: v for p, v in self._theirs.items() if self._metric.within_bounds(v)}
        calm_baseline = kept_by_baseline or self._theirs
        weights = _pairing(list(self._all), list(theirs), self._controls)
        spike_beside = {}
        for position, row in zip(self._all, weights, strict=True):
            for control in np.array(list(theirs))[row > 0].tolist():
                if control not in calm_baseline:
                    spike_beside[position] = theirs[control]
        if not spike_beside:
            return self._all

        usual_of_baseline = np.median(list(calm_baseline.values()))
        calm = [value for position, value in self._all.items() if position not in spike_beside]
        usual = np.median(calm) if calm else usual_of_baseline
        kept = dict(self._all)
        for position, spike in spike_beside.items():
            rise = self._sign * (self._all[position] - usual)
            rise_of_baseline = self._sign * (spike - usual_of_baseline)
            if _SPIKE_SHARE * abs(usual) < rise <= COMPARABLE * rise_of_baseline:
                del kept[position]
        return kept


def _series(
    metric: Metric,
    assignments: Assignments | None,
    searched: Sequence[Observation],
    confirmed: Sequence[Observation],
) -> Series:
    runs = [*((_SEARCH, run) for run in searched), *enumerate(confirmed)]
    return {
        position: value
        for position, run in runs
        if run.assignments == assignments and math.isfinite(value := run.value(metric))
    }


def _typical_deviation(*series: Series) -> float:
    """An estimate of the noise that a spike does not move: the scaled median absolute deviation."""
    groups = [np.array(list(each.values())) for each in series if len(each) > 1]
    gaps = [abs(value - np.median(group)) for group in groups for value in group]
    return 1.5 * float(np.median(gaps)) if gaps else 0.0


def _without_spikes(series: Series, sign: int, deviation: float) -> Series:
    """At most one run in four is a spike. Any more are how the configuration behaves."""
    if len(series) < 3:
        return series
    usual = median(series.values())
    threshold = sign * usual + max(_SPIKE_SHARE * abs(usual), _SPIKE_DEVIATIONS * deviation)
    worst = sorted(series, key=lambda position: -sign * series[position])[
        : max(len(series) // 4, 1)
    ]
    return {p: value for p, value in series.items() if p not in worst or sign * value <= threshold}


def _pairing(ours: list[int], theirs: list[int], controls: Mapping[int, int]) -> Array:
    """A row of weights for each of our runs: for its control, or the baseline's nearest runs."""
    ours = [controls.get(position, position) for position in ours]
    rows, columns = np.array(ours)[:, None], np.array(theirs)[None]
    comparable = (rows == _SEARCH) == (columns == _SEARCH)
    distances = np.where(comparable, np.abs(rows - columns), np.inf)
    nearest = comparable & (distances == distances.min(axis=1, keepdims=True, initial=np.inf))
    return np.asarray(nearest / np.maximum(nearest.sum(axis=1, keepdims=True), 1))


def _noise_of_gaps(gaps: Array, covariance: Array) -> tuple[float, int]:
    """One run's standard deviation, and its degrees of freedom. Drift does not add to it."""
    if len(gaps) < 2:
        return math.inf, 0
    expected_variance = (covariance.trace() - covariance.sum() / len(gaps)) / (len(gaps) - 1)
    return math.sqrt(gaps.var(ddof=1) / expected_variance), len(gaps) - 1


def _pooled_noise(ours: Array, theirs: Array) -> tuple[float, int]:
    """The same from each side's own spread. Drift adds to that, but it rests on more runs."""
    freedom = len(ours) + len(theirs) - 2
    squares = len(ours) * ours.var() + len(theirs) * theirs.var()
    return math.sqrt(squares / freedom), freedom


def _critical_value(freedom: int, quantile: float | None = None) -> float:
    usual = _QUANTILE if freedom > 2 else _EARLY_QUANTILE
    return float(stdtrit(max(freedom, 1), quantile or usual))


def _rounding_step(values: Array) -> float:
    """The last decimal place that any of the values uses, or 1 if all are whole."""
    places = (Decimal(repr(value)).normalize().as_tuple().exponent for value in values.tolist())
    return float(10.0 ** min(0, *map(int, places)))


def _variation(values: list[float]) -> float:
    return (
        float(np.std(values, ddof=1) / np.mean(values)) if values[1:] and min(values) > 0 else 0.0
    )
