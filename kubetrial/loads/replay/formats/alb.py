"""The format of AWS's Application Load Balancer.

https TIME app/NAME/ID CLIENT TARGET 0.000 0.012 0.000 200 200 89 512 "GET URL HTTP/1.1" ...
"""

import re

from kubetrial.loads.replay.formats.interface import (
    QUOTED,
    Entry,
    LogFormat,
    LoggedRequest,
    Unused,
    logged,
    time_of,
)

_LINE = re.compile(
    r"(?P<time>\d{4}-[\dT:.-]++Z) app/\S++ \S++ (?P<target>\S++) "
    r"\S++ (?P<seconds>-1|\d{1,6}\.\d+) \S++ (?P<status>\d{3}|-) \S++ \d++ (?P<bytes>\d{1,15}) "
    rf'"(?P<request>{QUOTED})" "(?P<agent>{QUOTED})"'
    r"(?: \S++ \S++ arn:[^ /]++/(?P<target_group>[^ /]++))?",
    re.ASCII,
)


def parse(line: str) -> Entry | None:
    fields = _LINE.search(line) if " app/" in line else None
    if fields is None:
        return None
    time, target, seconds, status, size, request_line, agent, target_group = fields.groups("")
    entry = logged(
        time_of(time),
        request_line,
        0 if status == "-" else int(status),
        int(size),
        agent,
        None if seconds == "-1" else float(seconds),
        upstream=target_group,
    )
    if isinstance(entry, LoggedRequest) and target == "-" and not target_group:
        return Unused.NOT_FORWARDED
    return entry


FORMAT = LogFormat("AWS ALB", parse)
