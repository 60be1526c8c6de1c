"""Finding or starting the embedded server.

Everything rests on file locks, which the kernel releases however a process dies. The server holds
`server.lock` for its life. Each client holds a share of `clients.lock` for its own, and the server
exits when it can take that lock whole.
"""

import fcntl
import ipaddress
import json
import os
import secrets
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

import httpx

from kubetrial.environment import home
from kubetrial.errors import InputError, KubetrialError
from kubetrial.waiting import Stop, backoff

SIGN_IN_PATH = "/sign-in"

_SERVER_START_TIMEOUT = 240
_LOOPBACK = "127.0.0.1"
_PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"
_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
    # One write for many task runs and events, or they would keep subflows waiting for the lock.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "2",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "500",
}


class EmbeddedServer:
    """Finds or starts the embedded Prefect server, and keeps it alive until this process ends."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(exist_ok=True)
            folder.chmod(0o700)  # it holds the password, and the blocks' credentials
            self._share = (folder / "clients.lock").open("a")
        except OSError as error:
            raise InputError(
                f"cannot use {folder}: {error.strerror}; "
                "set KUBETRIAL_HOME to a folder you can write to"
            ) from error
        self._folder, self._host, self._port = folder, _LOOPBACK, 0
        self.password = os.environ.get(_PASSWORD, "")
        """As `USER:PASSWORD`. If the user has chosen none, `start` provides one."""
        self._process: subprocess.Popen[bytes] | None = None
        self._mutex = threading.Lock()
        fcntl.flock(self._share, fcntl.LOCK_SH)

    @property
    def url(self) -> str:
        everywhere = ipaddress.IPv4Address(self._host).is_unspecified
        return f"http://{_LOOPBACK if everywhere else self._host}:{self._port}"

    def how_to_open(self, *, on_terminal: bool) -> str:
        """The UI's address. On a terminal, whose text no log keeps, it is a link that signs in."""
        file = self._folder / "password"
        if not file.exists() or self.password != file.read_text():
            return self.url
        if on_terminal:
            return f"{self.url}{SIGN_IN_PATH}#{self.password}"
        return f"{self.url} (the password is in {file})"

    def start(self, port: int | None = None, host: str | None = None) -> None:
        """Start it unless it is running, and do not wait. After a crash it keeps its address."""
        if host:
            self._refuse_if_exposed(host)
        address = self._folder / "address.json"
        with (
            self._mutex,
            (self._folder / "start.lock").open("a") as turn,
            (self._folder / "server.lock").open("a") as life,
        ):
            fcntl.flock(turn, fcntl.LOCK_EX)
            try:
                fcntl.flock(life, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                found = json.loads(address.read_text())
                self._port, self._host = found["port"], found.get("host", _LOOPBACK)
                self.password = found.get("password", "")
                if port not in (None, self._port) or host not in (None, self._host):
                    raise InputError(
                        f"Prefect's server is already at {self.url} for another kubetrial "
                        "process; drop --port and --host, or let that process end"
                    ) from None
            else:
                self._refuse_if_damaged()
                self._host = host or self._host
                self.password = self.password or self._generated_password()
                pid = self._spawn(life, port or self._port)
                found = {"host": self._host, "port": self._port, "password": self.password}
                address.touch(mode=0o600)
                address.write_text(json.dumps(found | {"pid": pid}))

    def wait(self, stop: Stop) -> None:
        for _ in backoff(stop, _SERVER_START_TIMEOUT, longest=0.2):
            if self._process and self._process.poll():
                break
            self.start()
            with suppress(httpx.HTTPError):
                if httpx.get(f"{self.url}/api/health", timeout=2, trust_env=False).is_success:
                    return
        self._process = None
        raise KubetrialError(
            f"Prefect's server did not start; see {self._folder / 'server.log'}. "
            f"If that blames its database, {self._how_to_start_afresh()}"
        )

    def _generated_password(self) -> str:
        """It is kept from one start to the next, so that browsers and workers stay signed in."""
        file = self._folder / "password"
        file.touch(mode=0o600)
        if not file.read_text():
            file.write_text(f"kubetrial:{secrets.token_urlsafe(18)}")
        return file.read_text()

    def _refuse_if_damaged(self) -> None:
        """Raise if Prefect's database is damaged. It is left, as its blocks may be recoverable."""
        if not (database := self._folder / "prefect.db").exists():
            return
        try:
            with closing(sqlite3.connect(database)) as connection:
                (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.OperationalError as error:  # such as a full disk
            raise KubetrialError(f"cannot use {database}: {error}") from error
        except sqlite3.DatabaseError as error:
            verdict = str(error)
        if verdict != "ok":
            raise KubetrialError(
                f"{database} is damaged ({verdict.splitlines()[-1]}); {self._how_to_start_afresh()}"
            )

    def _how_to_start_afresh(self) -> str:
        return (
            f"move the folder {self._folder} aside, and try again. It holds Prefect's run history, "
            "schedules and blocks; the experiments and their results are not in it"
        )

    def _refuse_if_exposed(self, host: str) -> None:
        try:
            private = ipaddress.IPv4Address(host).is_loopback
        except ValueError:
            raise InputError(
                f"--host takes an IPv4 address such as 0.0.0.0, not {host!r}"
            ) from None
        if not (private or os.environ.get(_PASSWORD)):
            raise InputError(
                f"anyone who reaches {host} could run code here and change your clusters; "
                f"set {_PASSWORD} to USER:PASSWORD, or drop --host"
            )

    def _spawn(self, life: IO[str], port: int) -> int:
        try:
            listener = socket.create_server((self._host, port), backlog=512)
        except OSError as error:
            raise InputError(f"cannot listen on {self._host}:{port}: {error.strerror}") from error
        with listener, (self._folder / "server.log").open("w") as log:
            self._port = listener.getsockname()[1]
            inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
            own_settings = {
                "PREFECT_HOME": str(self._folder),
                "PREFECT_UI_STATIC_DIRECTORY": str(self._folder / "ui"),
                "PREFECT_UI_API_URL": "/api",
                "PREFECT_UI_URL": self.url,
                _PASSWORD: self.password,
            }
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "kubetrial.deployments.embedded_server",
                    str(listener.fileno()),
                ],
                cwd=self._folder,
                env=inherited | _SETTINGS | own_settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=(listener.fileno(), life.fileno()),
                start_new_session=True,  # so that Ctrl-C, which is for the run, misses it
            )
        return self._process.pid


def embedded_server() -> EmbeddedServer | None:
    """The embedded server, not yet started, or None if Prefect is configured to use another."""
    from prefect.settings import get_current_settings  # even this much of Prefect takes a second

    configured = get_current_settings().api.url
    if configured and not any(configured == f"{server.url}/api" for server in _servers.values()):
        return None
    folder = home() / "prefect"
    if folder not in _servers:
        _servers[folder] = EmbeddedServer(folder)
    return _servers[folder]


_servers: dict[Path, EmbeddedServer] = {}
