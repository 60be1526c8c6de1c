"""Checks what callers tell the optimiser, and adapts what an earlier experiment found."""

import math
from collections.abc import Collection, Mapping
from numbers import Real

from kubetrial.errors import InputError
from kubetrial.search.observations import Observation, ResourceUsage, is_needed
from kubetrial.spec import Assignments, Experiment, Parameter, Value

_MOST_OUTSIDE = 0.1
"""How far outside a range, as a share of its width, an earlier result still tells of its edge."""


def checked_assignments(experiment: Experiment, given: Mapping[str, Value]) -> Assignments:
    """Plain values for all parameters. Constants may be left out."""
    parameters = experiment.spec.parameters
    _check_names("parameter", given, [parameter.name for parameter in parameters])
    assignments = {}
    for parameter in parameters:
        if parameter.name not in given and not parameter.constant:
            raise InputError(f"The assignments lack parameter {parameter.name!r}.")
        value = given.get(parameter.name, parameter.lowest)
        if not (isinstance(value, str | Real) and parameter.admits(value)):
            raise InputError(
                f"Parameter {parameter.name!r} must be {_describe(parameter)}, not {value!r}."
            )
        assignments[parameter.name] = _plain(parameter, value)
    return assignments


def checked_observation(experiment: Experiment, given: Observation) -> Observation:
    """A copy, of plain values, that has a number for every metric that the search needs."""
    assignments = checked_assignments(experiment, given.assignments)
    usage = _checked_usage(experiment, given.usage)
    if given.values is None:
        return Observation(assignments, None, usage=usage)
    metrics = experiment.spec.metrics
    for numbers in (given.values, given.errors):
        _check_names("metric", numbers, [metric.name for metric in metrics])
    printed = [m for m in metrics if not m.optional or m.name in given.values]
    needed = [metric.name for metric in printed if is_needed(metric)]
    for name in needed:
        if not _is_number(value := given.values.get(name)):
            problem = f"is {value!r}" if name in given.values else "is missing"
            raise InputError(
                f"The value of metric {name!r} {problem}. Give a finite number, "
                "or None in place of all values if the trial failed."
            )
        if not (_is_number(error := given.errors.get(name, 0.0)) and error >= 0):
            raise InputError(f"The error of metric {name!r} must be 0 or more, not {error!r}.")
    values, errors = _numbers(given.values, needed), _numbers(given.errors, needed)
    return Observation(assignments, values, errors, usage)


def _checked_usage(
    experiment: Experiment, given: Mapping[str, ResourceUsage]
) -> dict[str, ResourceUsage]:
    _check_names("parameter", given, [parameter.name for parameter in experiment.spec.parameters])
    for name, usage in given.items():
        known = isinstance(usage, ResourceUsage) and usage.resource in ("cpu", "memory")
        if not (known and _is_number(usage.used) and usage.used >= 0 and usage.burst > 0):
            raise InputError(
                f"The usage of parameter {name!r} is {usage!r}. "
                "Give a ResourceUsage of 'cpu' or 'memory', with 0 or more used, and some burst."
            )
    return dict(given)


def adapted(experiment: Experiment, earlier: Observation) -> Observation | None:
    """An earlier experiment's result in this one's terms, or None if it says nothing here.

    A parameter that is new is taken to have been at its baseline, or else mid-range.
    """
    parameters = [p for p in experiment.spec.parameters if not p.constant]
    if not any(parameter.name in earlier.assignments for parameter in parameters):
        return None
    assignments = {}
    for parameter in parameters:
        value = _moved_into_range(parameter, earlier.assignments.get(parameter.name))
        if value is None:
            return None
        assignments[parameter.name] = value
    if earlier.values is None:
        return Observation(assignments, None)
    needed = [metric.name for metric in experiment.spec.metrics if is_needed(metric)]
    values = _numbers(earlier.values, needed)
    return Observation(assignments, values, _numbers(earlier.errors, values)) if values else None


def _moved_into_range(parameter: Parameter, value: Value | None) -> Value | None:
    if value is None:
        middle = parameter.lowest if parameter.values else (parameter.min + parameter.max) / 2
        return _plain(parameter, middle if parameter.baseline is None else parameter.baseline)
    if parameter.values:
        return str(value) if str(value) in parameter.values else None
    if not _is_number(value):
        return None
    nearest = min(max(float(value), parameter.min), parameter.max)
    width = parameter.max - parameter.min
    reach = _MOST_OUTSIDE * (min(width, nearest) if parameter.min > 0 else width)
    return _plain(parameter, nearest) if abs(nearest - float(value)) <= reach else None


def _check_names(kind: str, given: object, known: list[str]) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"Expected a mapping from {kind} names, not {given!r}.")
    for name in given:
        if name not in known:
            raise InputError(f"The experiment has no {kind} {name!r}. It has: {', '.join(known)}.")


def _describe(parameter: Parameter) -> str:
    if parameter.values:
        return "one of " + ", ".join(map(repr, parameter.values))
    number = "a whole number" if parameter.kind == "int" else "a number"
    return f"{number} from {parameter.min} to {parameter.max}"


def _plain(parameter: Parameter, value: Value) -> Value:
    if parameter.values:
        return str(value)
    return round(float(value)) if parameter.kind == "int" else float(value)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _numbers(given: Mapping[str, float], names: Collection[str]) -> dict[str, float]:
    return {name: float(given[name]) for name in names if _is_number(given.get(name))}
