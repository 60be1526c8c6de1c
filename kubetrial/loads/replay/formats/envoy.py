"""The text formats of Envoy and of Istio, which adds fields in the middle and at the end.

    [2025-01-02T10:00:00.000Z] "GET /a HTTP/1.1" 200 - 0 512 12 11 "-" "curl/8.5.0" "ID" "HOST" "IP"

`json_lines.py` reads their JSON.
"""

import re
from functools import lru_cache

from kubetrial.loads.replay.formats.interface import QUOTED, Entry, LogFormat, logged, time_of

_LINE = re.compile(
    rf'\[(?P<time>\d{{4}}-[\dT:.Z+-]{{14,32}})\] "(?P<request>{QUOTED})" (?P<status>\d{{1,3}}) '
    r'[A-Z,-]++ (?:[^"]{0,300}+"[^"]*+" (?=\d+ \d+ \d+ ))?'  # flags, and Istio's details
    r"\d++ (?P<bytes>\d{1,15}) (?P<milliseconds>\d{1,9}) [\d-]++ "
    rf'"[^"]*+" "(?P<agent>{QUOTED})" "[^"]*+" "(?P<host>[^"]*+)" "[^"]*+"'
    r"(?: (?P<cluster>\S++)(?: \S++ \S++ \S++ (?P<server_name>\S++))?)?",
    re.ASCII,
)


def parse(line: str) -> Entry | None:
    fields = _LINE.search(line)
    if fields is None:
        return None
    time, request_line, status, size, milliseconds, agent, host, cluster, server = fields.groups("")
    seconds, upstream = int(milliseconds) / 1000, service_of(cluster, server)
    return logged(
        time_of(time), request_line, int(status), int(size), agent, seconds, host, upstream
    )


@lru_cache(maxsize=1024)
def service_of(cluster: str, server_name: str) -> str:
    """The Service's DNS name, where Istio gives it, or else the name of Envoy's cluster.

    A request that leaves a pod has it in `outbound|80||NAME`. One that arrives has it only under
    mutual TLS, in the server name `outbound_.80_._.NAME`.
    """
    if cluster.startswith("inbound|") and server_name.startswith("outbound_."):
        return server_name.rpartition("_.")[2]
    name = cluster.rpartition("|")[2].removesuffix(";")
    return "" if name == "-" else name


FORMAT = LogFormat("Envoy and Istio", parse)
