"""A thread that stops a flow run on Cancel, and restarts the embedded server if it dies."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from uuid import UUID

import httpx
from prefect import get_client
from prefect.exceptions import PrefectException
from prefect.runtime import flow_run

from kubetrial.errors import KubetrialError, Stopped
from kubetrial.server import embedded_server
from kubetrial.waiting import Stop

_EVERY = 3.0


@contextmanager
def supervised(stop: Stop) -> Iterator[None]:
    """Prefect passes Cancel on only to runs that a worker or a runner started, so we ask."""
    over = Stop()
    arguments = (_supervise, UUID(flow_run.id), stop, over)
    threading.Thread(target=copy_context().run, args=arguments, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _supervise(run_id: UUID, stop: Stop, over: Stop) -> None:
    server = embedded_server()
    with suppress(Stopped), get_client(sync_client=True) as client:
        while True:
            over.sleep(_EVERY)
            with suppress(httpx.HTTPError, PrefectException, KubetrialError, OSError):
                if server:
                    server.start()
                state = client.read_flow_run(run_id).state
                if state and (state.is_cancelling() or state.is_cancelled()):
                    stop.set("the run was cancelled in Prefect")
