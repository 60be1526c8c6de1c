"""Infers the unit to show with a parameter or a metric.

It is read from how the templates use a parameter, as in `memory: "{{ values.memory }}Mi"`, or else
from a name such as `p95_ms`.
"""

import re
from typing import Any

from kubetrial.files.inference.patches import Write
from kubetrial.spec import Metric, Parameter, Value

_SUFFIXES = {"Ki": "KiB", "Mi": "MiB", "Gi": "GiB"} | {
    same: same for same in ("kB", "KB", "MB", "GB", "KiB", "MiB", "GiB", "ms", "s", "%")
}
_BY_FIELD = {
    ("cpu", "m"): "millicores",
    ("cpu", ""): "cores",
    ("memory", "M"): "MB",
    ("memory", "G"): "GB",
    ("averageUtilization", ""): "%",
} | {(field, ""): "pods" for field in ("replicas", "minReplicas", "maxReplicas")}
_JVM_SIZES = {"k": "KiB", "m": "MiB", "g": "GiB"}
_BY_LAST_WORD = {
    "kib": "KiB",
    "mib": "MiB",
    "gib": "GiB",
    "kb": "kB",
    "mb": "MB",
    "gb": "GB",
    "us": "µs",
    "seconds": "s",
    "percent": "%",
    "pct": "%",
    "rps": "requests/s",
    "qps": "queries/s",
    "tps": "transactions/s",
    "replicas": "pods",
} | {same: same for same in ("ms", "s", "bytes", "cores", "millicores", "workers", "threads")}
_BY_QUERY = {"duration": "s", "cpu_?requests": "cores", "memory_?requests": "bytes"}


def of_metric(metric: Metric) -> str:
    if metric.cost:
        return metric.cost.unit
    for function, unit in _BY_QUERY.items():
        only_a_call = (
            rf"(?i)\{{\{{-?\s*{function}(\([^()]*\)|( +(\.[\w.]*|\"[^\"]*\"))+)\s*-?\}}\}}"
        )
        if metric.type == "kubernetes" and re.fullmatch(only_a_call, metric.query.strip()):
            return unit
    return _from_name(metric.name)


def of_parameter(parameter: Parameter, writes: list[Write]) -> str:
    if parameter.values:
        return ""
    units: set[str] = set()
    for write in writes:
        # A constant such as a port may equal one of the parameter's values, but hardly both.
        field = write.place.path[-1]
        at_low = _units_after(write.low, write.at_low, field)
        units |= at_low & _units_after(write.high, write.at_high, field)
    return units.pop() if len(units) == 1 else _from_name(parameter.name)


def _units_after(value: Value, written: Any, field: str) -> set[str]:
    """The units that follow the parameter's own value in what was written to a field."""
    pattern = rf"(-Xm[sx]|-Xss)?(?<![\d.]){re.escape(str(value))}([A-Za-z%]*)(?![\w.])"
    units = set()
    for jvm_flag, suffix in re.findall(pattern, str(written)):
        if jvm_flag:
            unit = _JVM_SIZES.get(suffix.lower())
        else:
            unit = _BY_FIELD.get((field, suffix)) or _SUFFIXES.get(suffix)
        if unit:
            units.add(unit)
    return units


def _from_name(name: str) -> str:
    words = re.sub("(?<=[a-z0-9])(?=[A-Z][a-z])", "_", name).lower().replace("-", "_").split("_")
    if words[-2:] in (["per", "second"], ["per", "sec"], ["per", "s"]):
        return f"{''.join(words[-3:-2])}/s"
    return _BY_LAST_WORD.get(words[-1], "") if len(words) > 1 or len(name) > 2 else ""
