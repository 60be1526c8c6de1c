"""Talking line by line to a command in a container, as `kubectl exec -i` does."""

from collections.abc import Sequence
from contextlib import suppress

from kubernetes.client.exceptions import ApiException
from websocket import WebSocketException

from kubetrial.errors import KubetrialError
from kubetrial.kube.client.api import Api
from kubetrial.objects import Object, Ref
from kubetrial.redaction import redact

_SILENCE_TIMEOUT = 20
_STREAM_ERRORS = (WebSocketException, OSError)


class ExecError(KubetrialError):
    """The API server did not open the stream, most often for want of the right to `pods/exec`."""


class RemoteCommand:
    """The standard input and output of a command in a container."""

    def __init__(self, api: Api, pod: Object, container: str, command: Sequence[str]) -> None:
        try:
            self._stream = api.transport.exec(api.path(Ref.of(pod)), container, command)
        except ApiException as error:
            raise ExecError(redact(str(error.reason).partition(" -+-+- ")[0])) from error

    def ask(self, last_line: str) -> list[str]:
        """Send an empty line, and read up to `last_line`, the command's end, or a long silence."""
        lines: list[str] = []
        with suppress(*_STREAM_ERRORS):
            self._stream.write_stdin("\n")
            while (line := self._stream.readline_stdout(_SILENCE_TIMEOUT)) and line != last_line:
                lines.append(line)
        return lines

    def close(self) -> None:
        with suppress(*_STREAM_ERRORS):
            self._stream.close(timeout=0)
