"""Assignments that a user gives: `--set cpu=500`, or whole trials to run."""

from collections.abc import Mapping, Sequence

from kubetrial.errors import InputError
from kubetrial.files.checks.space import describe
from kubetrial.files.syntax import Node, Shape, conform, suggestion
from kubetrial.spec import Assignments, Experiment, Parameter, Value


def parse_assignments(experiment: Experiment, settings: Sequence[str]) -> Assignments:
    """A value for every parameter: the one set, else the baseline, else the lowest."""
    parameters = {parameter.name: parameter for parameter in experiment.spec.parameters}
    given: Assignments = {}
    errors = []
    for setting in settings:
        name, equals, text = setting.partition("=")
        name = name.strip()
        if not equals:
            errors.append(f"--set {setting}: there is no value; write NAME=VALUE")
        elif name not in parameters:
            fix = suggestion(name, parameters)
            errors.append(f"--set {setting}: there is no parameter `{name}`; {fix}")
        elif name in given:
            errors.append(f"--set {setting}: `{name}` is already set; give it once")
        elif (value := _value(parameters[name], text)) is None:
            fix = f"use {describe(parameters[name])}"
            errors.append(f"--set {setting}: {text!r} is not a value of `{name}`; {fix}")
        else:
            given[name] = value
    if errors:
        raise InputError("\n".join(errors))
    return (experiment.baseline or {name: p.lowest for name, p in parameters.items()}) | given


def check_assignments(experiment: Experiment, trials: Sequence[object]) -> list[Assignments]:
    """Each trial's values, typed. A parameter that is left out takes its baseline."""
    checked, errors = [], []
    for index, given in enumerate(trials):
        assignments, problems = _trial(experiment, given)
        checked.append(assignments)
        errors += [f"assignments[{index}]: {problem}" for problem in problems]
    if errors:
        raise InputError("\n".join(errors))
    return checked


def _trial(experiment: Experiment, given: object) -> tuple[Assignments, list[str]]:
    if not isinstance(given, Mapping):
        return {}, [f"{given!r} is not a mapping from parameter names to values"]
    parameters = {parameter.name: parameter for parameter in experiment.spec.parameters}
    usual = experiment.baseline or {name: p.lowest for name, p in parameters.items() if p.constant}
    problems = [
        f"there is no parameter `{name}`; {suggestion(str(name), parameters)}"
        for name in given
        if name not in parameters
    ]
    assignments: Assignments = {}
    for name, parameter in parameters.items():
        if (written := given.get(name, usual.get(name))) is None:
            problems.append(f"`{name}` has no value; give it {describe(parameter)}")
        elif (value := _value(parameter, _text(written))) is None:
            problems.append(f"{written!r} is not a value of `{name}`; use {describe(parameter)}")
        else:
            assignments[name] = value
    return assignments, problems or [
        f"these values break constraint {rule.name or index + 1}; change them, or the constraint"
        for index, rule in enumerate(experiment.spec.constraints)
        if not rule.holds(assignments)
    ]


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _value(parameter: Parameter, text: str) -> Value | None:
    node = Node(text, text=text)
    conform(node, Shape("string" if parameter.values else "number"))
    return (
        parameter.cast(node.value)
        if node.value is not None and parameter.admits(node.value)
        else None
    )
