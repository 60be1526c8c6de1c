"""Results go to standard output, and everything else to standard error. Text is never markup."""

import json
import logging
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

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


def agreed(question: str) -> bool:
    sys.stderr.write(f"{question} [y/N] ")
    sys.stderr.flush()
    reply = sys.stdin.readline()
    if not (sys.stdin.isatty() and reply):
        sys.stderr.write("\n")  # nothing has echoed the end of the line
    return reply.strip().lower() in ("y", "yes")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Plain columns, as kubectl prints them, which never drop or wrap a cell."""
    cells = [[" ".join(plain(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
