"""Starting a trial's processes, and ending every one of them.

Each process leads a session of its own, so that Ctrl-C reaches it only through us, and carries a
mark in its environment. The mark is journalled before the start, which a process id could not be,
and its children inherit it, so daemons are found too.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from kubetrial.errors import InputError
from kubetrial.spec.objects import Object
from kubetrial.trials.local.variables import expand
from kubetrial.waiting import Stop, backoff

_MARK = "KUBETRIAL_ATTEMPT"


@dataclass(frozen=True)
class Process:
    """A process that runs in place of one container, with the file that has its output."""

    name: str
    handle: subprocess.Popen[bytes]
    log: Path

    @property
    def code(self) -> int | None:
        return self.handle.poll()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def kill(self) -> None:
        """End it with its process group, which covers children that have lost the mark."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.handle.pid, signal.SIGKILL)
        self.handle.wait()


@dataclass(frozen=True)
class Launcher:
    """Starts the processes of one attempt, each with its mark and its scratch folder."""

    mark: str
    directory: str
    scratch: Path
    """The attempt's own folder. Its processes see `tmp` within it as `TMPDIR`."""

    def start(self, container: Object, variables: Mapping[str, str]) -> Process:
        name = container["name"]
        line = [
            expand(str(w), variables) for w in (*container["command"], *container.get("args", ()))
        ]
        (self.scratch / "tmp").mkdir(parents=True, exist_ok=True)
        # Our own interpreter comes last, for machines that have no other `python3`.
        path = os.pathsep.join(
            (os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent))
        )
        ours = {"PATH": path, "TMPDIR": str(self.scratch / "tmp")}
        log = self.scratch / f"{name}.log"
        try:
            with log.open("wb") as output:
                handle = subprocess.Popen(
                    line,
                    cwd=Path(self.directory, container.get("workingDir", "")),
                    env={**os.environ, **ours, **variables, _MARK: self.mark},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot start {name}: {error}; check its command") from error
        return Process(name, handle, log)


def wait(stop: Stop, done: Callable[[], bool], seconds: float) -> bool:
    """Whether `done` came true in time. It is asked often, as durations are measured by it."""
    return any(done() for _ in backoff(stop, seconds, first=0.005, longest=0.01))


def kill_marked(mark: str) -> None:
    marked = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_MARK) == mark:
                marked += [process, *process.children(recursive=True)]
    for process in marked:
        with suppress(psutil.Error):
            process.kill()
