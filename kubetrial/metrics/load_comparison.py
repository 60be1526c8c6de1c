"""Finds where a load fared worse than it did on the baseline: by route, in its tail, or in answers.

The overall p95 and the error rate miss all of these. Each function takes every run so far of the
settings on trial, and every run of the baseline. A rare route has too few requests in one run to
tell a slowdown from luck, so the runs are pooled, and only a difference that chance would hardly
give is reported, in words.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from scipy.special import stdtr
from scipy.stats import hypergeom

from kubetrial.spec.load_report import Answer, Histogram, LoadReport, Slowdown, percentile

Runs = Sequence[LoadReport]

_CHANCE = 0.005
"""How often one comparison may report a difference that is not there, over all its routes."""
_LEAST_USUAL_VARIANCE, _USUAL_VARIANCE_WEIGHT = 0.25, 2
"""A few requests that happen to take equally long do not show that a route is steady. So the
variance of its log latency starts from that of the load's routes, which counts as two requests."""
_FEWEST_ORDERS = 50
"""A route may be quick or slow by turns, as with a cache. Its requests must be numerous enough to
fall in this many orders, or the slow ones might all be on one side by luck."""
_FEWEST_FOR_A_ROUTE = 3
"""In each run. Rarer routes are also judged together with those beside them, as `/users/*`."""
_TIMES_AS_OFTEN = 3
"""By how much an answer must have become more common to count as unlike the baseline's."""
_NEGLIGIBLE_SHARE = 0.001
_DOUBLINGS_SMALLER = 2
"""A body may be this much shorter than another, and still be the same kind of answer."""


class _LogLatencies(NamedTuple):
    requests: int
    mean: float
    squares: float
    """The sum of the squared deviations from the mean."""


def slow_routes(runs: Runs, baseline: Runs, allowed: Slowdown) -> list[str]:
    """The routes whose typical latency, which is its geometric mean, rose by more than allowed."""
    ours, theirs = _latencies_by_route(runs), _latencies_by_route(baseline)
    comparable = {}
    for name in sorted(ours.keys() & theirs.keys()):
        now, before = _in_logs(ours[name]), _in_logs(theirs[name])
        counts = [min(side.requests, _FEWEST_ORDERS) for side in (now, before)]
        if math.comb(sum(counts), counts[0]) >= _FEWEST_ORDERS:
            comparable[name] = now, before
    variances = [b.squares / (b.requests - 1) for _, b in comparable.values() if b.requests > 1]
    usual = max(fmean(variances or [0]), _LEAST_USUAL_VARIANCE)
    regressions = []
    for name, (now, before) in comparable.items():
        limit = allowed.limit(math.exp(before.mean))
        if _chance_of_being_within(limit, now, before, usual) < _CHANCE / len(comparable):
            took, used_to = _in_ms(math.exp(now.mean)), _in_ms(math.exp(before.mean))
            regressions.append(f"{name} takes {took}, against the baseline's {used_to}")
    return regressions


def slow_tail(runs: Runs, baseline: Runs, allowed: Slowdown) -> list[str]:
    """Whether the 99th percentile rose by more than allowed.

    One hiccup of the node delays many requests at once. So the evidence is not the number of slow
    requests, but the number of windows that had them.
    """
    now, before = (
        percentile(tuple(pair for run in side for pair in run.latencies), 0.99)
        for side in (runs, baseline)
    )
    limit = allowed.limit(before)
    if now <= limit:
        return []
    ours, theirs = (
        [percentile(window.latencies, 0.99) for run in side for window in run.windows]
        for side in (runs, baseline)
    )
    slow, slow_before = (sum(ms > limit for ms in windows) for windows in (ours, theirs))
    if _chance_of_as_many(slow, len(ours), slow_before, len(theirs)) >= _CHANCE:
        return []
    return [f"p99 latency is {_in_ms(now)}, against the baseline's {_in_ms(before)}"]


def unlike_answers(runs: Runs, baseline: Runs) -> list[str]:
    """The answers and the failures that the baseline gave seldom or never.

    A service that sheds load may answer with status 200 and an error in the body. And a new kind
    of failure would not raise the error rate above that of a commoner kind that the baseline has.
    """
    ours, theirs = _answers_by_route(runs), _answers_by_route(baseline)
    regressions = []
    for name in sorted(ours.keys() & theirs.keys()):
        total, total_before = ours[name].total(), theirs[name].total()
        for answer, _ in ours[name].most_common():
            alike, alike_before = (_count_alike(answer, side[name]) for side in (ours, theirs))
            if _has_become_common(alike, total, alike_before, total_before):
                usual = theirs[name].most_common(1)[0][0]
                regressions.append(
                    f"{alike / total:.0%} of the answers of {name} are {_in_words(answer)}, "
                    f"where the baseline gives {_in_words(usual)}"
                )
                break
    return regressions + (_new_failures(runs, baseline) or _broken_routes(runs, baseline))


def _new_failures(runs: Runs, baseline: Runs) -> list[str]:
    ours, theirs = (
        sum((Counter(run.failures) for run in side), Counter[str]()) for side in (runs, baseline)
    )
    total, total_before = (sum(run.requests for run in side) for side in (runs, baseline))
    return [
        f"{cause} came {count} times, against the baseline's {theirs[cause]}"
        for cause, count in ours.most_common()
        if _has_become_common(count, total, theirs[cause], total_before)
    ]


def _broken_routes(runs: Runs, baseline: Runs) -> list[str]:
    """The routes that mostly fail, however rare they are. One failure alone may be bad luck."""
    regressions = []
    for name in sorted({name for run in runs for name in run.routes}):
        ours, theirs = (
            [run.routes[name] for run in side if name in run.routes] for side in (runs, baseline)
        )
        failed, requests = sum(r.failed for r in ours), sum(r.requests for r in ours)
        was_sound = theirs and not any(route.failed for route in theirs)
        if was_sound and failed > 1 and 2 * failed >= requests:
            regressions.append(
                f"{name} failed {failed} of {requests} times, and never on the baseline"
            )
    return regressions


def _latencies_by_route(runs: Runs) -> dict[str, Histogram]:
    pooled: dict[str, Histogram] = defaultdict(tuple)
    for run in runs:
        for name, route in run.routes.items():
            folder = name.rpartition("/")[0]
            if route.latencies:
                pooled[name] += route.latencies
            if route.latencies and route.requests < _FEWEST_FOR_A_ROUTE and "/" in folder:
                pooled[f"{folder}/..."] += route.latencies
    return pooled


def _in_logs(latencies: Histogram) -> _LogLatencies:
    requests = sum(count for _, count in latencies)
    mean = sum(math.log(ms) * count for ms, count in latencies) / requests
    squares = sum((math.log(ms) - mean) ** 2 * count for ms, count in latencies)
    return _LogLatencies(requests, mean, squares)


def _chance_of_being_within(
    limit: float, now: _LogLatencies, before: _LogLatencies, usual_variance: float
) -> float:
    """A one-sided t-test, whose variance is moderated by the usual one."""
    freedom = _USUAL_VARIANCE_WEIGHT + now.requests + before.requests - 2
    variance = (_USUAL_VARIANCE_WEIGHT * usual_variance + now.squares + before.squares) / freedom
    error = math.sqrt(variance * (1 / now.requests + 1 / before.requests))
    return float(stdtr(freedom, (math.log(limit) - now.mean) / error))


def _answers_by_route(runs: Runs) -> dict[str, Counter[Answer]]:
    pooled: dict[str, Counter[Answer]] = defaultdict(Counter)
    for run in runs:
        for name, route in run.routes.items():
            for answer in route.answers:
                pooled[name][answer.model_copy(update={"count": 1})] += answer.count
    return pooled


def _count_alike(answer: Answer, seen: Counter[Answer]) -> int:
    return sum(count for other, count in seen.items() if _is_like(answer, other))


def _is_like(answer: Answer, other: Answer) -> bool:
    """A longer body is no sign of trouble, as lists grow while the load writes to them."""
    kinds = [(each.status, each.media_type, each.redirect) for each in (answer, other)]
    if kinds[0] != kinds[1] or (answer.shape and other.shape and answer.shape != other.shape):
        return False
    return (
        answer.size is None
        or other.size is None
        or (answer.size >= other.size - _DOUBLINGS_SMALLER)
    )


def _has_become_common(count: int, total: int, count_before: int, total_before: int) -> bool:
    if count <= _NEGLIGIBLE_SHARE * total:
        return False
    if count * total_before <= _TIMES_AS_OFTEN * count_before * total:
        return False
    return _chance_of_as_many(count, total, count_before, total_before) < _CHANCE


def _chance_of_as_many(count: int, total: int, count_before: int, total_before: int) -> float:
    """That so many of the events fall on our side, if they are as likely on both: Fisher's test."""
    total, total_before = max(total, count), max(total_before, count_before)
    return float(hypergeom.sf(count - 1, total + total_before, count + count_before, total))


def _in_ms(milliseconds: float) -> str:
    return f"{milliseconds:,.0f} ms" if milliseconds >= 10 else f"{milliseconds:.1f} ms"


def _in_words(answer: Answer) -> str:
    words = [f"status {answer.status}", answer.media_type, answer.shape]
    if answer.size is not None:
        words.append(f"under {2 ** (answer.size + 1):,} bytes")
    if answer.redirect:
        words.append(f"after a redirect to {answer.redirect}")
    return " ".join(filter(None, words))
