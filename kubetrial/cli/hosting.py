"""The commands' work on hosting deployments."""

import os
import signal
from dataclasses import asdict
from typing import TYPE_CHECKING

from kubetrial.cli.options import (
    DEFAULT_RUN,
    Context,
    HostingOptions,
    Json,
    Location,
    Name,
    Namespace,
    RunOptions,
)
from kubetrial.cli.output import print_result, say, warn
from kubetrial.cli.prefect_server import start_prefect
from kubetrial.errors import InputError, Stopped

if TYPE_CHECKING:
    from kubetrial.experiments.operations.managed import Managed
    from kubetrial.files.hosting import HostingFile
    from kubetrial.hosting.run import HostingRun


def rollback(
    name: Name, /, *, namespace: Namespace = None, context: Context = None, json: Json = False
) -> None:
    """Return a hosting deployment to the spec that served before."""
    from kubetrial.experiments.operations.lookup import stored_hostings
    from kubetrial.hosting.run import HostingRun
    from kubetrial.store import Database

    database = Database()
    if not name:
        raise InputError("name the deployment to roll back")
    (record,) = stored_hostings(database, name, namespace, context)
    execute(HostingRun.to_roll_back(database, record), json)


def checked(
    file: "HostingFile", where: Location, options: RunOptions, rollout: HostingOptions
) -> "HostingRun":
    given = [name for name, value in asdict(options).items() if value != getattr(DEFAULT_RUN, name)]
    if given := given + ["local"] * where.local:
        option = given[0].replace("_", "-")
        raise InputError(f"--{option} is for experiments, and this is a HostingDeployment; drop it")
    from kubetrial.hosting.run import HostingRun

    return HostingRun.of_file(
        file, namespace=where.namespace, context=where.context, **asdict(rollout)
    )


def enforce(subject: "Managed", json: bool) -> None:
    from kubetrial.experiments.operations.hosting import ManagedHosting

    assert isinstance(subject, ManagedHosting), "there are only two kinds"
    execute(subject.enforcement(), json)


def execute(run: "HostingRun", json: bool) -> None:
    if run.changes:
        due = [action for action in run.changes.actions if action.action != "noop"]
        say(f"On {run.changes.where}" + ("".join(f"\n  {a}" for a in due) or ": nothing to change"))
        for warning in run.changes.warnings:
            warn(warning)
    start_prefect()
    from kubetrial.flows import reconcile_models

    run.listeners.append(say)
    interrupted = _stop_on_interrupt(run)
    try:
        names = reconcile_models.start(run)
    except Stopped:
        if not interrupted:
            raise
        say(f"Stopped part of the way. `kubetrial resume {run.record.name}` finishes it.")
        raise KeyboardInterrupt from None
    name, address = run.record.name, run.record.message if names else None
    text = ([["model", "backing name"], *names.items()], f"{name} is in service at {address}")
    result = {"name": name, "phase": run.record.phase, "address": address, "models": names}
    print_result(result, *(text if names else ()), json=json)


def _stop_on_interrupt(run: "HostingRun") -> list[int]:
    """The first Ctrl-C asks the run to stop. Nothing needs undoing, so a second just exits."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        if received:
            os._exit(130)
        received.append(number)
        run.stop.set("interrupted")

    signal.signal(signal.SIGINT, handle)
    return received
