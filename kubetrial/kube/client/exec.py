"""Talking line by line to a command in a container, as `kubectl exec -i` does."""

from collections.abc import Sequence
from contextlib import suppress

from kubetrial.errors import InputError, KubetrialError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError, NetworkError, Query
from kubetrial.redaction import redact
from kubetrial.spec.objects import Object, Ref

_SILENCE_TIMEOUT = 20
_STDIN, _STDOUT = b"\0", b"\1"  # each message starts with the number of its stream


class ExecError(KubetrialError):
    """The API server did not open the stream, most often for want of the right to `pods/exec`."""


class RemoteCommand:
    """The standard input and output of a command in a container."""

    def __init__(self, api: Api, pod: Object, container: str, command: Sequence[str]) -> None:
        query: Query = {"container": container, "command": list(command), "stdin": 1, "stdout": 1}
        path = f"{api.path(Ref.of(pod))}/exec"
        try:
            self._stream = api.transport.websocket(path, query, _SILENCE_TIMEOUT)
        except (*NetworkError, ApiError, InputError) as error:
            raise ExecError(redact(str(error))) from error
        self._unread = b""

    def ask(self, last_line: str) -> list[str]:
        """Send an empty line, and read up to `last_line`, the command's end, or a long silence."""
        lines: list[str] = []
        with suppress(*NetworkError):
            self._stream.send_binary(_STDIN + b"\n")
            while (line := self._read_line()) and line != last_line:
                lines.append(line)
        return lines

    def close(self) -> None:
        with suppress(*NetworkError):
            self._stream.close(timeout=0)

    def _read_line(self) -> str:
        """Empty once the stream has been closed."""
        while b"\n" not in self._unread:
            if not isinstance(message := self._stream.recv(), bytes):
                return ""
            if message.startswith(_STDOUT):
                self._unread += message[1:]
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")
