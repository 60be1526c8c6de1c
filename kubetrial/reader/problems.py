"""Collects what is wrong with a file, so that one run reports all of it, each with its line."""

from collections.abc import Iterable
from typing import NamedTuple

from kubetrial.errors import InputError
from kubetrial.redaction import redact
from kubetrial.spec.syntax import Node, Note, Path, dotted

_MOST_SHOWN = 100


class Finding(NamedTuple):
    """What a check of a model found, at a path from the root of the model's document."""

    path: Path
    message: str
    fatal: bool = True


def warning(path: Path, message: str) -> Finding:
    return Finding(path, message, fatal=False)


class _Problem(NamedTuple):
    line: int
    text: str
    fatal: bool


class Problems:
    """Errors and warnings for one source. If `strict`, warnings count as errors."""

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

    def conclude(self) -> tuple[str, ...]:
        """The warnings. Raises `InputError` if there are errors."""
        problems = sorted(self._found, key=lambda problem: problem.line)
        if errors := [problem.text for problem in problems if problem.fatal]:
            if len(errors) > _MOST_SHOWN:
                errors[_MOST_SHOWN:] = [
                    f"{self.source}: and {len(errors) - _MOST_SHOWN} more errors"
                ]
            raise InputError("\n".join(errors))
        return tuple(problem.text for problem in problems)
