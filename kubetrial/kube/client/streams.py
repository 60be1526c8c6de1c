"""Running a command in a container to its end, with data of any size going in or out."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import websocket

from kubetrial.errors import InfrastructureFault, KubetrialError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import NetworkError, Query
from kubetrial.redaction import redact, tail
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.reasons import Reason

_STDIN, _STDOUT, _STDERR, _STATUS = b"\0", b"\1", b"\2", b"\3"
_SEND_TIMEOUT = 120
_CHECK_STOP_EVERY = 1
_KEPT_OF_STDERR = 8192


class CommandFailed(KubetrialError):
    """A command in a container did not start, or ended badly. The message is what it said."""


class CommandStream:
    """A running command. Close it when done, which ends one that is still writing."""

    def __init__(
        self, api: Api, pod: Object, container: str, command: Sequence[str], seconds: float
    ) -> None:
        self._stop, self._pod = api.stop, Ref.of(pod)
        self._deadline = time.monotonic() + seconds
        query: Query = {"container": container, "command": list(command)}
        query = {**query, "stdin": 1, "stdout": 1, "stderr": 1}
        try:
            self._socket = api.transport.websocket(f"{api.path(self._pod)}/exec", query)
        except NetworkError as error:
            raise self._broken(str(error)) from error

    def write(self, data: bytes) -> None:
        """Send to its standard input. The protocol has no way to mark the end of that."""
        try:
            self._socket.settimeout(_SEND_TIMEOUT)
            self._socket.send_binary(_STDIN + data)
        except NetworkError as error:
            raise self._broken(str(error)) from error

    def output(self) -> Iterator[bytes]:
        """Its standard output, to the end. Raises `CommandFailed` unless it exits with 0."""
        errors = b""
        while True:
            message = self._receive()
            stream, content = message[:1], message[1:]
            if stream == _STDOUT:
                yield content
            elif stream == _STDERR:
                errors = (errors + content)[-_KEPT_OF_STDERR:]
            elif stream == _STATUS and content:
                status = json.loads(content)
                if status.get("status") == "Success":
                    return
                said = errors.decode(errors="replace").strip() or status.get("message", "")
                raise CommandFailed(tail(said))

    def text(self) -> str:
        return b"".join(self.output()).decode(errors="replace")

    def close(self) -> None:
        with suppress(*NetworkError):
            self._socket.close(timeout=0)

    def _receive(self) -> bytes:
        while time.monotonic() < self._deadline:
            self._stop.check()
            try:
                self._socket.settimeout(_CHECK_STOP_EVERY)
                message = self._socket.recv()
            except websocket.WebSocketTimeoutException:
                continue
            except NetworkError as error:
                raise self._broken(str(error)) from error
            if not isinstance(message, bytes):
                raise self._broken("it was closed before the command had ended")
            return message
        raise self._broken("the command did not end in time")

    def _broken(self, why: str) -> InfrastructureFault:
        return InfrastructureFault(
            Reason.POD_LOST, redact(f"lost the stream to {self._pod}: {why}")
        )
