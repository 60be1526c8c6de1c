"""From one mapping of a scheduler file to its model.

The conventions go by a field's name wherever it stands: which are durations, which are counts, in
which variables are expanded, and which mean nothing to kubetrial.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from kubetrial.files.problems import Problems, build
from kubetrial.files.scheduler import values
from kubetrial.files.syntax import Node, Shape, conform, model_shape, suggestion
from kubetrial.spec.base import Model

M = TypeVar("M", bound=Model)

_SIGNED = ("worker_match_logging_interval_s", "fallback_match_interval_s")
_COUNTS = (
    *("max_job_retries", "max_retries", "max_concurrent_requests", "max_inflight_tasks"),
    *("connections_per_endpoint", "concurrency_limit"),
)
_EXPANDED = (
    *("hints_file", "cpu_property_name", "memory_property_name"),
    *("address", "url", "key_prefix", "context", "namespace"),
)
_SHORT_REQUESTS = "Prefect's API is used in short HTTP requests"
_MEANINGLESS = {
    "tls_config": "set PREFECT_API_SSL_CERT_FILE instead",
    "tcp_keepalive_s": _SHORT_REQUESTS,
    "http2_keepalive_interval_s": _SHORT_REQUESTS,
    "http2_keepalive_timeout_s": _SHORT_REQUESTS,
}


def modern(word: str) -> str:
    """A variant's name as it is spelt now. Early files have `Minimum` and `LeastRecentlyUsed`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).lower()


@dataclass(frozen=True)
class Sections:
    """Reads the mappings of one scheduler file into their models, and expands variables."""

    problems: Problems
    variables: Mapping[str, str]

    def read(self, model: type[M], node: Node) -> M | None:
        """None if the mapping has errors, which go to the problems."""
        earlier, shape = len(self.problems.faulty), model_shape(model, {})
        if not isinstance(node.value, dict):
            self.problems.error(node, f"{node.label} must be a mapping; put its fields in {{ }}")
            return None
        self._prepare(node, shape)
        self.problems.extend(conform(node, shape))
        built = build(model, node, self.problems)
        return built if len(self.problems.faulty) == earlier else None

    def _prepare(self, node: Node, shape: Shape) -> None:
        if shape.choices and modern(node.text) in shape.choices:
            node.value = modern(node.text)
        if shape.form != "record":
            for child in node.fields.values() or node.items:
                self._prepare(child, shape.item)
            return
        for key, child in list(node.fields.items()):
            if key in shape.fields and self._converted(key, child):
                self._prepare(child, shape.fields[key])
                continue
            del node.fields[key]
            if shape.name == "Endpoint" and key in _MEANINGLESS:
                self.problems.warn(child, f"`{key}` has no effect; {_MEANINGLESS[key]}")
            elif key not in shape.fields:
                fix = suggestion(key, shape.fields)
                self.problems.error(child, f"{node.label} has no field `{key}`; {fix}")

    def _converted(self, key: str, node: Node) -> bool:
        if node.value is None or not (key.endswith("_s") or key in (*_COUNTS, *_EXPANDED)):
            return True
        try:
            if isinstance(node.value, str):
                node.value = values.expand(node.value, self.variables)
            if key in _COUNTS:
                node.value = values.count(node.value)
            elif key not in _EXPANDED:
                node.value = values.duration(node.value, signed=key in _SIGNED)
        except ValueError as error:
            written = "" if key in _EXPANDED else f" is {node.text[:60] or f'a {node.form}'}"
            self.problems.error(node, f"`{key}`{written}: {error}")
            return False
        return True
