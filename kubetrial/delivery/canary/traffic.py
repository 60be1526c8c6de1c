"""The requests that the two pods served side by side, and what follows from them.

Every source gives running totals. Their differences become windows, in each of which both pods
served enough requests to be compared. The statistics are those of `check`, in
`search/paired_windows.py`. Nothing here does any I/O.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from scipy.special import bdtrc

from kubetrial.search.paired_windows import FEWEST_WINDOWS, SideBySide, compare_windows

Figure = Literal["p95_ms", "mean_ms", "errors_percent"]
Comparison = Literal["holds", "worse", "undecided"]

_REQUESTS_A_WINDOW = 100
"""With fewer, a window's 95th percentile would rest on a handful of requests."""
FEWEST_REQUESTS = FEWEST_WINDOWS * _REQUESTS_A_WINDOW
_MOST_WINDOWS = 30
_REQUESTS_A_GLANCE = 30
"""The guard cannot wait for whole windows, so it looks at shorter stretches."""
_SLOW_GLANCES, _FAILING_GLANCES = 5, 3
"""For how many stretches in a row trouble must last, so that one hiccup of a node stops nothing."""
_TIMES_THE_LIMIT = 2
_CHANCE_OF_ERRORS = 1e-6
MOST_PAIRS = 3
"""Each pod has its own luck, which no more traffic averages out. A close call takes more pods."""
_SURE_IT_HOLDS, _SURE_IT_IS_WORSE = 0.975, 0.999
"""Whether it holds is asked after each pair, so this makes about 95% in all. Whether it is worse
is asked all the time."""
_GROWTH_BETWEEN_LOOKS = 1.1
"""Each look at all the windows is a chance of a false alarm, so it waits for new evidence."""
_MOST_STRETCHES_KEPT = 400
LATENCY_TOLERANCE_MS, ERROR_TOLERANCE_PERCENT = 1.0, 0.1


@dataclass(frozen=True)
class Tally:
    """Counts the requests that one pod served. A source may know only some of the fields."""

    requests: float = 0
    failed: float = 0
    timed: float = 0
    """How many requests `total_ms` is the sum of."""
    total_ms: float = 0
    buckets: Mapping[float, float] = field(default_factory=dict)
    """By an upper bound in milliseconds, the requests that took longer than the next lower one."""

    def __add__(self, other: "Tally") -> "Tally":
        return self._combined(other, 1)

    def __sub__(self, other: "Tally") -> "Tally":
        return self._combined(other, -1)

    def figure(self, name: Figure) -> float | None:
        """Returns None if the source cannot tell."""
        if name == "errors_percent":
            return 100 * self.failed / self.requests if self.requests else None
        if name == "mean_ms":
            return self.total_ms / self.timed if self.timed else None
        return self._percentile(0.95)

    def _percentile(self, share: float) -> float | None:
        """Interpolated within its bucket, as Prometheus does it."""
        left, lower = share * sum(self.buckets.values()), 0.0
        for upper, count in sorted(self.buckets.items()):
            if count > 0 and left <= count:
                return lower if math.isinf(upper) else lower + (upper - lower) * left / count
            left, lower = left - count, upper
        return None

    def _combined(self, other: "Tally", sign: int) -> "Tally":
        buckets = dict(self.buckets)
        for bound, count in other.buckets.items():
            buckets[bound] = buckets.get(bound, 0) + sign * count
        return Tally(
            self.requests + sign * other.requests,
            self.failed + sign * other.failed,
            self.timed + sign * other.timed,
            self.total_ms + sign * other.total_ms,
            buckets,
        )


class Window(NamedTuple):
    """What both pods served in the same stretch of time."""

    control: Tally = Tally()
    candidate: Tally = Tally()

    @property
    def requests(self) -> float:
        """Of the pod that served fewer."""
        return min(self.control.requests, self.candidate.requests)

    def plus(self, other: "Window") -> "Window":
        return Window(self.control + other.control, self.candidate + other.candidate)

    def minus(self, other: "Window") -> "Window":
        return Window(self.control - other.control, self.candidate - other.candidate)


class Finding(NamedTuple):
    """How the candidate compares with the control on one figure."""

    figure: Figure
    outcome: Comparison
    control: float
    candidate: float
    limit: float
    """The most that the candidate may have."""

    def __str__(self) -> str:
        if self.figure == "errors_percent":
            return f"{self.candidate:.2f}% errors, against the control's {self.control:.2f}%"
        kind = "a p95" if self.figure == "p95_ms" else "a mean"
        return (
            f"{kind} latency of {self.candidate:,.1f} ms, "
            f"against the control's {self.control:,.1f} ms"
        )


class Traffic:
    """Turns one source's running totals into windows, in bounded memory, and compares them."""

    def __init__(self, max_slowdown: float, *, counts_errors: bool = True) -> None:
        """`max_slowdown` is the percentage by which latency may exceed the control's."""
        self.total = Window()
        self._max_slowdown = max_slowdown
        self._figures: list[Figure] = ["p95_ms", "mean_ms"]
        if counts_errors:
            self._figures.append("errors_percent")
        self._total_at_last_glance = Window()
        self._requests_at_last_look = 0.0
        self._glances: deque[Window] = deque(maxlen=_SLOW_GLANCES)
        self._stretches: list[Window] = []
        self._requests_a_stretch: float = _REQUESTS_A_GLANCE

    def record(self, total: Window) -> None:
        """Take note of all that both pods have served so far.

        A total that has fallen is passed over. The pods never restart, so a series is missing.
        """
        growth = total.minus(self.total)
        if growth.requests < 0:
            return
        self.total = total
        glance = total.minus(self._total_at_last_glance)
        if glance.requests >= _REQUESTS_A_GLANCE:
            self._total_at_last_glance = total
            self._glances.append(glance)
            self._keep(glance)

    def figures(self, side: Tally) -> dict[Figure, float]:
        """Those that the source can tell, for one side of a window."""
        known = {}
        for name in self._figures:
            if (value := side.figure(name)) is not None:
                known[name] = value
        return known

    @property
    def has_latency(self) -> bool:
        return bool(self.figures(self.total.control).keys() & {"p95_ms", "mean_ms"})

    def clearly_worse(self) -> Finding | None:
        """The figure for which the candidate must leave at once, if there is one."""
        if sudden := self._failing_lately() or self._slow_lately():
            return sudden
        if self.total.requests < _GROWTH_BETWEEN_LOOKS * self._requests_at_last_look:
            return None
        self._requests_at_last_look = self.total.requests
        for finding in self._compared([self], _SURE_IT_IS_WORSE):
            if finding.outcome == "worse":
                return finding
        return None

    def findings(self, later_pairs: Sequence["Traffic"] = ()) -> list[Finding]:
        """Whether each figure was shown to hold, by this pair of pods and any that followed it."""
        return self._compared([self, *later_pairs], _SURE_IT_HOLDS)

    def _compared(self, pairs: Sequence["Traffic"], confidence: float) -> list[Finding]:
        """The mean is bounded beside the p95, which a coarse histogram shows only roughly."""
        windows = [pair._windows() for pair in pairs]
        overall = _merged([pair.total for pair in pairs])
        control, candidate = self.figures(overall.control), self.figures(overall.candidate)
        findings = []
        for name in self._figures:
            if name in control and name in candidate:
                groups = []
                for of_one_pair in windows:
                    theirs, ours = _values(of_one_pair, name)
                    groups.append(SideBySide(theirs, [ours]))
                outcome = compare_windows(groups, self._limit(name), confidence=confidence).outcome
                findings.append(self._finding(name, outcome, overall))
        return findings

    def _finding(self, name: Figure, outcome: Comparison, window: Window) -> Finding:
        (control,), (candidate,) = _values([window], name)
        return Finding(name, outcome, control, candidate, self._limit(name)(control))

    def _limit(self, name: Figure) -> Callable[[float], float]:
        if name == "errors_percent":
            return lambda control: control + ERROR_TOLERANCE_PERCENT
        share = self._max_slowdown / 100
        return lambda control: control + max(share * control, LATENCY_TOLERANCE_MS)

    def _slow_lately(self) -> Finding | None:
        for name in ("p95_ms", "mean_ms"):
            control, candidate = _values(self._glances, name)
            pairs = zip(map(self._limit(name), control), candidate, strict=True)
            if sum(value > _TIMES_THE_LIMIT * limit for limit, value in pairs) == _SLOW_GLANCES:
                return self._finding(name, "worse", _merged(self._glances))
        return None

    def _failing_lately(self) -> Finding | None:
        """Whether failures keep falling on the candidate, beyond what its share would explain."""
        glances = list(self._glances)[-_FAILING_GLANCES:]
        control, candidate = _values(glances, "errors_percent")
        pairs = zip(map(self._limit("errors_percent"), control), candidate, strict=True)
        if sum(value > _TIMES_THE_LIMIT * limit for limit, value in pairs) < _FAILING_GLANCES:
            return None
        lately = _merged(glances)
        share = lately.candidate.requests / (lately.candidate.requests + lately.control.requests)
        own, others = round(lately.candidate.failed), round(lately.control.failed)
        if bdtrc(own - 1, own + others, share) < _CHANCE_OF_ERRORS:
            return self._finding("errors_percent", "worse", lately)
        return None

    def _keep(self, glance: Window) -> None:
        """Whenever there are too many stretches, they are made twice as long."""
        if self._stretches and self._stretches[-1].requests < self._requests_a_stretch:
            self._stretches[-1] = self._stretches[-1].plus(glance)
        else:
            self._stretches.append(glance)
        if len(self._stretches) > _MOST_STRETCHES_KEPT:
            self._requests_a_stretch = 2 * _merged(self._stretches).requests / len(self._stretches)
            self._stretches = _regrouped(self._stretches, _MOST_STRETCHES_KEPT // 2)

    def _windows(self) -> list[Window]:
        count = int(self._total_at_last_glance.requests // _REQUESTS_A_WINDOW)
        return _regrouped(self._stretches, min(count, _MOST_WINDOWS))


def _regrouped(stretches: Sequence[Window], count: int) -> list[Window]:
    """The stretches as up to `count` windows in a row, with about as many requests in each."""
    if not count:
        return []
    total = sum(stretch.requests for stretch in stretches)
    windows: dict[int, Window] = {}
    earlier = 0.0
    for stretch in stretches:
        index = int(count * (earlier + stretch.requests / 2) / total)
        windows[index] = windows[index].plus(stretch) if index in windows else stretch
        earlier += stretch.requests
    return list(windows.values())


def _merged(windows: Sequence[Window]) -> Window:
    whole = Window()
    for window in windows:
        whole = whole.plus(window)
    return whole


def _values(windows: Sequence[Window], name: Figure) -> tuple[list[float], list[float]]:
    """The control's and the candidate's, from the windows in which both are known."""
    control, candidate = [], []
    for window in windows:
        theirs, ours = window.control.figure(name), window.candidate.figure(name)
        if theirs is not None and ours is not None:
            control.append(theirs)
            candidate.append(ours)
    return control, candidate
