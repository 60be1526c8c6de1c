"""One JSON object on each line, as Envoy, Istio, Traefik, Caddy, nginx and most libraries write.

{"time": "2025-01-02T10:00:00Z", "request": {"method": "GET", "uri": "/a"}, "status": 200}
"""

from typing import Any

from pydantic_core import from_json

from kubetrial.loads.replay.formats.fields import entry_of, layout_of
from kubetrial.loads.replay.formats.interface import Entry, LogFormat

_ENVELOPES = ("jsonPayload", "_source", "fields", "attributes", "properties")
"""Keys under which log collectors and libraries put a record's own fields."""


def parse(line: str) -> Entry | None:
    record = object_in(line)
    if record is None:
        return None
    if dict in map(type, record.values()):
        record = _flattened(record)
    layout = layout_of(tuple(record))
    return entry_of(record, layout, line[: line.find("{")]) if layout else None


def object_in(line: str) -> dict[str, Any] | None:
    """The JSON object with which the line ends, after any prefix."""
    line = line.removesuffix(",")
    if not line.endswith("}"):
        return None
    try:
        record = from_json(line[line.find("{") :])
    except ValueError:
        return None
    return record if isinstance(record, dict) else None


def _flattened(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(_flattened(value, prefix if key in _ENVELOPES else f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


FORMAT = LogFormat("JSON lines", parse)
