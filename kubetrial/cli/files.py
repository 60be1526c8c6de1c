"""Commands that read a file and change nothing."""

from dataclasses import asdict
from json import dumps, loads
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from kubetrial.cli.options import Context, File, Json, Namespace, Strict
from kubetrial.cli.output import print_json, print_result, warn
from kubetrial.cli.workers import hints, pool
from kubetrial.errors import InputError
from kubetrial.redaction import redact

if TYPE_CHECKING:
    from kubetrial.spec import Experiment
    from kubetrial.spec.objects import Object


def read(file: str, strict: bool) -> "Experiment":
    from pathlib import Path

    from kubetrial.files import read_experiment

    reading = read_experiment(file if file == "-" else Path(file), strict=strict)
    for warning in reading.warnings:
        warn(warning)
    return reading.experiment


def validate(file: File, /, *more: File, json: Json = False, strict: Strict = False) -> None:
    """Check files, with no cluster."""
    from kubetrial.files import validate_file

    errors: list[str] = []
    valid: list[str] = []
    verdicts: list[Object] = []
    for path in (file, *more):
        try:
            validation = validate_file(path, strict=strict)
        except InputError as error:
            errors.append(redact(str(error)))
            verdicts.append({"file": path, "valid": False, "error": errors[-1]})
        else:
            for warning in validation.warnings:
                warn(warning)
            valid.append(f"{path}: valid: {validation.summary}")
            verdicts.append({"file": path, "valid": True, **asdict(validation)})
    print_result(verdicts, "\n".join(valid), json=json)
    if errors:
        raise InputError("\n".join(errors))


def render(
    file: File,
    /,
    *,
    settings: Annotated[
        list[str] | None,
        Parameter(name="--set", help="NAME=VALUE. Others take their baseline, else their lowest."),
    ] = None,
    namespace: Namespace = None,
    json: Json = False,
    strict: Strict = False,
) -> None:
    """Show one trial's patches and Job, with no cluster."""
    from kubetrial.experiments.operations.rendering import rendered
    from kubetrial.files import parse_assignments

    experiment = read(file, strict)
    trial = rendered(experiment, parse_assignments(experiment, settings or ()), namespace)
    print_result(trial, _as_yaml(trial), json=json)


def schema() -> None:
    """Print the JSON Schema of experiment files, for editors."""
    from kubetrial.files import json_schema

    print_json(json_schema())


def rbac(
    file: File,
    /,
    *,
    namespace: Namespace = None,
    context: Context = None,
    service_account: Annotated[
        str | None, Parameter(help="Bind them to this NAME or NAMESPACE:NAME (default kubetrial).")
    ] = None,
    user: Annotated[str | None, Parameter(help="Bind them to this user instead.")] = None,
    json: Json = False,
) -> None:
    """Print the roles that an experiment needs, and their bindings."""
    from kubetrial.experiments.operations import cluster
    from kubetrial.experiments.request import Request

    request = Request(read(file, strict=False), namespace=namespace, context=context)
    roles = cluster.roles(request, service_account=service_account, user=user)
    print_result({"apiVersion": "v1", "kind": "List", "items": roles}, _as_yaml(*roles), json=json)


def _as_yaml(*documents: "Object") -> str:
    from kubetrial.files.syntax import as_yaml

    return as_yaml(*loads(dumps(documents))).removesuffix("\n")


COMMANDS = (validate, render, schema, rbac, hints, pool)
