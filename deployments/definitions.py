"""Our flows as deployments, each named as its flow is."""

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
from kubetrial.deployments.forms import Choices, form
from kubetrial.errors import KubetrialError
from kubetrial.flows.public import prefect_api
from kubetrial.waiting import Stop

EXPORTS = {
    "experiment": "run_experiment",
    "model-reconcile": "reconcile_models",
    "sweep": "sweep",
    "sync": "sync",
}
"""By deployment, the flow's name in `kubetrial.flows`."""

_LEFT_TO_USERS = {
    "concurrency_limit",
    "concurrency_options",
    "job_variables",
    "parameters",
    "schedules",
    "tags",
}


def deployment(name: str, choices: Choices) -> RunnerDeployment:
    """Applying it again keeps what users have set in the UI, schedules above all."""
    flow = getattr(flows, EXPORTS[name])
    made = RunnerDeployment.from_flow(flow, name, entrypoint_type=EntrypointType.MODULE_PATH)
    made.entrypoint = f"{flows.__name__}.{EXPORTS[name]}"  # not the function that it wraps
    made.description = flow.description.partition("\n")[0]
    made.model_fields_set.difference_update(_LEFT_TO_USERS)
    made._parameter_openapi_schema = form(flow.parameters, choices)  # there is no public way
    return made


def deployed(client: SyncPrefectClient, name: str) -> DeploymentResponse | None:
    try:
        return client.read_deployment_by_name(f"{name}/{name}")
    except ObjectNotFound:
        return None


@contextmanager
def connected() -> Iterator[SyncPrefectClient]:
    """A client of the configured or the embedded server, whose failures become our errors."""
    with prefect_api(Stop()), get_client(sync_client=True) as client:
        try:
            yield client
        except (httpx.HTTPError, DeploymentApplyError) as error:
            raise KubetrialError(
                f"cannot use Prefect at {client.api_url}: {str(error).splitlines()[0]}; "
                "check PREFECT_API_URL and its credentials"
            ) from error
