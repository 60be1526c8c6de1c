"""Forwards trials to a Prefect deployment on a work pool, and follows their flow runs."""

import logging
import random
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self, TypeVar
from uuid import UUID

import httpx
from prefect import Task, get_client
from prefect.client.schemas import State, StateType
from prefect.exceptions import ObjectNotFound, PrefectException
from prefect.runtime import flow_run
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.states import Cancelled, Crashed, Pending

from kubetrial.errors import InfrastructureFault, InputError
from kubetrial.flows.trial import run_name
from kubetrial.spec.reasons import Reason
from kubetrial.spec.scheduling import ErrorCode, Forwarding
from kubetrial.store import TrialRecord
from kubetrial.trials.scheduling.forwarding import RemoteState
from kubetrial.waiting import Stop

T = TypeVar("T")

log = logging.getLogger(__name__)

_READ_TIMEOUT = 60
_LONGEST_PAUSE = 3600
_RATE_LIMIT_TIMEOUT = 600  # Prefect Cloud counts requests by the minute, so this spans ten limits
_CODES: dict[int, ErrorCode] = {
    400: "InvalidArgument",
    401: "Unauthenticated",
    403: "PermissionDenied",
    404: "NotFound",
    408: "DeadlineExceeded",
    409: "Aborted",
    412: "FailedPrecondition",
    422: "InvalidArgument",
    429: "ResourceExhausted",
    499: "Cancelled",
    500: "Internal",
    501: "Unimplemented",
    502: "Unavailable",
    503: "Unavailable",
    504: "DeadlineExceeded",
}


class WorkPool:
    """Submits trials to a deployment on a Prefect work pool, and reports how their runs stand.

    Entering it checks that the deployment exists. `blocks` are passed on to each trial.
    """

    def __init__(
        self, experiment: str, spec: Forwarding, blocks: Sequence[str] | None, stop: Stop
    ) -> None:
        self._experiment, self._spec, self._blocks, self._stop = experiment, spec, blocks, stop
        self._parent, self._exit = UUID(flow_run.id), ExitStack()
        # No limit on waiting for a connection: when all are busy, a request queues.
        timeout = httpx.Timeout(_READ_TIMEOUT, connect=spec.endpoint.connect_timeout_s, pool=None)
        limits = httpx.Limits(max_connections=spec.connections_per_endpoint)
        self._client = get_client({"timeout": timeout, "limits": limits}, sync_client=True)

    def __enter__(self) -> Self:
        address = self._spec.endpoint.address

        def find() -> UUID | None:
            with suppress(ObjectNotFound):
                return self._client.read_deployment_by_name(address).id
            return None

        with ExitStack() as stack:
            stack.enter_context(self._client)
            if (deployment := self._retrying(find, self._stop)) is None:
                raise InputError(
                    f"Prefect has no deployment {address} to forward trials to; "
                    f"create it with `kubetrial pool {address.partition('/')[2]}`"
                )
            self._deployment, self._exit = deployment, stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def submit(self, trial: TrialRecord, delegation: str, stop: Stop) -> str:
        """Both requests are keyed by the delegation, so repeating one creates nothing more."""
        name = self._experiment
        parameters = {"experiment": name, "number": trial.number, "delegation": delegation}

        def create() -> str:
            # Prefect shows a flow run as a subflow if its parent has a task run that stands for it.
            stand_in = self._client.create_task_run(
                Task(lambda: None, name="trial"), self._parent, delegation, state=Pending()
            )
            created = self._client.create_flow_run_from_deployment(
                self._deployment,
                parameters=parameters | {"blocks": self._blocks},
                name=run_name(name, trial),
                idempotency_key=delegation,
                parent_task_run_id=stand_in.id,
            )
            return str(created.id)

        return self._retrying(create, stop)

    def progress(self, handle: str) -> RemoteState | None:
        try:
            with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
                state = self._client.read_flow_run(UUID(handle)).state
        except ObjectNotFound:
            return RemoteState(taken=False, over=True, said="it was deleted")
        except (httpx.HTTPError, PrefectException):
            return None
        if state is None:
            return None
        said = f"{state.name}: {state.message}" if state.message else str(state.name)
        return RemoteState(state.type != StateType.SCHEDULED, state.is_final(), said)

    def abandon(self, handle: str, why: str, *, crashed: bool) -> None:
        if handle and (progress := self.progress(handle)) and not progress.over:
            state: State[Any] = (Crashed if crashed else Cancelled)(message=why)
            with (
                suppress(httpx.HTTPError, PrefectException),
                temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),
            ):
                self._client.set_flow_run_state(UUID(handle), state, force=True)

    def _retrying(self, request: Callable[[], T], stop: Stop) -> T:
        """Retry by the scheduler's rules, and not by Prefect's client, which cannot be stopped.

        A request that was only rate-limited has not failed, so waiting uses up no retry.
        """
        retry, retries, deadline = self._spec.retry, 0, time.monotonic() + _RATE_LIMIT_TIMEOUT
        while True:
            try:
                with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
                    return request()
            except (httpx.HTTPError, PrefectException) as error:
                if (pause := _asked_to_wait(error)) and time.monotonic() + pause < deadline:
                    log.debug("Prefect's rate limit is reached; waiting %.1f s", pause)
                    stop.sleep(pause)
                    continue
                code, retries = _code_of(error), retries + 1
                if retries > retry.max_retries or code not in retry.retry_on_errors:
                    said = str(error).partition("\n")[0] or type(error).__name__
                    raise InfrastructureFault(
                        Reason.FORWARDING_FAILED, f"{code}: {said}"
                    ) from error
            spread = 1 + retry.jitter * (random.random() - 0.5)
            stop.sleep(min(retry.delay * 2 ** min(retries, 32), _LONGEST_PAUSE) * spread)


def _asked_to_wait(error: Exception) -> float | None:
    """For a 429, the seconds to wait, spread so that trials do not all come back at once."""
    if not (isinstance(error, httpx.HTTPStatusError) and error.response.status_code == 429):
        return None
    asked = error.response.headers.get("Retry-After", "")
    return max(float(asked) if asked.isdecimal() else 5, 1) * random.uniform(1, 1.25)


def _code_of(error: Exception) -> ErrorCode:
    """The gRPC code by which a scheduler file's `retry_on_errors` names this error."""
    if isinstance(error, httpx.HTTPStatusError):
        return _CODES.get(error.response.status_code, "Unknown")
    if isinstance(error, httpx.TransportError):
        return "DeadlineExceeded" if isinstance(error, httpx.TimeoutException) else "Unavailable"
    return "NotFound" if isinstance(error, ObjectNotFound) else "Unknown"
