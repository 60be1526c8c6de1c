"""A work pool for forwarded trials, and the deployment of the trial flow on it."""

from importlib.resources import files
from typing import Any, Literal

import httpx
import yaml
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.deployments.runner import DeploymentApplyError, RunnerDeployment
from prefect.exceptions import ObjectNotFound, PrefectException
from prefect.runner.storage import LocalStorage
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker
from pydantic import ValidationError

from kubetrial.deployments.definitions import is_over_limit
from kubetrial.errors import InputError, KubetrialError
from kubetrial.flows.public import prefect_api
from kubetrial.flows.trial import run_forwarded_trial
from kubetrial.prefect_internals import call_sync
from kubetrial.waiting import Stop

PoolType = Literal["process", "kubernetes"]


def shipped(name: str) -> str:
    return files(__package__).joinpath(name).read_text()


def deploy(pool: str, kind: PoolType | None, variables: dict[str, Any]) -> str:
    """Create the pool unless it exists, and deploy the trial flow to it. Returns the address."""
    try:
        with prefect_api(Stop()), get_client(sync_client=True) as client:
            _provide(client, pool, kind, variables)
            deployment = RunnerDeployment.from_flow(
                run_forwarded_trial,
                pool,
                work_pool_name=pool,
                job_variables=variables,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            # The flow is installed, but with no pull step a worker copies its whole folder first.
            deployment.storage = LocalStorage("/")
            call_sync(deployment.apply)
    except ValidationError as error:
        raise InputError(f"{pool!r} cannot name a work pool: {error.errors()[0]['msg']}") from None
    except (httpx.HTTPError, PrefectException, DeploymentApplyError) as error:
        fix = "delete one that you do not need" if is_over_limit(error) else "check PREFECT_API_URL"
        raise KubetrialError(f"Prefect refused: {error!s:.500}; {fix}") from error
    return f"{run_forwarded_trial.name}/{pool}"


def _provide(
    client: SyncPrefectClient, pool: str, kind: PoolType | None, variables: dict[str, Any]
) -> None:
    wanted = WorkPoolCreate(name=pool, type=kind or ("kubernetes" if variables else "process"))
    try:
        existing = client.read_work_pool(pool).type
    except ObjectNotFound:
        existing = None
    if existing and kind not in (None, existing):
        raise InputError(
            f"work pool {pool} is of type {existing}; drop --type, or use another name"
        )
    if variables and (existing or wanted.type) == "process":
        raise InputError("--image and --namespace are for a kubernetes pool; drop them")
    if existing:
        return
    if wanted.type == "process":
        wanted.base_job_template = ProcessWorker.get_default_base_job_template()
    elif "image" in variables:
        wanted.base_job_template = yaml.safe_load(shipped("job-template.yaml"))
    else:
        raise InputError(
            "a kubernetes pool needs --image; `kubetrial pool --print Dockerfile` helps"
        )
    client.create_work_pool(wanted)
