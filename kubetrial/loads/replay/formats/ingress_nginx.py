"""ingress-nginx's format, which adds the duration and the Service to the combined format.

... "curl/8.5.0" 89 0.012 [shop-orders-80] [] 10.1.0.5:8080 512 0.012 200 529a0079
"""

import re

from kubetrial.loads.replay.formats.common import COMBINED, entry_of
from kubetrial.loads.replay.formats.interface import Entry, LogFormat, LoggedRequest, Unused

_ADDITIONS = re.compile(r"\s+\d+\s+(?P<seconds>\d{1,6}\.\d+)\s+\[(?P<upstream>[^\]]*)\]", re.ASCII)
_NO_SERVICE = ("", "-", "upstream-default-backend")


def parse(line: str) -> Entry | None:
    if line.count("[") < 2:  # far quicker than the pattern, for the lines of other formats
        return None
    combined = COMBINED.search(line)
    additions = _ADDITIONS.match(line, combined.end()) if combined else None
    if combined is None or additions is None:
        return None
    entry = entry_of(combined, float(additions["seconds"]), additions["upstream"])
    if isinstance(entry, LoggedRequest) and entry.upstream in _NO_SERVICE:
        return Unused.NOT_FORWARDED
    return entry


FORMAT = LogFormat("ingress-nginx", parse)
