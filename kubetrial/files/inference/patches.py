"""Finds the fields that each parameter moves, by rendering the trial at two of its values."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kubetrial.files.templates import RenderedTrial, TemplateError, render_trial
from kubetrial.spec import Assignments, Experiment, Value

Path = tuple[str, ...]
"""A list's item is known by its name, or else as `#` and its position."""


class Place(NamedTuple):
    """One field that a trial writes."""

    workload: str
    """It is empty if the patch has a selector, or if the field is a Helm value."""
    path: Path


class Write(NamedTuple):
    """What a field holds at the lowest and at the highest value of one parameter."""

    place: Place
    low: Value
    at_low: Any
    high: Value
    at_high: Any


def writes_of(experiment: Experiment) -> dict[str, list[Write]]:
    """By parameter, the fields that differ when that parameter alone is changed."""
    parameters = experiment.spec.parameters
    usual = experiment.baseline or {parameter.name: parameter.lowest for parameter in parameters}
    writes: dict[str, list[Write]] = {parameter.name: [] for parameter in parameters}
    if not (experiment.spec.patches or experiment.trial.setup_tasks):
        return writes

    for parameter in parameters:
        if parameter.values:
            continue
        low, high = parameter.cast(parameter.min), parameter.cast(parameter.max)
        at_low = _fields(experiment, usual | {parameter.name: low})
        at_high = _fields(experiment, usual | {parameter.name: high})
        for place, value in at_low.items():
            if place in at_high and (at_high[place] != value or _is_constant(low, high, value)):
                writes[parameter.name].append(Write(place, low, value, high, at_high[place]))
    return writes


def _is_constant(low: Value, high: Value, written: Any) -> bool:
    """A constant moves nothing, so only its own value in a field shows that it goes there."""
    return low == high and str(written).startswith(str(low))


def _fields(experiment: Experiment, assignments: Assignments) -> dict[Place, Any]:
    try:
        trial = render_trial(experiment, assignments, number=1, namespace="default")
    except TemplateError:
        return {}
    return dict(_written(trial))


def _written(trial: RenderedTrial) -> Iterator[tuple[Place, Any]]:
    for patch in trial.patches:
        workload = patch.target.name or ("job" if patch.for_job else "")
        parts = _operations(patch.data or ()) if patch.type == "json" else [((), patch.data)]
        for start, data in parts:
            for path, value in _leaves(start, data):
                yield Place(workload, path), value
    for setup in trial.setup:
        for setting in setup.helm_values:
            yield Place("", ("helm", setup.task.name, *setting.name.split("."))), setting.value


def _operations(json_patch: Any) -> list[tuple[Path, Any]]:
    parts = []
    for operation in json_patch:
        if operation.get("op") in ("add", "replace") and "value" in operation:
            steps = operation["path"].split("/")
            path = tuple(f"#{step}" if step.isdigit() else step for step in steps)
            parts.append((path, operation["value"]))
    return parts


def _leaves(path: Path, data: Any) -> Iterator[tuple[Path, Any]]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _leaves((*path, key), value)
    elif isinstance(data, list):
        for position, item in enumerate(data):
            name = item.get("name") if isinstance(item, dict) else None
            yield from _leaves((*path, str(name or f"#{position}")), item)
    else:
        yield path, data
