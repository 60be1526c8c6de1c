"""Finds the files that a load script needs, and the hosts that it sends to, without running it.

A file is needed if the script imports it, or has its path in a string. Nothing else in the script's
folder is taken, as that is often a repository with credentials in it.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from kubetrial.errors import InputError

MAX_BYTES = 900 * 1024
"""All the files go into one ConfigMap, which holds 1 MiB."""
_MAX_FILES = 200
_STRING = re.compile(r"""(?=(['"`])([^'"`\n${]{1,200})(\1|\$?\{))""")
_URL = re.compile(r"\b(?:https?|wss?)://(?:[^/@\s'\"`]+@)?([A-Za-z0-9][A-Za-z0-9.-]*)")
_NOT_A_REQUEST = re.compile(r"^\s*(//|/?\*|#|import\b|\}?\s*from\b).*|\s(//|#) .*", re.MULTILINE)

Imports = Callable[[Path, str], Iterator[str]]
"""Given a module and its text, the relative paths that its import statements may mean."""


@dataclass(frozen=True)
class Script:
    """A script with every file that it needs, by their paths from their common folder."""

    entry: Path
    files: Mapping[str, bytes]
    hosts: frozenset[str]
    """Those that URLs in its code name."""


def read_script(name: str, suffixes: tuple[str, ...], imports: Imports | None = None) -> Script:
    """`suffixes` are those of modules, which may name more files."""
    entry = _normalised(Path(name).expanduser())
    if not os.path.isfile(entry):  # noqa: PTH113
        raise InputError(f"{name}: there is no such file; check the path")
    found: dict[Path, bytes] = {}
    hosts: set[str] = set()
    pending = [entry]
    while pending:
        if (path := pending.pop()) in found:
            continue
        found[path] = read_file(path, MAX_BYTES - sum(map(len, found.values())), len(found))
        if path == entry or path.suffix in suffixes:
            text = found[path].decode("utf-8-sig", errors="replace")
            hosts |= hosts_in(_NOT_A_REQUEST.sub("", text))
            named = [*_strings(text), *(imports(path, text) if imports else ())]
            pending += _existing(named, {path.parent, entry.parent})
    root = Path(os.path.commonpath([path.parent for path in found]))
    files = {path.relative_to(root).as_posix(): content for path, content in found.items()}
    return Script(entry.relative_to(root), files, frozenset(hosts))


def hosts_in(text: str) -> set[str]:
    """Those that the text's HTTP and WebSocket URLs name."""
    return {host.lower() for host in _URL.findall(text)}


def _normalised(path: Path) -> Path:
    """Links are not resolved, as the script finds its files by the paths that it has."""
    return Path(os.path.normpath(path.absolute()))


def _strings(text: str) -> Iterator[str]:
    """Whole strings, and the folder with which a path that is put together starts."""
    for _, start, end in _STRING.findall(text):
        yield start if end[-1] != "{" else start.rpartition("/")[0] + "/"


def _existing(names: list[str], folders: set[Path]) -> Iterator[Path]:
    for name in (name for name in names if name.strip("./") and not name.startswith("/")):
        for path in (_normalised(folder / name) for folder in folders):
            if os.path.isfile(path):  # noqa: PTH113 - Path's raises for a string that is too long
                yield path
            elif name.endswith("/") and os.path.isdir(path):  # noqa: PTH112
                yield from (each for each in path.glob("[!.]*") if each.is_file())


def read_file(path: Path, room: int = MAX_BYTES, count: int = 0) -> bytes:
    """Read one of a load's files, of which `count` have been read, leaving `room` bytes."""
    try:
        with path.open("rb") as file:
            content = file.read(room + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; the load needs this file") from None
    if len(content) > room or count >= _MAX_FILES:
        raise InputError(
            f"{path}: with this, the load's files pass the limit of {MAX_BYTES >> 10} KiB or "
            f"{_MAX_FILES} files; use less data, or build it into an image and pass --job"
        )
    return content
