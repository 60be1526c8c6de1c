"""Serving the flows to Prefect's UI and schedules."""

from typing import Annotated

from cyclopts import Parameter, validators

from kubetrial.cli.output import say


def serve(
    *,
    port: Annotated[
        int | None,
        Parameter(help="For the embedded server.", validator=validators.Number(gt=0, lt=65536)),
    ] = None,
    local: Annotated[bool, Parameter(help="Let runs execute commands on this machine.")] = False,
    reconcile_every: Annotated[
        int | None,
        Parameter(
            help="Enforce every stored hosting deployment at this interval, in seconds.",
            validator=validators.Number(gte=10),
        ),
    ] = None,
) -> None:
    """Serve the flows, so that they can be started from Prefect's UI and on schedules."""
    from kubetrial.deployments import serve

    serve(port=port, allow_local=local, announce=say, reconcile_every=reconcile_every)


COMMANDS = (serve,)
