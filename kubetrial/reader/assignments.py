"""Assignments from the command line, as in `--set cpu=500`."""

from collections.abc import Sequence

from kubetrial.errors import InputError
from kubetrial.reader.checks.space import describe
from kubetrial.spec import Assignments, Experiment, Parameter, Value
from kubetrial.spec.syntax import Node, Shape, conform, suggestion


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


def _value(parameter: Parameter, text: str) -> Value | None:
    node = Node(text, text=text)
    conform(node, Shape("string" if parameter.values else "number"))
    return (
        parameter.cast(node.value)
        if node.value is not None and parameter.admits(node.value)
        else None
    )
