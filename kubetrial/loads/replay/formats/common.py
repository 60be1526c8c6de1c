"""The common and combined formats of Apache and nginx, which many other servers write too.

    10.0.0.1 - ann [02/Jan/2025:10:00:00 +0000] "GET /a HTTP/1.1" 200 512 "-" "curl/8.5.0"

What comes before the time is passed over, as it differs from site to site and names the client.
"""

import re

from kubetrial.loads.replay.formats.interface import QUOTED, Entry, LogFormat, logged, time_of

COMBINED = re.compile(
    r"\[(?P<time>\d[\w/:.,+ -]{17,34})\]"
    rf'[^"\\]{{1,120}}+"(?P<request>{QUOTED})"\s++(?P<status>\d{{3}})\b'
    r"(?:\s++(?:(?P<bytes>\d{1,15})|-))?"
    rf'(?:\s++(?:"{QUOTED}"|-)\s++"(?P<agent>{QUOTED})")?',
    re.ASCII,
)
# nginx's $request_time is the usual addition. Apache's %D cannot be told from a count of bytes.
_REQUEST_TIME = re.compile(r'(?: "[^"]*")? (?:rt=|request_time=)?(\d{1,6}\.\d{3})(?![\d.])')


def parse(line: str) -> Entry | None:
    combined = COMBINED.search(line)
    if combined is None:
        return None
    request_time = _REQUEST_TIME.match(line, combined.end())
    return entry_of(combined, float(request_time[1]) if request_time else None)


def entry_of(combined: re.Match[str], seconds: float | None, upstream: str = "") -> Entry:
    """The request of a match of `COMBINED`, with what a longer format has after it."""
    time, request_line, status, size, agent = combined.groups()
    return logged(
        time_of(time), request_line, int(status), int(size or 0), agent, seconds, "", upstream
    )


FORMAT = LogFormat("Apache and nginx", parse)
