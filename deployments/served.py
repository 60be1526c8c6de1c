"""Serving every flow from one process. Each run is a child process of it."""

import os
from collections.abc import Callable

import prefect
from prefect.deployments.runner import RunnerDeployment
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from kubetrial.errors import InputError
from kubetrial.flows import reconcile_models, run_experiment, sweep
from kubetrial.flows.experiment import ALLOW_LOCAL
from kubetrial.flows.public import prefect_api
from kubetrial.server import embedded_server
from kubetrial.waiting import Stop

RUNS_AT_ONCE = 32

_ENTRYPOINTS = {
    "kubetrial.flows.run_experiment": run_experiment,
    "kubetrial.flows.reconcile_models": reconcile_models,
    "kubetrial.flows.sweep": sweep,
}


def deployments(reconcile_every: int | None = None) -> list[RunnerDeployment]:
    made = []
    for entrypoint, flow in _ENTRYPOINTS.items():
        interval = reconcile_every if flow is reconcile_models else None
        deployment = RunnerDeployment.from_flow(
            flow, flow.name, interval=interval, entrypoint_type=EntrypointType.MODULE_PATH
        )
        deployment.entrypoint = entrypoint  # the flow, rather than the function that it wraps
        made.append(deployment)
    return made


def serve(
    *,
    port: int | None,
    allow_local: bool,
    announce: Callable[[str], None],
    reconcile_every: int | None = None,
) -> None:
    if server := embedded_server():
        server.start(port)
    elif port:
        raise InputError("--port is for the embedded server, and PREFECT_API_URL names another")
    os.environ[ALLOW_LOCAL] = "1" if allow_local else ""
    with prefect_api(Stop()):
        address = server.url if server else get_current_settings().ui_url
        announce(f"Serving {', '.join(flow.name for flow in _ENTRYPOINTS.values())} at {address}")
        prefect.serve(
            *deployments(reconcile_every),
            limit=RUNS_AT_ONCE,
            pause_on_shutdown=False,
            print_starting_message=False,
        )
