"""Any message with a quoted request line and a status, as Uvicorn's have.

    2025-01-02T10:00:00.123Z INFO:     10.0.0.1:5000 - "GET /a HTTP/1.1" 200 OK

The time is the one that the kubelet or a logging library put before it.
"""

import re

from kubetrial.loads.replay.formats.interface import Entry, LogFormat, logged, time_in

_REQUEST = re.compile(r'"(?P<request>[A-Z]{3,9} /[^" ]*+) HTTP/[\d.]++" (?P<status>[1-5]\d\d)\b')


def parse(line: str) -> Entry | None:
    fields = _REQUEST.search(line)
    if fields is None:
        return None
    return logged(time_in(line[: fields.start()]), fields["request"], int(fields["status"]))


FORMAT = LogFormat("Uvicorn and the like", parse)
