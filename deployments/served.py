"""Serving every flow from one process. Each run is a child process of it."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.deployments.runner import DeploymentApplyError
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.settings import get_current_settings

from kubetrial.blocks.loading import register_types
from kubetrial.deployments import schedules
from kubetrial.deployments.definitions import (
    EXPORTS,
    connected,
    deployed,
    deployment,
    is_over_limit,
    other_user,
    prefect_says,
)
from kubetrial.deployments.forms import FormChoices
from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.flows.scheduled import skip_backlog
from kubetrial.flows.served import ALLOW_LOCAL, deployment_name
from kubetrial.prefect_internals import call_sync
from kubetrial.server import embedded_server
from kubetrial.store import Database
from kubetrial.waiting import Stop

_RUNS_AT_ONCE = 32
_POLL_EVERY = 2.0  # seconds between Run in the UI and its start
_MAINTAIN_EVERY = 5.0


def serve(
    *,
    host: str | None,
    port: int | None,
    allow_local: bool,
    only: Sequence[str],
    intervals: Mapping[str, str],
    announce: Callable[[str], None],
    warn: Callable[[str], None],
) -> None:
    """Serve all flows, or `only` those, until interrupted. `intervals` replace their schedules."""
    wanted = _chosen(only, intervals)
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
        choices = FormChoices.current(database)
        runner = Runner("kubetrial", _POLL_EVERY, limit=_RUNS_AT_ONCE, pause_on_shutdown=False)
        ids = _deploy(client, wanted, warn)
        for flow in ids:
            call_sync(runner.add_deployment, deployment(flow, choices))
            if flow in timings:
                schedules.put(client, flow, flow, timings[flow], {})
        skip_backlog(list(ids.values()))
        address = get_current_settings().ui_url
        if server:
            address = server.how_to_open(on_terminal=sys.stderr.isatty())
        announce(f"Serving {', '.join(f'{f}/{deployment_name(f)}' for f in ids)} at {address}")
        over = Stop()
        arguments = (_maintain, list(ids), database, choices, over)
        threading.Thread(target=copy_context().run, args=arguments, daemon=True).start()
        _take_ctrl_c_as_sigterm()
        try:
            with suppress(TerminationSignal):
                asyncio.run(runner.start())
        finally:
            over.set()


def _chosen(only: Sequence[str], intervals: Mapping[str, str]) -> list[str]:
    if unknown := [flow for flow in only if flow not in EXPORTS]:
        raise InputError(f"there is no flow {unknown[0]}; --flow takes {', '.join(EXPORTS)}")
    wanted = list(dict.fromkeys(only or EXPORTS))
    if unserved := [flow for flow in intervals if flow not in wanted]:
        raise InputError(f"{unserved[0]} has an interval but is not served; add --flow for it")
    return wanted


def _deploy(
    client: SyncPrefectClient, flows: Sequence[str], warn: Callable[[str], None]
) -> dict[str, UUID]:
    """Deploy as many of the flows as the workspace has room for, and return their ids."""
    ids: dict[str, UUID] = {}
    others: set[str] = set()
    for flow in flows:
        if (found := deployed(client, flow)) and (user := other_user(found)):
            others.add(user)
        try:
            ids[flow] = schedules.ensure_deployed(client, flow)
        except DeploymentApplyError as error:
            if not is_over_limit(error) or (not ids and flow == flows[-1]):
                raise
            said = prefect_says(error)
            warn(f"{flow} is not served; --flow chooses which are. Prefect says: {said}")
    if others:
        warn(
            f"these deployments were last served by {' and '.join(sorted(others))}, and their runs "
            "go to whoever serves them; to have your own, stop and pass --name"
        )
    return ids


def _take_ctrl_c_as_sigterm() -> None:
    """Prefect's runner kills its runs on Ctrl-C, but on SIGTERM cancels them, so that they restore.

    Runs inherit this thread's mask, and so miss the terminal's signal. Our other threads get it.
    """
    signal.signal(signal.SIGINT, lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _maintain(flows: Sequence[str], database: Database, offered: FormChoices, over: Stop) -> None:
    """Restart the embedded server if it dies, and have the forms offer whatever is saved."""
    server = embedded_server()
    with suppress(Stopped):
        while True:
            over.sleep(_MAINTAIN_EVERY)
            with suppress(httpx.HTTPError, DeploymentApplyError, KubetrialError, OSError):
                if server:
                    server.start()
                choices = FormChoices.current(database)
                for flow in flows if choices != offered else ():
                    call_sync(deployment(flow, choices).apply)
                offered = choices
