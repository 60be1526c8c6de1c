"""Commands for Prefect's UI, its schedules, and kubectl."""

import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from kubetrial.cli.files import read
from kubetrial.cli.options import (
    ANY_LOCATION,
    DEFAULT_RUN,
    File,
    Json,
    Loads,
    Location,
    RunOptions,
    Strict,
)
from kubetrial.cli.output import print_done, print_json, print_result, say, warn
from kubetrial.errors import InputError

if TYPE_CHECKING:
    from kubetrial.files import Reading
    from kubetrial.files.hosting import HostingFile

ServeName = Annotated[
    str | None,
    Parameter(
        name="--name",
        help="Names the deployments FLOW/NAME, apart from a colleague's on the same server.",
    ),
]


def serve(
    *,
    served_as: ServeName = None,
    only: Annotated[
        list[str] | None, Parameter(name="--flow", help="Serve this flow, and not all. Repeatable.")
    ] = None,
    port: Annotated[
        int | None,
        Parameter(help="For the embedded server.", validator=validators.Number(gt=0, lt=65536)),
    ] = None,
    host: Annotated[
        str | None, Parameter(help="Its address. Beyond loopback, it needs a password.")
    ] = None,
    local: Annotated[bool, Parameter(help="Let runs execute commands on this machine.")] = False,
    loads: Loads = None,
    reconcile_every: Annotated[
        str | None, Parameter(help="How often to enforce hosting deployments (at first 5m).")
    ] = None,
    sweep_every: Annotated[
        str | None, Parameter(help="How often to clean up after dead runs (at first 10m).")
    ] = None,
    verify_every: Annotated[
        str | None, Parameter(help="How often to look at promoted changes (at first 15m).")
    ] = None,
    sync_every: Annotated[
        str | None, Parameter(help="How often to act on what kubectl has applied (at first never).")
    ] = None,
) -> None:
    """Serve the flows, so that they can be started from Prefect's UI and on schedules."""
    from kubetrial.deployments.served import serve
    from kubetrial.workloads.saved_options import FILE_VARIABLE, SavedOptions

    if file := SavedOptions.read(loads).file:  # each fleet run reads it again
        os.environ[FILE_VARIABLE] = str(file.expanduser().absolute())
    _use_name(served_as)
    given = {
        "model-reconcile": reconcile_every,
        "sweep": sweep_every,
        "verify": verify_every,
        "sync": sync_every,
    }
    intervals = {flow: interval for flow, interval in given.items() if interval is not None}
    serve(
        host=host,
        port=port,
        allow_local=local,
        only=only or (),
        intervals=intervals,
        announce=say,
        warn=warn,
    )


def save(file: File, /, *, json: Json = False, strict: Strict = False) -> None:
    """Save an experiment, for the UI, automations and work pools to run by name."""
    experiment = read(file, strict)
    from kubetrial.store import Database, Experiments

    saved = Experiments(Database()).save_definition(experiment.name, experiment.to_object())
    print_result({"name": saved, "result": "saved"}, saved, json=json)


def schedule(
    file: File,
    /,
    *,
    cron: Annotated[str | None, Parameter(help="When, such as '0 3 * * 1'.")] = None,
    timezone: Annotated[str | None, Parameter(help="Of --cron (default UTC).")] = None,
    interval: Annotated[
        str | None, Parameter(help="How often, such as 12h or 7d, starting now.")
    ] = None,
    blocks: Annotated[
        list[str] | None, Parameter(name="--block", help="A saved connection, as TYPE/NAME.")
    ] = None,
    served_as: ServeName = None,
    where: Location = ANY_LOCATION,
    options: RunOptions = DEFAULT_RUN,
    json: Json = False,
    strict: Strict = False,
) -> None:
    """Tune an experiment again, or enforce a HostingDeployment, on a schedule."""
    if (cron is None) == (interval is None) or (timezone and not cron):
        raise InputError("give either --cron, which may have a --timezone, or --interval")
    if options.new:
        raise InputError("every scheduled run is a new round; drop --new")
    from kubetrial.files import Reading, read_either

    reading = read_either(file if file == "-" else Path(file), strict=strict)
    from kubetrial.blocks.loading import using
    from kubetrial.deployments import schedules
    from kubetrial.deployments.definitions import connected

    _use_name(served_as)
    when = schedules.every(interval or "") if cron is None else schedules.cron(cron, timezone)
    with connected() as client, using(blocks):
        if isinstance(reading, Reading):
            flow, (name, parameters) = "experiment", _retuning(reading, where, options)
        else:
            flow, (name, parameters) = "model-reconcile", _enforcing(reading, where, options)
        given = {
            key: value
            for key, value in (parameters | {"blocks": blocks}).items()
            if value is not None
        }
        name = schedules.put(client, flow, name, when, given)
    flags = " --local" * where.local + (f" --name {served_as}" if served_as else "")
    text = f"{name} scheduled. It runs while `kubetrial serve{flags}` does."
    print_result({"name": name, "result": "scheduled"}, text, json=json)


def schedules(*, served_as: ServeName = None, json: Json = False) -> None:
    """List the schedules."""
    from kubetrial.deployments.definitions import connected
    from kubetrial.deployments.schedules import listed

    _use_name(served_as)
    with connected() as client:
        found = listed(client)
    rows = [
        [
            s.name,
            s.flow,
            s.when,
            "active" if s.active else "paused",
            s.parameters.get("context") or "",
        ]
        for s in found
    ]
    print_result(found, [["name", "flow", "when", "state", "context"], *rows], json=json)


def unschedule(
    name: Annotated[str, Parameter(help="As `kubetrial schedules` lists it.")],
    /,
    *,
    served_as: ServeName = None,
    json: Json = False,
) -> None:
    """Remove a schedule. A run that is under way goes on."""
    from kubetrial.deployments.definitions import connected
    from kubetrial.deployments.schedules import remove

    _use_name(served_as)
    with connected() as client:
        print_done(remove(client, name), "unscheduled", json=json)


def crds(
    *,
    stormforge: Annotated[
        bool, Parameter(help="Define Red Sky's and StormForge's Experiment too.")
    ] = False,
) -> None:
    """Print the resource definitions that let kubectl drive kubetrial."""
    from kubetrial.experiments.sync.crds import definitions

    print_json({"apiVersion": "v1", "kind": "List", "items": definitions(stormforge=stormforge)})


def _use_name(given: str | None) -> None:
    """Put the name in the environment, where this process and the runs that it starts find it."""
    from kubetrial.flows.served import SERVE_NAME

    name = os.environ.get(SERVE_NAME) or None if given is None else given
    if name is None:
        return
    if not re.fullmatch(r"\w[\w-]{0,62}", name):
        source = SERVE_NAME if given is None else "--name"
        raise InputError(f"{source} takes up to 63 letters, digits, _ and -, not “{name:.80}”")
    os.environ[SERVE_NAME] = name


def _retuning(
    reading: "Reading", where: Location, options: RunOptions
) -> tuple[str, dict[str, Any]]:
    from kubetrial.experiments.recurring import to_schedule
    from kubetrial.experiments.request import Request

    for warning in reading.warnings:
        warn(warning)
    return to_schedule(Request(reading.experiment, **asdict(where), **asdict(options)), warn)


def _enforcing(
    file: "HostingFile", where: Location, options: RunOptions
) -> tuple[str, dict[str, Any]]:
    from kubetrial.kube.client.kubeconfig import Kubeconfig
    from kubetrial.store import Database, HostingPhase, Hostings, Identity

    if where.local or options != DEFAULT_RUN:
        raise InputError("a HostingDeployment's schedule takes only -n, --context and --block")
    config, declared = Kubeconfig.load(where.context), file.deployment
    namespace = where.namespace or declared.metadata.namespace or config.namespace
    record = Hostings(Database()).get(Identity(config.server, namespace, declared.name))
    if record is None or record.phase == HostingPhase.DESTROYED:
        raise InputError(
            f"a schedule enforces what was applied, and {namespace}/{declared.name} has not been; "
            "run `kubetrial apply` on the file first"
        )
    if record.desired != declared.to_object():
        warn("the file differs from the stored spec, which the schedule enforces; apply the file")
    parameters = {"deployment": record.name, "namespace": namespace, "context": record.context}
    return f"{namespace}/{record.name}", parameters


COMMANDS = (serve, save, schedule, schedules, unschedule, crds)
