"""The embedded server's own process: Prefect's app on a socket that its first client opened."""

import fcntl
import socket
import sys
import threading
import time
from pathlib import Path
from typing import IO

import uvicorn
from prefect.settings import get_current_settings

from kubetrial.prefect_internals import lock_sqlite_at_once, server_app
from kubetrial.server import SIGN_IN_PATH

_LINGER = 10  # seconds without a client, in which the next command may come and find us warm


def _exit_when_unused(server: uvicorn.Server, clients: IO[str]) -> None:
    """Once we keep the lock, a new client waits for our exit and then starts another server."""
    idle = 0
    while idle < _LINGER:
        if idle:
            fcntl.flock(clients, fcntl.LOCK_UN)
        time.sleep(1)
        try:
            fcntl.flock(clients, fcntl.LOCK_EX | fcntl.LOCK_NB)
            idle += 1
        except BlockingIOError:
            idle = 0
    server.should_exit = True


def main(listener: int) -> None:
    url = get_current_settings().server.database.connection_url
    assert url is not None
    lock_sqlite_at_once(url.get_secret_value())
    config = uvicorn.Config(
        server_app(SIGN_IN_PATH),
        log_level="warning",
        timeout_keep_alive=60,
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(config)
    with Path("clients.lock").open("a") as clients:
        threading.Thread(target=_exit_when_unused, args=(server, clients), daemon=True).start()
        server.run([socket.socket(fileno=listener)])


if __name__ == "__main__":
    main(int(sys.argv[1]))
