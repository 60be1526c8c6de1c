"""Relates a run to the run of the baseline that was beside it, which is its control.

A machine's speed changes from minute to minute, so only what ran at the same time can be compared.
This module finds the runs that did, sets aside the moments in which both sides suffered, and cuts
the rest into the windows that `paired_windows` compares.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean, median

from kubetrial.search.observations import Observation, as_if_beside
from kubetrial.search.paired_windows import SideBySide
from kubetrial.spec import Experiment
from kubetrial.spec.load_report import Histogram, LoadWindow, percentile

_SUFFERING = 2.0
"""A pod suffers in a window that is this many times as slow as its usual one, or has that many
times its usual share of failures."""
_STALLED = 3.0
"""A window that no other run can excuse must be this many times as slow to be left out."""
COMPARABLE = 3.0
"""The control's trouble explains a candidate's only if that is at most this many times as bad."""
_SAME_MOMENT = 1.0
"""Seconds between two windows that still count as one moment, as a request ends after its cause."""
_SHORTEST_WINDOW, _FEWEST_REQUESTS = 3.0, 20
"""What a window needs, in seconds and in requests, for its latency to be worth comparing."""
_TAIL_SHARE, _SHORTEST_TAIL = 0.1, 10
"""A window's tail is its slowest tenth, whose middle is its p95, or this many requests if more."""


def controls_of(experiment: Experiment, runs: Sequence[Observation]) -> dict[int, int]:
    """For each run that had the baseline beside it, the position of that run of the baseline."""
    if not experiment.spec.search.side_by_side:
        return {}
    baseline = experiment.baseline
    controls = {}
    for position, run in enumerate(runs):
        for control, other in enumerate(runs):
            if run.assignments != baseline == other.assignments and run.ran_beside(other):
                controls[position] = control
    return controls


def at_the_speed_of_the_search(
    experiment: Experiment, searched: Sequence[Observation], runs: Sequence[Observation]
) -> list[Observation]:
    """The candidates' runs for the search's model, which knows only one run of the baseline."""
    baseline = experiment.baseline
    first = next((run for run in searched if run.values and run.assignments == baseline), None)
    today = [i for i, run in enumerate(runs) if run.values and run.assignments == baseline]
    if not (experiment.spec.search.side_by_side and first and today):
        return list(runs)
    controls, restated = controls_of(experiment, runs), []
    for position, run in enumerate(runs):
        if run.assignments != baseline:
            nearest = min(today, key=partial(_distance, controls.get(position, position)))
            restated.append(as_if_beside(experiment, run, runs[nearest], first))
    return restated


def without_shared_trouble(
    experiment: Experiment, runs: Sequence[Observation]
) -> list[Observation]:
    """The runs, less the windows in which a candidate and its control suffered together.

    What a candidate suffered alone stays in. The control loses a window if most of the candidates
    beside it suffered then, so that neither side is flattered. Any run also loses the windows that
    were slow while another load of its batch was starting or stopping.
    """
    beside = defaultdict(list)
    for position, control in controls_of(experiment, runs).items():
        if runs[position].windows and runs[control].windows:
            beside[control].append(position)

    cleaned = list(runs)
    for control, positions in beside.items():
        control_trouble = _troubled_windows(runs[control])
        batch = [runs[position] for position in (control, *positions)]
        witnesses: dict[LoadWindow, int] = defaultdict(int)
        for position in positions:
            shared = []
            for window in _troubled_windows(runs[position]):
                nearby = [other for other in control_trouble if _coincide(window, other)]
                if _is_explained(window, nearby):
                    shared.append((window, nearby))
            for other in {other for _, nearby in shared for other in nearby}:
                witnesses[other] += 1
            set_aside = {window for window, _ in shared} | _slowed_by_loads(runs[position], batch)
            cleaned[position] = _without(experiment, runs[position], set_aside)
        set_aside = {window for window, count in witnesses.items() if 2 * count >= len(positions)}
        set_aside |= _slowed_by_loads(runs[control], batch)
        cleaned[control] = _without(experiment, runs[control], set_aside)
    return cleaned


def latency_windows(control: Observation, candidates: Sequence[Observation]) -> SideBySide:
    """The tail latencies of runs in windows that are equally far into the load.

    Those had the same requests, even if the load has a shape and one pod warmed up for longer.
    """
    runs = (control, *candidates)
    if not all(run.windows for run in runs):
        return SideBySide([], [])
    loaded = sum(window.seconds for window in control.windows)
    rate = max(sum(window.requests for window in control.windows), 1) / loaded
    seconds = max(_SHORTEST_WINDOW, _FEWEST_REQUESTS / rate, control.windows[0].seconds)

    by_run = [_latencies_by_window(run, math.ceil(seconds)) for run in runs]
    common = sorted(set.intersection(*map(set, by_run)))
    theirs, *ours = ([latencies[index] for index in common] for latencies in by_run)
    return SideBySide(theirs, ours)


def p95_range(run: Observation) -> tuple[float, float]:
    """The latencies between which chance alone moves the run's p95, by one standard deviation.

    The p95 of 70 requests is the fourth slowest, and might as well be the sixth or the second.
    """
    latencies = _latencies(run.windows)
    requests = max(sum(count for _, count in latencies), 1)
    deviation = math.sqrt(0.95 * 0.05 / requests)
    return percentile(latencies, 0.95 - deviation), percentile(latencies, min(0.95 + deviation, 1))


def _distance(one: int, other: int) -> int:
    return abs(one - other)


def _latencies_by_window(run: Observation, seconds: int) -> dict[int, float]:
    """Seconds that are left over at the end join the last window."""
    start, end = run.windows[0].start, run.windows[-1].start + run.windows[-1].seconds
    last = max(int((end - start) // seconds) - 1, 0)
    merged = defaultdict(list)
    for window in run.windows:
        if window.latencies:
            merged[min(int((window.start - start) // seconds), last)].append(window)
    return {index: _tail_latency(windows) for index, windows in merged.items()}


def _tail_latency(windows: Sequence[LoadWindow]) -> float:
    """The geometric mean of the slowest requests, which varies far less than any one of them."""
    latencies = sorted(_latencies(windows), reverse=True)
    left = max(_TAIL_SHARE * sum(count for _, count in latencies), _SHORTEST_TAIL)
    logarithms, weights = [], []
    for milliseconds, count in latencies:
        logarithms.append(math.log(milliseconds))
        weights.append(min(count, max(left, 0)))
        left -= count
    return math.exp(fmean(logarithms, weights))


def _troubled_windows(run: Observation) -> list[LoadWindow]:
    usual_latency = median(_p95([window]) for window in run.windows)
    usual_failures = median(_failed_share([window]) for window in run.windows)
    return [
        window
        for window in run.windows
        if _p95([window]) > _SUFFERING * usual_latency
        or _failed_share([window]) > _SUFFERING * usual_failures
    ]


def _slowed_by_loads(run: Observation, batch: Sequence[Observation]) -> set[LoadWindow]:
    """The run's slow windows from before the batch's last load began, or after its first ended.

    A load tool takes seconds of CPU to start and to stop, which slows the pods on its node. The
    run that it belongs to is not measured then, so it cannot show that it suffered too.
    """
    last_start = max(other.windows[0].start for other in batch)
    first_end = min(other.windows[-1].start for other in batch)
    own_start, own_end = run.windows[0].start, run.windows[-1].start
    if first_end - last_start < (own_end - own_start) / 2:
        return set()  # Most of a run must be left to judge.
    early = [w for w in run.windows if own_start < last_start and w.start <= last_start]
    late = [w for w in run.windows if own_end > first_end and w.start >= first_end]
    stalled = _STALLED * median(_p95([window]) for window in run.windows)
    return {w for w in (*early, *late) if _p95([w]) > stalled and not w.failed}


def _coincide(one: LoadWindow, other: LoadWindow) -> bool:
    first, second = sorted((one, other), key=lambda window: window.start)
    return second.start - (first.start + first.seconds) < _SAME_MOMENT


def _is_explained(window: LoadWindow, control_windows: Sequence[LoadWindow]) -> bool:
    """A slow moment of the control does not explain failures, nor a slight one a standstill."""
    if not control_windows:
        return False
    return all(
        figure([window]) <= COMPARABLE * max(figure([other]) for other in control_windows)
        for figure in (_p95, _failed_share)
    )


def _without(experiment: Experiment, run: Observation, set_aside: set[LoadWindow]) -> Observation:
    """The run with its latency and errors worked out again from the other windows."""
    if not set_aside or run.values is None:
        return run
    kept = [window for window in run.windows if window not in set_aside]
    values = dict(run.values)
    for metric in experiment.spec.metrics:
        if metric.role == "p95Latency" and metric.name in values:
            values[metric.name] = _p95(kept) or values[metric.name]
        elif metric.role == "errorRate" and metric.name in values and _failed_share(run.windows):
            values[metric.name] *= _failed_share(kept) / _failed_share(run.windows)

    # An empty window stays in each one's place, so that the others keep their time in the load.
    empty = {"requests": 0, "failed": 0, "latencies": ()}
    windows = (w.model_copy(update=empty) if w in set_aside else w for w in run.windows)
    seconds = sum(window.seconds for window in set_aside)
    return replace(run, values=values, windows=tuple(windows), seconds_set_aside=seconds)


def _p95(windows: Sequence[LoadWindow]) -> float:
    return percentile(_latencies(windows), 0.95)


def _latencies(windows: Sequence[LoadWindow]) -> Histogram:
    return tuple(pair for window in windows for pair in window.latencies)


def _failed_share(windows: Sequence[LoadWindow]) -> float:
    requests = sum(window.requests for window in windows)
    return sum(window.failed for window in windows) / max(requests, 1)
