"""Gathers the files that a load script uses, without running it.

A file is used if the script imports it, or if its path can reach a function that reads files.
Nothing else in the script's folder is taken, as that is often a repository with credentials in it.
`k6_files.py` and `locust_files.py` read the two languages, and describe paths in the terms here.
"""

import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from kubetrial.errors import InputError

MAX_BYTES = 900 * 1024
"""All the files go into one ConfigMap, which holds 1 MiB."""
_MAX_FILES = 200
_LONGEST_CHAIN = 30
"""Of the steps by which a path gets from a string to the function that reads it."""


@dataclass(frozen=True)
class Script:
    """A script with every file that it needs, by their paths from their common folder."""

    entry: Path
    files: Mapping[str, bytes]


@dataclass(frozen=True)
class Named:
    """Whatever the script assigns to a variable, a field or a parameter of this name."""

    name: str


@dataclass(frozen=True)
class Joined:
    """Pieces of a path, one after the other."""

    parts: tuple["PathTerm", ...]


@dataclass(frozen=True)
class Either:
    """Any one of several paths."""

    choices: tuple["PathTerm", ...]


PathTerm = str | Named | Joined | Either
"""What an expression may come to. Text is a pattern for `glob`."""
UNKNOWN, NOTHING = "*", Either(())


class Assignments:
    """Follows paths through a script's variables and calls, by their names alone."""

    def __init__(self) -> None:
        self._values: dict[str, list[PathTerm]] = defaultdict(list)
        self._known: dict[str, list[str]] = {}

    def assign(self, name: str, value: PathTerm) -> None:
        self._values[name].append(value)

    def declare(self, function: str, parameters: Iterable[str]) -> None:
        for position, parameter in enumerate(parameters):
            self.assign(parameter, Named(f"{function}({position})"))

    def call(self, function: str, arguments: Iterable[PathTerm]) -> None:
        for position, argument in enumerate(arguments):
            self.assign(f"{function}({position})", argument)

    def patterns(self, term: PathTerm, depth: int = 0) -> list[str]:
        """All that the term may come to. Ask only once every assignment has been noted."""
        if isinstance(term, str):
            return [term]
        if depth > _LONGEST_CHAIN:
            return []
        if isinstance(term, Joined):
            pieces = [self.patterns(part, depth + 1) for part in term.parts]
            return list(map("".join, islice(product(*pieces), _MAX_FILES + 1)))
        if isinstance(term, Either):
            choices = (p for choice in term.choices for p in self.patterns(choice, depth + 1))
            return list(dict.fromkeys(choices))
        if term.name not in self._known:
            self._known[term.name] = []  # a variable may be assigned from itself
            values = self._values.get(term.name, [UNKNOWN])
            self._known[term.name] = self.patterns(Either(tuple(values)), depth + 1)
        return self._known[term.name]


class ScriptFiles:
    """The files that have been gathered for one script, held to what a ConfigMap can take."""

    def __init__(self, name: str) -> None:
        self.entry = normalised(Path(name).expanduser())
        if not is_file(self.entry):
            raise InputError(f"{name}: there is no such file; check the path")
        self.contents: dict[Path, bytes] = {}

    def add(self, path: Path, content: bytes | None = None) -> bytes:
        """Take the file, from the disk unless its `content` is given."""
        if content is None:
            content = self.contents[path] if path in self.contents else read_file(path)
        self.contents[path] = content
        if sum(map(len, self.contents.values())) > MAX_BYTES or len(self.contents) > _MAX_FILES:
            raise too_large(path)
        return content

    def add_matches(self, patterns: Iterable[str], folders: Iterable[Path]) -> list[Path]:
        """Take the files that any of the patterns matches from any of the folders."""
        matches = []
        for pattern, folder in product(patterns, folders):
            if self._says_enough(pattern, folder):
                paths = glob.iglob(os.path.normpath(pattern), root_dir=folder)  # noqa: PTH207
                matches += sorted(filter(is_file, (normalised(folder / path) for path in paths)))
        for path in matches:
            self.add(path)
        return matches

    def script(self) -> Script:
        root = Path(os.path.commonpath([path.parent for path in self.contents]))
        files = {path.relative_to(root).as_posix(): data for path, data in self.contents.items()}
        return Script(self.entry.relative_to(root), files)

    def _says_enough(self, pattern: str, folder: Path) -> bool:
        """A path of which nothing is known would take the script's whole folder."""
        if pattern.startswith("/") or "\0" in pattern:
            return False
        parent, _, name = pattern.rpartition("/")
        if name.strip("*."):
            return True
        return "*" not in parent and not self.entry.is_relative_to(normalised(folder / parent))


def normalised(path: Path) -> Path:
    """Links are not resolved, as the script finds its files by the paths that it has."""
    return Path(os.path.normpath(path.absolute()))


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path's raises for a name that is too long


def read_file(path: Path) -> bytes:
    """Read one of a load's files."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; the load needs this file") from None
    if len(content) > MAX_BYTES:
        raise too_large(path)
    return content


def too_large(source: Path | str) -> InputError:
    return InputError(
        f"{source}: with this, the load's files pass the limit of {MAX_BYTES >> 10} KiB or "
        f"{_MAX_FILES} files; use less data, or build it into an image, read it there by an "
        "absolute path, and pass --load-image"
    )
