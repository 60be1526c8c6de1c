"""Chooses what each trial sends, so that a short load is like a long log. It is a pure function.

A trial has three parts, of which only the last is timed:

1. The *fill* requests other URLs of the log once each, so that caches hold what they do in
   production.
2. The *tour* sends every route's largest and slowest request, however rare the route is.
3. The *measured* requests come as those of the busiest period did, second by second, in the mix of
   the whole log.
"""

import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from statistics import fmean
from typing import NamedTuple
from urllib.parse import quote

from kubetrial.errors import InputError
from kubetrial.loads.model import warm_up_seconds
from kubetrial.loads.replay.formats import Body, LoggedRequest
from kubetrial.loads.replay.openapi import NO_BODY, OpenApi
from kubetrial.loads.replay.routes import Route
from kubetrial.loads.replay.traffic import Traffic
from kubetrial.spec.base import Model
from kubetrial.spec.logged_traffic import LoggedRoute, LoggedTraffic, Omission, name_in_tour

READS = frozenset({"GET", "HEAD", "OPTIONS", "PROPFIND", "REPORT"})
FEWEST_REQUESTS = 20
"""With fewer, the 95th percentile is the slowest request. A quieter load is raised to this."""

_LENGTHS = (30, 60, 120)
_ENOUGH_REQUESTS = 100
_MOST_LISTED = 200_000
"""A trial with more requests goes through its list again."""
_FILL_LENGTHS = 2
"""The fill may take this many times as long as the measured requests."""
_SWITCHING_PROTOCOLS = 101
_LARGE_BYTES = 2**16
_WITHOUT_WHOLE_BODY = (206, 304)
"""A log has no headers, so the replay of such a request gets a body of unknown length."""
_SHORTEST_TIMEOUT, _TOUR_TIMEOUT, _LONGEST_TIMEOUT = 10, 60, 300
_LOG_ESCAPE = re.compile(r'\\x([0-9A-Fa-f]{2})|\\(["\\])')


class PlannedRequest(NamedTuple):
    """One request that is ready to be sent."""

    route: str
    method: str
    target: str
    status: int
    """The logged one, with which the answer's is compared."""
    body: int
    """Its place in the plan's `bodies`."""
    timeout: int
    is_large: bool
    """Whether the answer is too long for the load to hold in memory and look at."""


class Plan(Model):
    """Everything that a trial sends. Its URLs and bodies must be kept as secrets are."""

    requests: tuple[PlannedRequest, ...]
    bodies: tuple[Body, ...]
    fill: tuple[int, ...]
    """Places in `requests`, as are `tour` and `measured`."""
    tour: tuple[int, ...]
    measured: tuple[int, ...]
    per_second: tuple[int, ...]
    """How many of the measured requests to send in each second."""
    host: str
    start: int
    """When the busiest period began, in seconds since 1970."""
    is_raised: bool
    """Whether that period had too few requests to measure, so that more are sent."""
    logged: LoggedTraffic
    account: str
    """How many lines were used, and why the others were not."""
    basis: str = ""
    """For a plan from pods' logs, identifies everything else that it follows from."""

    @property
    def seconds(self) -> int:
        return len(self.per_second)

    @property
    def rate(self) -> float:
        return sum(self.per_second) / self.seconds


@dataclass(frozen=True)
class _Source:
    """A route, with the requests from which the load may draw."""

    route: Route
    sample: list[LoggedRequest]
    """In random order. A URL is in it about as often as it was requested."""
    extremes: list[LoggedRequest]
    omitted: Omission | None = None


def plan_replay(
    traffic: Traffic,
    *,
    seconds: int | None = None,
    may_write: bool = False,
    api: OpenApi | None = None,
    variables: Mapping[str, str] | None = None,
) -> Plan:
    """By default a trial lasts 30 s, or up to 120 s if that is needed to have 100 requests."""
    _refuse_unless_usable(traffic)
    chance = random.Random(0)
    sources = []
    for route, sample in zip(traffic.routes, traffic.samples, strict=True):
        sources.append(_source(route, chance.sample(sample, len(sample)), may_write, api))
    sent = [source for source in sources if source.omitted is None]
    if not sent:
        raise _nothing_to_send(sources)
    counts = [source.route.count for source in sent]
    start, logged_per_second = _busiest(traffic, sum(counts) / traffic.arrivals.total, seconds)
    logged_total = round(sum(logged_per_second))
    per_second = apportion(max(logged_total, FEWEST_REQUESTS), logged_per_second)

    measured, spare, tour = [], [], []
    shares = apportion(min(sum(per_second), _MOST_LISTED), counts)
    for source, share in zip(sent, shares, strict=True):
        name = source.route.name
        measured += [(name, request) for request in islice(cycle(source.sample), share)]
        spare += [(name, request) for request in source.sample[share:] if _is_cacheable(request)]
        tour += [(name_in_tour(name), request) for request in source.extremes]
    chance.shuffle(measured)
    chance.shuffle(spare)
    distinct = {request.target: (name, request) for name, request in spare}
    fill = list(distinct.values())[: _FILL_LENGTHS * len(per_second) * max(per_second)]

    table = _Table()
    sent_urls = {r.target for _, r in (*fill, *tour, *measured) if _is_cacheable(r)}
    warm_up = fmean(per_second) * warm_up_seconds(variables or {}, len(per_second))
    return Plan(
        fill=table.places(fill, _SHORTEST_TIMEOUT),
        tour=tuple(dict.fromkeys(table.places(tour, _TOUR_TIMEOUT))),
        measured=table.places(measured, _SHORTEST_TIMEOUT),
        requests=tuple(table.requests),
        bodies=tuple(table.bodies),
        per_second=tuple(per_second),
        host=traffic.host,
        start=start,
        is_raised=logged_total < FEWEST_REQUESTS,
        logged=_logged(traffic, sources, len(sent_urls), len(fill) + round(warm_up)),
        account=traffic.account,
    )


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole shares that add up to `total`. Each is within one of its due, and so is any run."""
    shares, given, weight_so_far, whole = [], 0, 0.0, sum(weights)
    for weight in weights:
        weight_so_far += weight
        due = round(total * weight_so_far / whole)
        shares.append(due - given)
        given = due
    return shares


def _refuse_unless_usable(traffic: Traffic) -> None:
    if not traffic.routes:
        raise InputError(f"the log has no request to replay: {traffic.account}; give another log")
    arrivals = traffic.arrivals
    if len(arrivals.span) > 1 and arrivals.total >= FEWEST_REQUESTS and not arrivals.has_seconds:
        raise InputError(
            "the log's times are whole minutes, which would send each minute's requests at once; "
            "export it with seconds"
        )


def _source(
    route: Route, sample: list[LoggedRequest], may_write: bool, api: OpenApi | None
) -> _Source:
    """A write is sent as it was recorded, or else to a logged URL with a body from elsewhere."""
    example = route.largest
    extremes = [example, route.slowest] if route.slowest.seconds else [example]
    sample = [request for request in sample if request.status != _SWITCHING_PROTOCOLS] or [example]
    if example.status == _SWITCHING_PROTOCOLS:
        return _Source(route, [], [], "Stream")
    if example.method in READS:
        return _Source(route, sample, extremes)
    if not may_write:
        return _Source(route, [], [], "OpenSandbox")
    bodies = [write.body for write in route.recorded_writes]
    if not bodies:
        body = api.body_for(example.method, example.target.partition("?")[0]) if api else None
        if body is None and (example.method == "DELETE" or example.body == NO_BODY):
            body = NO_BODY
        if body is None:
            return _Source(route, [], [], "NoBody")
        bodies = [body]
    return _Source(route, _with_bodies(sample, bodies), _with_bodies(extremes, bodies))


def _with_bodies(
    requests: list[LoggedRequest], bodies: Sequence[Body | None]
) -> list[LoggedRequest]:
    pairs = zip(requests, cycle(bodies))
    return [request._replace(body=request.body or body) for request, body in pairs]


def _nothing_to_send(sources: Sequence[_Source]) -> InputError:
    ways = {
        "OpenSandbox": "writes go only to a closed sandbox, so drop --allow and --live",
        "NoBody": "logs have no bodies, so give them with --openapi FILE, or a HAR with --replay",
        "Stream": "WebSockets cannot be replayed, so give a script with --k6",
    }
    busiest = max(sources, key=lambda source: source.route.count)
    return InputError(
        f"none of the log's requests can be sent, such as {busiest.route.name}; "
        f"{ways[str(busiest.omitted)]}"
    )


def _busiest(traffic: Traffic, share: float, seconds: int | None) -> tuple[int, list[float]]:
    """The busiest period's start, and that share of its requests. A short log is repeated."""
    for length in (seconds,) if seconds else _LENGTHS:
        start, counts = traffic.arrivals.busiest(length)
        per_second = [count * share for count in islice(cycle(counts), length)]
        if sum(per_second) >= _ENOUGH_REQUESTS:
            break
    if sum(per_second) < FEWEST_REQUESTS:  # multiplying what there is would make up bursts
        added = (FEWEST_REQUESTS - 1 - sum(per_second)) / len(per_second)
        per_second = [count + max(added, 0) for count in per_second]
    return start, per_second


def _is_cacheable(request: LoggedRequest) -> bool:
    return request.method == "GET" and 200 <= request.status < 400


def _logged(
    traffic: Traffic, sources: Sequence[_Source], sent_urls: int, untimed_requests: int
) -> LoggedTraffic:
    counts: Counter[tuple[str, Omission | None]] = Counter()
    for source in sources:
        counts[source.route.name, source.omitted] += source.route.count
    routes = [
        LoggedRoute(name=name, requests=count, omitted=omitted)
        for (name, omitted), count in counts.most_common()
    ]
    return LoggedTraffic(
        routes=tuple(routes),
        seconds=len(traffic.arrivals.span),
        distinct_urls=traffic.distinct_urls,
        sent_urls=min(sent_urls, traffic.distinct_urls),
        untimed_requests=untimed_requests,
    )


class _Table:
    """Keeps each request and each body once, however often it is sent."""

    def __init__(self) -> None:
        self.requests: dict[PlannedRequest, int] = {}
        self.bodies: dict[Body, int] = {NO_BODY: 0}

    def places(self, named: Sequence[tuple[str, LoggedRequest]], timeout: int) -> tuple[int, ...]:
        """A request may take `timeout` seconds, or three times what it took in production."""
        places = []
        for name, request in named:
            planned = PlannedRequest(
                name,
                request.method,
                _sendable(request.target),
                request.status,
                self.bodies.setdefault(request.body or NO_BODY, len(self.bodies)),
                min(max(timeout, round(3 * (request.seconds or 0))), _LONGEST_TIMEOUT),
                request.response_bytes > _LARGE_BYTES or request.status in _WITHOUT_WHOLE_BODY,
            )
            places.append(self.requests.setdefault(planned, len(self.requests)))
        return tuple(places)


def _sendable(target: str) -> str:
    """Undo the log's escapes, and encode whatever may not be in a URL."""
    target = _LOG_ESCAPE.sub(lambda match: f"%{match[1]}" if match[1] else match[2], target)
    target = re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", target)
    return quote(target, safe="%/?&=:@,;+!$'()*[]", errors="replace")
