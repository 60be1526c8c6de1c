"""Our flows as deployments. Each is named as its flow is, unless `serve` was given a name."""

import getpass
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import DeploymentApplyError, RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.types.entrypoint import EntrypointType

from kubetrial import flows
from kubetrial.deployments.forms import FormChoices, form
from kubetrial.errors import KubetrialError
from kubetrial.flows.public import prefect_api
from kubetrial.flows.served import deployment_name
from kubetrial.prefect_internals import set_form
from kubetrial.waiting import Stop

EXPORTS = {
    "experiment": "run_experiment",
    "sweep": "sweep",
    "tune": "tune_workload",
    "check": "check_change",
    "verify": "verify_changes",
    "canary": "run_canary",
    "fleet": "tune_fleet",
    "model-reconcile": "reconcile_models",
    "sync": "sync",
}
"""For each flow that can be served, its name in `kubetrial.flows`.

The most needed come first, as a workspace with a limit on deployments gets only those that fit.
"""

_LEFT_TO_USERS = {
    "concurrency_limit",
    "concurrency_options",
    "job_variables",
    "parameters",
    "schedules",
    "tags",
}
_SERVED_BY = "\n\nServed by "


def deployment(name: str, choices: FormChoices) -> RunnerDeployment:
    """A flow's deployment. Applying it again keeps what users have set in the UI."""
    flow = getattr(flows, EXPORTS[name])
    made = RunnerDeployment.from_flow(
        flow, deployment_name(name), entrypoint_type=EntrypointType.MODULE_PATH
    )
    made.entrypoint = f"{flows.__name__}.{EXPORTS[name]}"  # not the function that it wraps
    made.description = flow.description.partition("\n")[0] + _SERVED_BY + _this_user()
    made.model_fields_set.difference_update(_LEFT_TO_USERS)
    set_form(made, form(flow.parameters, choices))
    return made


def deployed(client: SyncPrefectClient, flow: str) -> DeploymentResponse | None:
    try:
        return client.read_deployment_by_name(f"{flow}/{deployment_name(flow)}")
    except ObjectNotFound:
        return None


def other_user(found: DeploymentResponse) -> str | None:
    """Who served this deployment last, if that was not this user on this host."""
    user = (found.description or "").partition(_SERVED_BY)[2]
    return user if user and user != _this_user() else None


def _this_user() -> str:
    try:
        return f"{getpass.getuser()} on {socket.gethostname()}"
    except (KeyError, OSError):  # a container's user may have no name
        return socket.gethostname()


@contextmanager
def connected() -> Iterator[SyncPrefectClient]:
    """A client of the configured or the embedded server, whose failures become our errors."""
    with prefect_api(Stop()), get_client(sync_client=True) as client:
        try:
            yield client
        except (httpx.HTTPError, DeploymentApplyError) as error:
            fix = (
                "delete a deployment that you do not need"
                if is_over_limit(error)
                else "check PREFECT_API_URL and its credentials"
            )
            said = prefect_says(error).splitlines()[0].rstrip(".")
            raise KubetrialError(
                f"cannot use Prefect at {client.api_url}: {said}; {fix}"
            ) from error


def prefect_says(error: Exception) -> str:
    """Prefect wraps the refusal of a deployment in two errors that leave out its reason."""
    refusal = error.__cause__ and error.__cause__.__cause__
    if isinstance(error, DeploymentApplyError) and isinstance(refusal, httpx.HTTPStatusError):
        return str(refusal.response.json().get("detail", refusal))
    return str(error)


def is_over_limit(error: Exception) -> bool:
    """Whether Prefect Cloud has refused a deployment because the workspace's plan has no room."""
    return "maximum number of deployments" in prefect_says(error)
