"""What every log format provides, and the reading of the fields that several formats share."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple


class Body(NamedTuple):
    """What a write sends."""

    content_type: str
    text: str


class LoggedRequest(NamedTuple):
    """One request of an access log.

    It has no field for the client's address, name or user agent, so these cannot be passed on.
    """

    time: float
    """In seconds since 1970."""
    method: str
    target: str
    """The path and the query, as they were logged. They may hold tokens and personal data."""
    status: int
    """0 if the client got no answer."""
    response_bytes: int = 0
    """0 if the log does not say."""
    is_probe: bool | None = None
    """Whether a health check or a metrics scraper sent it. None if the log does not say."""
    seconds: float | None = None
    """How long the answer took, if the log says."""
    host: str = ""
    upstream: str = ""
    """A proxy's name for the service to which it passed the request."""
    body: Body | None = None


class Unused(Enum):
    """Why a line stands for no request to the workload. Each value follows a number of lines."""

    OTHER_OUTPUT = "of other output"
    MALFORMED = "with no valid request"
    NO_TIME = "with no time that can be read"
    NOT_FORWARDED = "that a proxy or a cache answered itself"
    OTHER_SERVICE = "for other services"
    PROBE = "from probes"
    NO_SUCH_ROUTE = "for routes that were always refused, as scanners' are"


Entry = LoggedRequest | Unused


class LogFormat(NamedTuple):
    """One way to write an access log."""

    name: str
    parse: Callable[[Any], Entry | None]
    """Reads one record, which for most formats is a line. None if it is not in this format."""
    records: Callable[[str, Iterable[str]], Iterable[Any] | None] | None = None
    """For a format in which a line cannot be read alone, this divides a file into records.

    It is given the start of the file and all its lines, and returns None for another format's file.
    """


QUOTED = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
"""A pattern for the text between two quotes, in which a backslash escapes a quote."""

LONGEST_TARGET = 8192
"""Servers refuse longer ones by default."""

METHODS = frozenset(
    {"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"}
    | {"PROPFIND", "PROPPATCH", "REPORT", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK"}
)
_PROBE_AGENTS = (
    "kube-probe/",
    "ELB-HealthChecker/",
    "Amazon-Route53-Health-Check",
    "GoogleHC/",
    "Envoy/HC",
    "Consul Health Check",
    "Prometheus/",
    "Blackbox Exporter/",
    "Blackbox-Exporter/",
    "vm_promscrape",
    "Datadog Agent/",
)
_ABSOLUTE_URL = re.compile(r"(?:https?|wss?)://(?:[^/?#]*@)?([^/?#]*)/?([^#]*)", re.IGNORECASE)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d)?")
_APACHE_TIME = re.compile(
    r"\[?(\d\d?)/([A-Za-z]{3})/(\d{4})[: ](\d\d:\d\d:\d\d(?:[.,]\d+)?) ?([+-]\d\d:?\d\d)?\]?"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EARLIEST, _LATEST = 631_152_000, 4_102_444_800  # the years 1990 and 2100


def logged(
    time: float | None,
    request_line: str,
    status: int,
    response_bytes: int = 0,
    agent: str | None = None,
    seconds: float | None = None,
    host: str = "",
    upstream: str = "",
    body: Body | None = None,
) -> Entry:
    """Check what a format has found. The request line's `HTTP/1.1` may be missing."""
    method, _, rest = request_line.partition(" ")
    target = rest.rpartition(" HTTP/")[0] or rest
    if method not in METHODS or len(target) > LONGEST_TARGET:
        return Unused.MALFORMED
    if not target.startswith("/"):
        if target == "*":  # as Apache sends to itself, to keep its workers awake
            return Unused.PROBE
        url = _ABSOLUTE_URL.match(target)
        if url is None:
            return Unused.MALFORMED
        host, target = url[1], f"/{url[2]}"
    if time is None:
        return Unused.NO_TIME
    is_probe = agent.startswith(_PROBE_AGENTS) if agent and agent != "-" else None
    return LoggedRequest(
        time, method, target, status, response_bytes, is_probe, seconds, host, upstream, body
    )


@lru_cache(maxsize=1024)
def time_of(text: str) -> float | None:
    """Read a time as ISO 8601 or Apache writes it, or as a number. With no zone it is in UTC."""
    if "/" in text:
        apache = _APACHE_TIME.fullmatch(text)
        if apache is None or apache[2].lower() not in _MONTHS:
            return None
        day, month, year, clock, zone = apache.groups("")
        text = f"{year}-{_MONTHS.index(month.lower()) + 1:02}-{day:0>2}T{clock}{zone}"
    try:
        if ":" not in text:
            return time_of_number(float(text))
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        return None
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return seconds if _EARLIEST <= seconds < _LATEST else None


def time_of_number(number: float) -> float | None:
    """Only one of seconds, milliseconds, microseconds and nanoseconds gives a date of our era."""
    for unit in (1, 10**3, 10**6, 10**9):
        if _EARLIEST * unit <= number < _LATEST * unit:
            return number / unit
    return None


def time_in(prefix: str) -> float | None:
    """The time that `kubectl logs --timestamps` or a logging library put before a message."""
    match = _ISO_TIME.search(prefix)
    return time_of(match[0]) if match else None
