"""The unit of each parameter and metric, for showing values.

A file may give one as `unit`. Most files do not, so it is otherwise read from how the templates use
a parameter, as in `memory: "{{ values.memory }}Mi"`, or from a name such as `p95_ms`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from kubetrial.files.templates import TemplateError, render_trial
from kubetrial.spec import Assignments, Experiment, Metric, Parameter

_MONTHLY = ("cost", "monthly_cost", "monthly-cost")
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


@dataclass(frozen=True)
class Units:
    """Holds the unit of each parameter and metric, which is empty where none is known."""

    parameters: dict[str, str]
    metrics: dict[str, str]

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        spec = experiment.spec
        return cls(
            {each.name: _of_parameter(experiment, each) for each in spec.parameters},
            {each.name: _of_metric(each) for each in spec.metrics},
        )


def with_unit(text: str, unit: str) -> str:
    """A value and its unit, such as `512 MiB`. A missing value stays empty."""
    if (text, unit) == ("1", "pods"):
        return "1 pod"
    return f"{text}{'' if unit == '%' else ' '}{unit}" if text and unit else text


def labelled(name: str, unit: str) -> str:
    """A heading for a column or an axis of bare numbers, such as `memory (MiB)`."""
    return f"{name} ({unit})" if unit else name


def is_monthly_cost(metric: Metric) -> bool:
    return metric.minimize and metric.name.lower() in _MONTHLY


def _of_metric(metric: Metric) -> str:
    if is_monthly_cost(metric):
        return f"{metric.unit or ''} a month".strip()
    if metric.unit:
        return "µs" if metric.unit == "us" else metric.unit
    for function, unit in _BY_QUERY.items():
        only_a_call = (
            rf"(?i)\{{\{{-?\s*{function}(\([^()]*\)|( +(\.[\w.]*|\"[^\"]*\"))+)\s*-?\}}\}}"
        )
        if metric.type == "kubernetes" and re.fullmatch(only_a_call, metric.query.strip()):
            return unit
    return _from_name(metric.name)


def _of_parameter(experiment: Experiment, parameter: Parameter) -> str:
    if parameter.unit or parameter.values:
        return parameter.unit
    lowest = {each.name: each.lowest for each in experiment.spec.parameters}
    usual, name = experiment.baseline or lowest, parameter.name
    # A constant such as a port may equal one of the parameter's values, but hardly both.
    low, high = (
        _uses(experiment, usual | {name: parameter.cast(end)}, name)
        for end in (parameter.min, parameter.max)
    )
    units = {unit for _, unit in low & high}
    return units.pop() if len(units) == 1 else _from_name(name)


def _uses(experiment: Experiment, assignments: Assignments, name: str) -> set[tuple[str, str]]:
    """Each field in which a trial has the parameter's own value with a unit, and that unit."""
    try:
        trial = render_trial(experiment, assignments, number=1, namespace="default")
    except TemplateError:
        return set()
    parts = [patch.shown for patch in trial.patches]
    parts += [{s.name: s.value for s in setup.helm_values} for setup in trial.setup]
    pattern = rf"(-Xm[sx]|-Xss)?(?<![\d.]){re.escape(str(assignments[name]))}([A-Za-z%]*)(?![\w.])"
    found = set()
    for path, text in _leaves(parts, ""):
        for flag, suffix in re.findall(pattern, text):
            in_field = _BY_FIELD.get((path.rpartition(".")[2], suffix))
            if (
                unit := _JVM_SIZES.get(suffix.lower())
                if flag
                else in_field or _SUFFIXES.get(suffix)
            ):
                found.add((path, unit))
    return found


def _leaves(data: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict) and {"op", "path", "value"} <= data.keys():  # of a JSON patch
        yield from _leaves(data["value"], str(data["path"]).replace("/", "."))
    elif isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _leaves(value, f"{path}.{key}")
    else:
        yield path, str(data)


def _from_name(name: str) -> str:
    words = re.sub("(?<=[a-z0-9])(?=[A-Z][a-z])", "_", name).lower().replace("-", "_").split("_")
    if words[-2:] in (["per", "second"], ["per", "sec"], ["per", "s"]):
        return f"{''.join(words[-3:-2])}/s"
    return _BY_LAST_WORD.get(words[-1], "") if len(words) > 1 or len(name) > 2 else ""
