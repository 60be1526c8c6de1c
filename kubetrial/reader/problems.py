"""Collects what is wrong with a file, so that one run reports all of it, each with its line."""

from collections.abc import Iterable
from typing import NamedTuple

from kubetrial.errors import InputError
from kubetrial.redaction import redact
from kubetrial.spec.syntax import Node, Note, Path, dotted

_MOST_ERRORS = 100
_ENOUGH = f"stopped after {_MOST_ERRORS} errors; correct these first"


class Finding(NamedTuple):
    """What a check of a model found, at a path from the root of the model's document."""

    path: Path
    message: str
    fatal: bool = True


def warning(path: Path, message: str) -> Finding:
    return Finding(path, message, fatal=False)


class _Problem(NamedTuple):
    """One error or warning, with its line in the file."""

    line: int
    text: str
    fatal: bool


class Problems:
    """Errors and warnings for one source. If `strict`, warnings count as errors.

    The hundredth error raises `InputError` at once.
    """

    def __init__(self, source: str, *, strict: bool = False) -> None:
        self.source = source
        self._strict = strict
        self._found: dict[_Problem, None] = {}
        self.faulty: list[Node] = []
        """The nodes that have errors, for checks that would only repeat them."""

    def error(self, node: Node, message: str) -> None:
        self.add(Note(node, message, fatal=True))

    def warn(self, node: Node, message: str) -> None:
        self.add(Note(node, message))

    def extend(self, notes: Iterable[Note]) -> None:
        for note in notes:
            self.add(note)

    def add(self, note: Note) -> None:
        node = note.node
        place = f"{self.source}:{node.line or dotted(node.path) or 1}"
        text = f"{place}: {' '.join(redact(note.message).splitlines())}"
        self._found[_Problem(node.line, text, note.fatal or self._strict)] = None
        if note.fatal:
            self.faulty.append(node)
        if len(self.faulty) >= _MOST_ERRORS:
            raise InputError("\n".join([*self._texts(fatal=True), f"{self.source}: {_ENOUGH}"]))

    def conclude(self) -> tuple[str, ...]:
        """The warnings. Raises `InputError` if there are errors."""
        if errors := self._texts(fatal=True):
            raise InputError("\n".join(errors))
        return self._texts(fatal=False)

    def _texts(self, *, fatal: bool) -> tuple[str, ...]:
        problems = sorted(self._found, key=lambda problem: problem.line)
        return tuple(problem.text for problem in problems if problem.fatal == fatal)
