"""Traefik's text format, which adds the router and the duration to the combined format.

    ... "curl/8.5.0" 262 "shop-orders-example-com@kubernetes" "http://10.1.0.5:8080" 12ms

`json_lines.py` reads its JSON.
"""

import re

from kubetrial.loads.replay.formats.common import COMBINED, entry_of
from kubetrial.loads.replay.formats.interface import Entry, LogFormat, LoggedRequest, Unused

_ADDITIONS = re.compile(
    r'\s+\d+\s+"?(?P<router>[^"]*?)"?\s"?(?P<server>[^" ]*)"?\s(?P<milliseconds>\d{1,9})ms',
    re.ASCII,
)


def parse(line: str) -> Entry | None:
    if not line.endswith("ms"):
        return None
    combined = COMBINED.search(line)
    additions = _ADDITIONS.match(line, combined.end()) if combined else None
    if combined is None or additions is None:
        return None
    entry = entry_of(combined, int(additions["milliseconds"]) / 1000, additions["router"])
    if isinstance(entry, LoggedRequest) and "://" not in additions["server"]:
        return Unused.NOT_FORWARDED
    return entry


FORMAT = LogFormat("Traefik", parse)
