"""The formats of access logs. Read `interface.py`, and then `common.py` as an example.

To add a format, write a module with a `FORMAT`, list it in `FORMATS`, and give it a writer in
`tests/loads/replay/logs.py`, which puts it through the tests that every format passes.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from kubetrial.loads.replay.formats import (
    alb,
    common,
    envoy,
    har,
    ingress_nginx,
    json_lines,
    request_line,
    table,
    traefik,
)
from kubetrial.loads.replay.formats.interface import Body, Entry, LogFormat, LoggedRequest, Unused

FORMATS = (
    har.FORMAT,
    table.FORMAT,
    json_lines.FORMAT,
    alb.FORMAT,
    envoy.FORMAT,
    ingress_nginx.FORMAT,
    traefik.FORMAT,
    common.FORMAT,
    request_line.FORMAT,
)
"""The first that can read a line does, so a format comes before any that it extends."""

_LINE_PARSERS = tuple(log_format.parse for log_format in FORMATS if log_format.records is None)
_START_CHARACTERS = 4096
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_MESSAGE_KEYS = ("log", "message", "msg", "MESSAGE", "textPayload", "line")
"""Where Docker, journald and log collectors put a line that they wrap in JSON."""


def entries_in(lines: Iterable[str]) -> Iterator[Entry]:
    """An entry for each line of one log that is not blank, or for each request of a HAR.

    The lines keep their endings, as those of a file do.
    """
    rest, start = iter(lines), ""
    first_lines = []
    for line in rest:
        first_lines.append(line)
        start += line[:_START_CHARACTERS]
        if len(start) >= _START_CHARACTERS:
            break
    lines = chain(first_lines, rest)
    for log_format in FORMATS:
        records = log_format.records(start, lines) if log_format.records else None
        if records is not None:
            return (log_format.parse(record) or Unused.OTHER_OUTPUT for record in records)
    return map(parse_line, filter(None, map(str.strip, lines)))


def parse_line(line: str) -> Entry:
    """Read a line in any format that has one request on each, with any prefix but no ending."""
    if "\x1b" in line:
        line = _COLOUR.sub("", line)
    line = line.replace("\N{NO-BREAK SPACE}", " ")  # as in a log that was copied from a web page
    for parse in _LINE_PARSERS:
        entry = parse(line)
        if entry is not None:
            return entry
    wrapper = json_lines.object_in(line) or {}
    for key in _MESSAGE_KEYS:
        if isinstance(wrapper.get(key), str):
            return parse_line(f"{wrapper.get('time', '')} {wrapper[key]}".strip())
    return Unused.OTHER_OUTPUT
