"""Sums up a log of any length in one pass: its routes, its rate, and a sample of its requests.

Nothing here depends on the order of the lines, so the same requests always give the same load.
"""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from zlib import crc32

import numpy as np

from kubetrial.errors import InputError
from kubetrial.loads.replay.formats import Entry, LoggedRequest, Unused
from kubetrial.loads.replay.routes import Route, RouteTree, without_values

REFUSALS = frozenset({400, 401, 403, 404, 405})
"""The statuses that scanners get. A route that has had no other is not one of the service's."""

_BATCH = 256
_HOUR = 3600
_MOST_HOURS = 400 * 24
_SAMPLE_BYTES = 6 * 2**20
"""Even if they are all random tokens, that many URLs fit in an experiment's file."""
_BYTES_AROUND_TARGET = 48
_MOST_REFUSED_PATHS = 100_000
_MOST_HOSTS = 1000
_HASHES_FOR_COUNTING = 20_000
_HASH_RANGE = 2**32


class Arrivals:
    """How many requests came in each second."""

    def __init__(self) -> None:
        self._hours: dict[int, array[int]] = {}

    def add(self, time: float) -> None:
        hour, second = divmod(int(time), _HOUR)
        counts = self._hours.get(hour)
        if counts is None:
            if len(self._hours) >= _MOST_HOURS:
                raise InputError(f"a log may cover {_MOST_HOURS // 24} days; give its last weeks")
            counts = self._hours[hour] = array("I", bytes(4 * _HOUR))
        counts[second] += 1

    @property
    def total(self) -> int:
        return sum(int(self._hour(hour).sum()) for hour in self._hours)

    @property
    def span(self) -> range:
        """From the second of the first request to that of the last."""
        first, last = min(self._hours), max(self._hours)
        start = first * _HOUR + int(np.flatnonzero(self._hour(first))[0])
        return range(start, last * _HOUR + int(np.flatnonzero(self._hour(last))[-1]) + 1)

    @property
    def has_seconds(self) -> bool:
        """False if the times were cut to whole minutes, as a spreadsheet does."""
        return any(self._hour(hour).reshape(60, 60)[:, 1:].any() for hour in self._hours)

    def busiest(self, seconds: int) -> tuple[int, list[int]]:
        """The start of the busiest period of that length, and its requests in each second.

        The period is shorter if the log is, and is an hour at most.
        """
        span = self.span
        seconds = min(seconds, len(span), _HOUR)
        most, start, counts = 0, 0, []
        for hour in sorted(self._hours):
            first = min(max(hour * _HOUR, span.start), span.stop - seconds)
            stretch = self.between(first, min((hour + 1) * _HOUR + seconds, span.stop))
            running = np.concatenate(([0], stretch.cumsum()))
            totals = running[seconds:] - running[:-seconds]
            offset = int(totals.argmax())
            if totals[offset] > most:
                most, start = totals[offset], first + offset
                counts = stretch[offset : offset + seconds].tolist()
        return start, counts

    def per_minute(self) -> dict[int, int]:
        """By each minute's start in seconds since 1970. Minutes with no request are left out."""
        minutes = {}
        for hour in sorted(self._hours):
            for minute, count in enumerate(self._hour(hour).reshape(60, 60).sum(axis=1)):
                if count:
                    minutes[hour * _HOUR + 60 * minute] = int(count)
        return minutes

    def _hour(self, hour: int) -> np.ndarray:
        return np.array(self._hours.get(hour) or np.zeros(_HOUR), dtype=np.int64)

    def between(self, start: int, end: int) -> np.ndarray:
        """The count of each second from `start` to before `end`."""
        hours = [self._hour(hour) for hour in range(start // _HOUR, end // _HOUR + 1)]
        return np.concatenate(hours)[start % _HOUR :][: end - start]


@dataclass(frozen=True)
class Traffic:
    """What a log says about the requests to one workload."""

    routes: Sequence[Route]
    samples: Sequence[Sequence[LoggedRequest]]
    """For each of the routes, those of its requests that are in an even sample of the log."""
    arrivals: Arrivals
    """Without refused requests, so that no scanner makes the busiest period."""
    distinct_urls: int
    """Of the GET requests. Above 20,000 it is an estimate."""
    host: str
    """The one that most requests name, if the log has hosts."""
    unused: Counter[Unused]

    @property
    def requests(self) -> int:
        return sum(route.count for route in self.routes)

    def per_minute(self) -> dict[int, float]:
        """The requests in each minute that has any, with the refused ones spread among them."""
        scale = self._with_refused
        return {minute: count * scale for minute, count in self.arrivals.per_minute().items()}

    def rate_between(self, start: int, end: int) -> float:
        """Requests a second, from `start` or from the log's beginning if that is later."""
        start = max(start, self.arrivals.span.start)
        if start >= end:
            return 0.0
        return float(self.arrivals.between(start, end).mean()) * self._with_refused

    @property
    def _with_refused(self) -> float:
        return self.requests / max(self.arrivals.total, 1)

    @property
    def account(self) -> str:
        """How many lines were used, and why the others were not."""
        used = f"{self.requests:,} of {self.requests + self.unused.total():,} lines were used"
        ranked = sorted(self.unused.items(), key=lambda item: (-item[1], item[0].name))
        reasons = [f"{count:,} {reason.value}" for reason, count in ranked if count]
        return f"{used}, leaving out {'; '.join(reasons)}" if reasons else used


def summarize(
    entries: Iterable[Entry], probe_paths: Collection[str] = (), templates: Iterable[str] = ()
) -> Traffic:
    """`probe_paths` are for logs with no user agents. `templates` are an OpenAPI file's paths."""
    summary = _Summary(probe_paths, templates)
    remaining = iter(entries)
    # Parsing many lines and then counting them is a fifth quicker than taking each through both.
    while batch := list(islice(remaining, _BATCH)):
        for entry in batch:
            if isinstance(entry, Unused):
                summary.unused[entry] += 1
            else:
                summary.add(entry)
    return summary.finish()


class _Summary:
    """The traffic so far."""

    def __init__(self, probe_paths: Collection[str], templates: Iterable[str]) -> None:
        self.unused: Counter[Unused] = Counter()
        self._probe_paths = set(probe_paths) - {"/"}  # which users ask for too
        self._tree, self._arrivals = RouteTree(), Arrivals()
        self._sample, self._urls = _Sample(), _DistinctCounter()
        self._hosts: Counter[str] = Counter()
        self._refused: Counter[tuple[str, str]] = Counter()
        """By method and path. Only the end shows whether these have a route."""
        for template in templates:
            self._tree.declare(template)

    def add(self, request: LoggedRequest) -> None:
        path = request.target.partition("?")[0]
        if request.is_probe or (request.is_probe is None and path in self._probe_paths):
            self.unused[Unused.PROBE] += 1
            return
        url_hash = crc32(request.target.encode(errors="replace")) * 0x9E3779B1 % _HASH_RANGE
        # Any mixing of the URL and the time will do, as long as it is the same in every process.
        rank = hash((url_hash, request.time)) % _HASH_RANGE
        if rank <= self._sample.highest_rank:
            self._sample.add(rank, request)
        if request.status in REFUSALS:
            self._refused[request.method, without_values(path)[:200]] += 1
            if len(self._refused) > _MOST_REFUSED_PATHS:
                self._settle_refused()
            return
        self._tree.add(path, request)
        self._arrivals.add(request.time)
        if url_hash <= self._urls.highest_hash and request.method == "GET":
            self._urls.add(url_hash)
        if request.host and len(self._hosts) < _MOST_HOSTS:
            self._hosts[request.host] += 1

    def finish(self) -> Traffic:
        routes = self._tree.finish()
        self._settle_refused()
        samples: dict[int, list[LoggedRequest]] = {id(route): [] for route in routes}
        for request in self._sample.requests():
            route = self._tree.find(request.method, request.target.partition("?")[0])
            if route is not None:
                samples[id(route)].append(request)
        host = max(sorted(self._hosts), key=self._hosts.__getitem__, default="")
        return Traffic(
            routes, list(samples.values()), self._arrivals, self._urls.count(), host, self.unused
        )

    def _settle_refused(self) -> None:
        for (method, path), count in self._refused.items():
            route = self._tree.find(method, path)
            if route is None:
                self.unused[Unused.NO_SUCH_ROUTE] += count
            else:
                route.count += count
        self._refused.clear()


class _Sample:
    """The requests with the lowest ranks, as many as fit. A rank is as good as a random number."""

    def __init__(self) -> None:
        self.highest_rank = _HASH_RANGE
        self._ranked: list[tuple[int, LoggedRequest]] = []
        self._bytes = 0

    def add(self, rank: int, request: LoggedRequest) -> None:
        self._ranked.append((rank, request))
        self._bytes += _size(request)
        if self._bytes > 1.5 * _SAMPLE_BYTES:
            self._ranked.sort(key=itemgetter(0))
            self._trim()

    def requests(self) -> list[LoggedRequest]:
        self._ranked.sort(key=lambda ranked: (ranked[0], ranked[1][:4]))
        self._trim()
        return [request for _, request in self._ranked]

    def _trim(self) -> None:
        while self._bytes > _SAMPLE_BYTES:
            self.highest_rank, dropped = self._ranked.pop()
            self._bytes -= _size(dropped)


def _size(request: LoggedRequest) -> int:
    return len(request.target) + _BYTES_AROUND_TARGET


class _DistinctCounter:
    """Counts distinct hashes by keeping those in a range that is halved when it holds too many."""

    def __init__(self) -> None:
        self.highest_hash = _HASH_RANGE
        self._hashes: set[int] = set()

    def add(self, value: int) -> None:
        self._hashes.add(value)
        if len(self._hashes) > _HASHES_FOR_COUNTING:
            self.highest_hash //= 2
            self._hashes = {kept for kept in self._hashes if kept <= self.highest_hash}

    def count(self) -> int:
        return len(self._hashes) * (_HASH_RANGE // self.highest_hash)
