"""Commands for scheduler files: resource hints, and a work pool to forward trials to."""

from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from kubetrial.cli.options import ANY_LOCATION, Json, Location, Name
from kubetrial.cli.output import print_json, print_result, print_text, warn, write_whole
from kubetrial.errors import InputError


def hints(
    *names: Name,
    where: Location = ANY_LOCATION,
    output: Annotated[
        Path | None, Parameter(name=("--output", "-o"), help="The file, instead of printing.")
    ] = None,
) -> None:
    """Write resource hints from the past trials of these experiments, or of all."""
    from kubetrial.experiments.operations.hints import hints as from_trials

    if not (found := from_trials(names, **asdict(where))):
        warn("no trial with values has requested CPU or memory, so there are no hints")
    if output is None:
        return print_json({"hints": found})
    return write_whole(output, dumps({"hints": found}, indent=2) + "\n")


def pool(
    name: Annotated[str | None, Parameter(help="The work pool, created if it is missing.")] = None,
    /,
    *,
    kind: Annotated[
        Literal["process", "kubernetes"] | None,
        Parameter(name="--type", help="How its workers run a trial (default process)."),
    ] = None,
    image: Annotated[str | None, Parameter(help="The image of a kubernetes pool's Jobs.")] = None,
    namespace: Annotated[
        str | None,
        Parameter(name=("--namespace", "-n"), help="Their namespace (default kubetrial)."),
    ] = None,
    shipped: Annotated[
        Literal["rbac.yaml", "job-template.yaml", "Dockerfile"] | None,
        Parameter(name="--print", help="Only print this file of a kubernetes pool."),
    ] = None,
    json: Json = False,
) -> None:
    """Deploy the trial flow to a Prefect work pool, for a scheduler to forward trials to."""
    if bool(name) == bool(shipped):
        raise InputError("give the name of a work pool, or --print, but not both")
    if shipped and json:
        raise InputError("--print prints a file as it is; drop --json")
    from kubetrial.deployments import pools

    if shipped:
        return print_text(pools.shipped(shipped), end="")
    variables = {key: given for key, given in (("image", image), ("namespace", namespace)) if given}
    address = pools.deploy(str(name), kind, variables)
    text = (
        f"Deployed {address}. Give it as a `grpc` scheduler's address, and start workers:\n"
        f"  prefect worker start --pool {name}"
    )
    return print_result({"name": name, "result": "deployed", "address": address}, text, json=json)
