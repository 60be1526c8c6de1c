"""A tree of data that remembers where, and how, each value was written.

Plain data forgets two things that a reader needs: the line, for messages, and the spelling, without
which `1.10` and `on` could not become the strings that their writer meant.
"""

import difflib
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Integral, Real
from typing import Any, NamedTuple

from kubetrial.spec.base import Model

MAX_DEPTH = 64
MAX_NODES = 50_000
MAX_REPEATED = 20_000
MAX_CHARACTERS = 16 * 2**20
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels; flatten it"

Path = tuple[str | int, ...]


class TreeError(ValueError):
    """The input cannot be made into a tree. The message never quotes it, as it may be secret."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


@dataclass(slots=True, eq=False)
class Node:
    """One value of a parsed file, with its line and its original spelling."""

    value: Any
    """A dict of nodes, a list of nodes, or a scalar."""
    line: int = 0
    """The line of the value's key, or of the value if it has none. 0 for data from Python."""
    path: Path = ()
    """The way from the root to where the value was written, whatever has moved since."""
    text: str = ""
    """A scalar's spelling."""
    span: range = range(0)
    """The lines that a scalar's text covers."""

    @property
    def fields(self) -> dict[str, "Node"]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list["Node"]:
        return self.value if isinstance(self.value, list) else []

    @property
    def is_scalar(self) -> bool:
        return not isinstance(self.value, dict | list)

    @property
    def form(self) -> str:
        return "scalar" if self.is_scalar else "list" if isinstance(self.value, list) else "mapping"

    @property
    def label(self) -> str:
        """What a message calls this value."""
        key = next((step for step in reversed(self.path) if isinstance(step, str)), None)
        if key is None:
            return "the document"
        return f"`{key}`" if self.path[-1] == key else f"an item of `{key}`"

    def get(self, *path: str | int) -> "Node":
        """The node at `path`, or a null that stands at the last step that exists."""
        node = self
        for step in path:
            if isinstance(step, int) and step < len(node.items):
                node = node.items[step]
            elif isinstance(step, str) and step in node.fields:
                node = node.fields[step]
            else:
                node = node.child(step, None)
        return node

    def child(self, step: str | int, value: Any) -> "Node":
        """A new node for a value that was not written, located at this one."""
        return Node(value, self.line, (*self.path, step), value if isinstance(value, str) else "")

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def walk(self) -> Iterator["Node"]:
        yield self
        for node in self.fields.values() or self.items:
            yield from node.walk()

    def copy(self, path: Path, limits: "SizeLimits") -> "Node":
        limits.repeat(path, self.line, len(self.text))
        value = self.value
        if isinstance(value, dict):
            value = {key: node.copy((*path, key), limits) for key, node in value.items()}
        elif isinstance(value, list):
            value = [node.copy((*path, i), limits) for i, node in enumerate(value)]
        return Node(value, self.line, path, self.text, self.span)


class Note(NamedTuple):
    """Something to tell the writer about a node. Unless it is fatal, it has been dealt with."""

    node: Node
    message: str
    fatal: bool = False


class SizeLimits:
    """Counts a tree's nodes and depth while it is built, and refuses one that is too large."""

    def __init__(self, most_nodes: int = MAX_NODES) -> None:
        self._most_nodes = most_nodes
        self._nodes = 0
        self._repeated = 0
        self._characters = 0

    def spend(self, path: Path, line: int) -> None:
        self._nodes += 1
        if len(path) > MAX_DEPTH:
            raise TreeError(TOO_DEEP, line)
        if self._nodes > self._most_nodes:
            fix = "leave out what the experiment does not need"
            raise TreeError(f"past the limit of {self._most_nodes:,} values; {fix}", line)

    def repeat(self, path: Path, line: int, characters: int) -> None:
        """Account for a value that an alias repeats."""
        self.spend(path, line)
        self._repeated += 1
        self._characters += characters
        if self._repeated > MAX_REPEATED or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_REPEATED:,} values or {MAX_CHARACTERS >> 20} MiB of text"
            raise TreeError(f"aliases expand past the limit of {limit}; use fewer", line)


def tree_of(data: Any) -> Node:
    """A tree for data that was built in Python."""
    return _tree_of(data, (), SizeLimits())


def _tree_of(data: Any, path: Path, limits: SizeLimits) -> Node:
    limits.spend(path, 0)
    if isinstance(data, Model):
        data = data.to_object()
    if isinstance(data, Mapping):
        fields = {str(k): _tree_of(v, (*path, str(k)), limits) for k, v in data.items()}
        return Node(fields, path=path)
    if isinstance(data, list | tuple):
        return Node([_tree_of(v, (*path, i), limits) for i, v in enumerate(data)], path=path)
    value = _scalar(data, path)
    text = str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
    return Node(value, path=path, text=text)


def _scalar(data: Any, path: Path) -> Any:
    match data:
        case None | bool() | str():
            return data
        case Integral():
            return int(data)
        case Real():
            return float(data) if math.isfinite(data) else str(data)
        case timedelta():
            return data.total_seconds()
        case date():
            return data.isoformat()
        case os.PathLike():
            return os.fspath(data)
    where = dotted(path)
    raise TreeError(f"`{where}` is a {type(data).__name__}; use text, numbers, lists and dicts")


def dotted(path: Path) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path).removeprefix(".")


def suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """The fix for a name that is not among the known ones."""
    by_lower = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower()[:100], by_lower, n=1):
        return f"did you mean `{by_lower[close[0]]}`?"
    return otherwise or f"use one of {', '.join(by_lower.values())}"
