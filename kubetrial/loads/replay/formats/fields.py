"""The usual names of a request's fields, for the formats that name them: JSON lines and tables."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from kubetrial.loads.replay.formats.envoy import service_of
from kubetrial.loads.replay.formats.interface import Entry, logged, time_in, time_of, time_of_number

# Names are compared in lower case and without punctuation, so that `request_method` also stands
# for `RequestMethod` and `request.method`. Of several that a record has, the first here counts.
_NAMES = {
    "time": "starttime startutc startlocal timeiso8601 timestamp time ts timelocal datetime date t",
    "method": "method requestmethod httpmethod httprequestmethod reqmethod verb "
    "httprequestrequestmethod csmethod",
    "target": "requesturi uri url urloriginal requesturl requrl originalurl httpurl httptarget "
    "httprequestrequesturl httpuri urlfull requestpath path urlpath httppath reqpath csuristem",
    "query": "query querystring requestquery args urlquery csuriquery",
    "request_line": "request requestline",
    "status": "status statuscode responsecode responsestatus downstreamstatus httpstatus "
    "httpstatuscode httpresponsestatuscode responsestatuscode resstatuscode resstatus "
    "httprequeststatus scstatus response code",
    "size": "bodybytessent bytessent downstreamcontentsize httpresponsebodybytes responsesize "
    "httprequestresponsesize responsebytes bytesout scbytes bytes size",
    "agent": "useragent httpuseragent requestuseragent useragentoriginal requestheadersuseragent "
    "reqheadersuseragent httprequestuseragent agent ua",
    # A plain `host` is as often the client's, or the machine that wrote the line.
    "host": "authority httphost requesthost vhost reqheadershost urldomain",
    "upstream": "proxyupstreamname upstreamcluster",
    "server_name": "requestedservername",
}
_SECONDS_IN_UNIT = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_DURATION_UNITS = {
    **dict.fromkeys(("requesttime", "durationseconds", "latencyseconds"), "s"),
    **dict.fromkeys(("durationms", "latencyms", "elapsedms", "responsetimems"), "ms"),
    **dict.fromkeys(("durationus", "latencyus"), "us"),
    **dict.fromkeys(("durationns", "eventduration"), "ns"),
    **dict.fromkeys(("duration", "latency", "httprequestlatency", "responsetime", "elapsed"), ""),
}
"""With no unit in its name or its value, a duration is read only if the program is known."""
_PROGRAMS_UNITS = {
    "downstreamstatus": "ns",  # Traefik
    "responseflags": "ms",  # Envoy
    "bytesread": "s",  # Caddy
    "resstatuscode": "ms",  # pino
}
"""The unit of the program that writes each of these fields."""
_NUMBER = (int, float)
_DURATION = re.compile(r"(\d{1,18}(?:[.,]\d+)?(?:[eE][+-]?\d\d?)?) ?(s|ms|us|µs|ns)?")


class Layout(NamedTuple):
    """Where records of one kind have their fields."""

    keys: tuple[str | None, ...]
    """For each of `_NAMES` and then the duration, its key, or None if they lack the field."""
    duration_unit: str
    has_time: bool


@lru_cache(maxsize=256)
def layout_of(keys: tuple[str, ...]) -> Layout | None:
    """None unless records with these keys have a request and its status."""
    by_name = {re.sub(r"[\W_]", "", key.lower()): key for key in reversed(keys)}
    fields = {}
    for field, names in _NAMES.items():
        fields[field] = next((by_name[name] for name in names.split() if name in by_name), None)
    has_request = (fields["method"] and fields["target"]) or fields["request_line"]
    if not (has_request and fields["status"]):
        return None
    if "downstreamstatus" in by_name:  # in other programs' logs, `ServiceName` is their own
        fields["upstream"] = by_name.get("servicename") or by_name.get("routername")
    duration = next((name for name in _DURATION_UNITS if name in by_name), "")
    programs_unit = next((unit for name, unit in _PROGRAMS_UNITS.items() if name in by_name), "")
    unit = _DURATION_UNITS.get(duration) or programs_unit
    return Layout((*fields.values(), by_name.get(duration)), unit, bool(fields["time"]))


def entry_of(record: Mapping[Any, Any], layout: Layout, prefix: str = "") -> Entry | None:
    """None if the record has no HTTP status. `prefix` is the text before it, for want of a time."""
    time, method, target, query, line, status, size, agent, host, upstream, server, duration = map(
        record.get, layout.keys
    )
    status = _whole_number(status)
    if status is None or status > 599:
        return None
    return logged(
        _time(time) or time_in(prefix),
        _request_line(line, method, target, query),
        status,
        _whole_number(size) or 0,
        _text(agent),
        _seconds(duration, layout.duration_unit),
        _text(host) if host else "",
        service_of(_text(upstream), _text(server)) if upstream else "",
    )


def _request_line(line: object, method: object, target: object, query: object) -> str:
    """A whole request line comes first, as nginx's `$uri` is rewritten and has no query."""
    if isinstance(line, str) and " " in line:
        return line
    request = f"{str(method).strip().upper()} {str(target).strip()}"
    if query and isinstance(query, str) and query != "-" and "?" not in request:
        return f"{request}?{query.removeprefix('?')}"
    return request


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return _text(value[0]) if isinstance(value, list) and value else ""  # a header's values


def _whole_number(value: object) -> int | None:
    if isinstance(value, _NUMBER):
        return int(value) if 0 <= value < 1e15 else None
    digits = str(value).partition(" ")[0].removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 16 else None


def _time(value: object) -> float | None:
    if isinstance(value, str):
        return time_of(value)
    return time_of_number(value) if isinstance(value, _NUMBER) else None


def _seconds(value: object, unit: str) -> float | None:
    if isinstance(value, str):
        duration = _DURATION.fullmatch(value)
        if duration is None:
            return None
        value, unit = float(duration[1].replace(",", ".")), duration[2] or unit
    if unit and isinstance(value, _NUMBER) and 0 <= value < 1e18:
        return value * _SECONDS_IN_UNIT[unit]
    return None
