"""Results go to standard output, and everything else to standard error. Text is never markup."""

import logging
import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kubetrial.errors import InputError, KubetrialError
from kubetrial.redaction import redact

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@cache
def console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def plain(text: str) -> str:
    """Without control codes, by which a program's output could command the terminal."""
    return _CONTROL.sub("", text)


def say(text: str, style: str | None = None) -> None:
    with suppress(OSError):  # a closed terminal must not keep a run from cleaning up
        if sys.stderr.isatty():
            console().print(plain(text), style=style)
        else:
            sys.stderr.write(f"{plain(text)}\n")


def warn(text: str) -> None:
    say(f"warning: {text}", "yellow")


class DebugLines(logging.Handler):
    """Prints what `--verbose` shows, with secrets masked."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s", "%H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        say(redact(self.format(record)), "dim")


class WarningLines(logging.Handler):
    """Prints the warnings that are logged, such as the API server's."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(redact(record.getMessage()))


def agreed(question: str) -> bool:
    sys.stderr.write(f"{question} [y/N] ")
    sys.stderr.flush()
    reply = sys.stdin.readline()
    if not (sys.stdin.isatty() and reply):
        sys.stderr.write("\n")  # nothing has echoed the end of the line
    return reply.strip().lower() in ("y", "yes")


def print_text(text: str, end: str = "\n") -> None:
    """Print at once, so that a full disk is noticed before the command goes on."""
    try:
        print(text, end=end, flush=True)  # noqa: T201
    except BrokenPipeError:
        raise
    except OSError as error:
        discard_output()
        raise KubetrialError(f"cannot write to standard output: {error.strerror}") from error


def discard_output() -> None:
    """Drop what cannot be written, or Python would try again as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_result(value: object, *text: str | Sequence[Sequence[str]], json: bool) -> None:
    """Print a command's result: `value` under `--json`, and otherwise the paragraphs and tables."""
    if json:
        return print_json(value)
    for index, part in enumerate(filter(None, text)):
        if index:
            print_text("")
        if isinstance(part, str):
            print_text(plain(part))
        else:
            print_table(part)
    return None


def print_done(name: str, done: str, *, json: bool, **details: object) -> None:
    """Print the result of a command that only acts, as kubectl does: `nginx paused`."""
    print_result({"name": name, "result": done, **details}, f"{name} {done}", json=json)


def print_json(value: object) -> None:
    """Print plain data, in which anything with `to_object`, and any dataclass, is an object."""
    print_text(dumps(value, indent=2, default=_as_object))


def _as_object(value: Any) -> object:
    return value.to_object() if hasattr(value, "to_object") else asdict(value)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Plain columns, as kubectl prints them, which never drop or wrap a cell."""
    cells = [[" ".join(plain(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print_text("  ".join(map(str.ljust, row, widths)).rstrip())


def write_whole(path: Path, text: str) -> None:
    """The old file stays until the new one is complete, so a full disk loses nothing."""
    content = text.encode(errors="replace")
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout or a pipe
            path.write_bytes(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another -o") from error


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".kubetrial-{os.getpid()}.new")
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
