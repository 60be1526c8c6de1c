"""Serving every flow from one process. Each run is a child process of it."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import copy_context

import httpx
from prefect.deployments.runner import DeploymentApplyError
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.settings import get_current_settings

from kubetrial.blocks.loading import register_types
from kubetrial.deployments import schedules
from kubetrial.deployments.definitions import EXPORTS, connected, deployment
from kubetrial.deployments.forms import Choices
from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.flows.scheduled import skip_backlog
from kubetrial.flows.submitted import ALLOW_LOCAL
from kubetrial.server import embedded_server
from kubetrial.store import Database
from kubetrial.waiting import Stop

_RUNS_AT_ONCE = 32
_LOOK_EVERY = 2.0  # seconds between Run in the UI and its start
_UPKEEP_EVERY = 5.0


def serve(
    *,
    host: str | None,
    port: int | None,
    allow_local: bool,
    intervals: Mapping[str, str],
    announce: Callable[[str], None],
) -> None:
    """Serve until interrupted. `intervals` replace those flows' default schedules."""
    timings = {flow: schedules.every(interval) for flow, interval in intervals.items()}
    database = Database()
    if server := embedded_server():
        server.start(port, host)
    elif port or host:
        raise InputError(
            "--host and --port are for the embedded server, and PREFECT_API_URL names another"
        )
    os.environ[ALLOW_LOCAL] = "1" if allow_local else ""
    with connected() as client:
        register_types()
        choices = Choices.current(database)
        runner = Runner("kubetrial", _LOOK_EVERY, limit=_RUNS_AT_ONCE, pause_on_shutdown=False)
        ids = [schedules.ensure_deployed(client, flow) for flow in EXPORTS]
        for flow in EXPORTS:
            runner.add_deployment(deployment(flow, choices), _sync=True)  # type: ignore[call-arg]
        for flow, timing in timings.items():
            schedules.put(client, flow, flow, timing, {})
        skip_backlog(ids)
        address = server.url if server else get_current_settings().ui_url
        announce(f"Serving {', '.join(EXPORTS)} at {address}")
        over = Stop()
        upkeep = (_keep_up, database, choices, over)
        threading.Thread(target=copy_context().run, args=upkeep, daemon=True).start()
        _take_ctrl_c_as_sigterm()
        try:
            with suppress(TerminationSignal):
                asyncio.run(runner.start())
        finally:
            over.set()


def _take_ctrl_c_as_sigterm() -> None:
    """Prefect's runner kills its runs on Ctrl-C, but on SIGTERM cancels them, so that they restore.

    Runs inherit this thread's mask, and so miss the terminal's signal. Our other threads get it.
    """
    signal.signal(signal.SIGINT, lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _keep_up(database: Database, offered: Choices, over: Stop) -> None:
    """Restart the embedded server if it dies, and have the forms offer whatever is saved."""
    server = embedded_server()
    with suppress(Stopped):
        while True:
            over.sleep(_UPKEEP_EVERY)
            with suppress(httpx.HTTPError, DeploymentApplyError, KubetrialError, OSError):
                if server:
                    server.start()
                choices = Choices.current(database)
                for flow in EXPORTS if choices != offered else ():
                    deployment(flow, choices).apply(_sync=True)  # type: ignore[call-arg]
                offered = choices
