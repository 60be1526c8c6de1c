"""From a path, standard input, text or Python data to documents, however they were saved."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kubetrial.errors import InputError
from kubetrial.files.problems import Problems
from kubetrial.files.syntax import Node, Note, SizeLimits, TreeError, parse, tree_of
from kubetrial.files.syntax.node import MAX_NODES
from kubetrial.files.syntax.parse import may_be_json5, parse_json5

MAX_BYTES = 8 * 2**20


class Limits(NamedTuple):
    """How much of a file is read."""

    size: int
    values: int


HAND_WRITTEN = Limits(MAX_BYTES, MAX_NODES)
GENERATED = Limits(128 * 2**20, 3_000_000)
"""For what a program wrote about a whole cluster, such as KRR's result for 20,000 containers."""

Source = str | os.PathLike[str] | Mapping[str, Any]

_LINE_END = re.compile(r"(\r{0,2}\n|\r)\ufeff?")  # in files joined with `cat`, each has its mark


@dataclass(frozen=True)
class Documents:
    """The parsed documents of one file, with its lines and the problems found so far."""

    nodes: tuple[Node, ...]
    """The documents, with lists of objects unpacked."""
    directory: Path
    lines: tuple[str, ...]
    problems: Problems


def read_documents(
    source: Source, *, strict: bool = False, limits: Limits = HAND_WRITTEN
) -> Documents:
    """Raises `InputError` if the source cannot be parsed at all."""
    if not isinstance(source, str | os.PathLike | Mapping):
        raise InputError(f"cannot read a {type(source).__name__}; give a path, YAML text or a dict")
    name, directory = _identify(source)
    problems = Problems(name, strict=strict)
    try:
        if isinstance(source, Mapping):
            return Documents((*_unpacked(tree_of(source)),), directory, (), problems)
        content = str(source) if name == "<text>" else _bytes(source, limits.size + 1)
        if len(content) > limits.size:
            raise TreeError(f"larger than the limit of {limits.size >> 20} MiB; split it")
        text = _normalised(content if isinstance(content, str) else _decoded(content))
        roots, notes = _parsed(text, name, limits)
    except TreeError as error:
        raise InputError(f"{name}:{error.line or 1}: {error}") from None
    problems.extend(notes)
    nodes = tuple(node for root in roots for node in _unpacked(root))
    return Documents(nodes, directory, tuple(text.split("\n")), problems)


def _parsed(text: str, name: str, limits: Limits) -> tuple[list[Node], list[Note]]:
    """Only a scheduler file may be JSON5, and one in braces may still be YAML."""
    schedules = re.search(r"""\bschedulers["']?\s*:""", text) and "apiVersion" not in text
    if not (may_be_json5(text) and (schedules or name.endswith(".json5"))):
        return parse(text, SizeLimits(limits.values))
    try:
        return [parse_json5(text)], []
    except TreeError:
        if not name.endswith((".json", ".json5")) and not re.search(r"(^|\s)/[/*]", text):
            with suppress(TreeError):
                return parse(text)
        raise


def _identify(source: Source) -> tuple[str, Path]:
    if isinstance(source, Mapping):
        return "<dict>", Path.cwd()
    name = os.fspath(source)
    if name == "-":
        return "<stdin>", Path.cwd()
    start = name.lstrip("\ufeff \t")[:1]
    if isinstance(source, str) and ("\n" in name or "\r" in name or start in ("", "{", "[")):
        return "<text>", Path.cwd()
    return name, Path(name).expanduser().absolute().parent


def _bytes(source: str | os.PathLike[str], most: int) -> bytes:
    name = os.fspath(source)
    if name == "-":
        stream = getattr(sys.stdin, "buffer", None)
        return stream.read(most) if stream else sys.stdin.read(most).encode()
    try:
        with Path(name).expanduser().open("rb") as file:
            return file.read(most)
    except IsADirectoryError:
        raise InputError(f"{name}: this is a folder; name a file in it") from None
    except (OSError, ValueError) as error:
        reason = (getattr(error, "strerror", None) or str(error)).lower()
        raise InputError(f"{name[:300]}: {reason}; check the path") from None


def _decoded(data: bytes) -> str:
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TreeError(
            f"this is not {encoding.upper().removesuffix('-SIG')} text; save the file as UTF-8",
            line,
        ) from None


def _normalised(text: str) -> str:
    return _LINE_END.sub("\n", text).lstrip("\ufeff").removesuffix("\x1a")


def _unpacked(root: Node) -> Iterator[Node]:
    kind = root.get("kind").text
    if isinstance(root.value, list):
        items = root.items
    elif kind.endswith("List") and "items" in root.fields and not root.get("items").text.strip("~"):
        items = root.get("items").items or [root.get("items")]
    else:
        yield root
        return
    for item in (item for item in items if item.value not in (None, [])):
        if item.fields and kind.removesuffix("List"):  # the server leaves these off a list's items
            item.fields.setdefault("kind", item.child("kind", kind.removesuffix("List")))
            item.fields.setdefault("apiVersion", root.get("apiVersion"))
        yield from _unpacked(item)
