"""Collects what is wrong with a file, so that one run reports all of it, each with its line."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kubetrial.errors import InputError
from kubetrial.files.syntax import Node, Note, Path, dotted
from kubetrial.redaction import redact
from kubetrial.spec.base import Model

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


M = TypeVar("M", bound=Model)


def build(model: type[M], root: Node, problems: Problems) -> M | None:
    """The model of a tree that `conform` has fitted to the model's shape.

    Whatever is invalid is reported and cut from the tree, so that the rest can still be checked.
    None if what remains is not enough for a model.
    """
    while True:
        try:
            return model.model_validate(root.plain())
        except ValidationError as error:
            cuts = [_report(details, root, problems) for details in error.errors()]
        if not all(path for path, _ in cuts):
            return None
        for parent, node in [(root.get(*path[:-1]), node) for path, node in cuts]:
            if parent.fields:
                parent.value = {k: child for k, child in parent.fields.items() if child is not node}
            elif parent.items:
                parent.value = [child for child in parent.items if child is not node]


def _report(details: ErrorDetails, root: Node, problems: Problems) -> tuple[Path, Node]:
    """Returns what to cut: the invalid value, or the mapping that lacks one."""
    path, node = _deepest(root, details["loc"])
    if details["type"] == "missing":
        field = str(details["loc"][-1])
        refused = [str(f.path[-1]) for f in problems.faulty if f.path and f.path[:-1] == node.path]
        if not get_close_matches(field, refused):  # else it was cut or misspelt, and has its error
            problems.error(node, f"{node.label} has no `{field}`; add it")
    elif details["type"] == "value_error":
        problems.error(node, f"{node.label}: {details['ctx']['error']}; correct it")
    else:
        rule = details["msg"].replace("Input should", "must")
        problems.error(node, f"{node.label} {rule[0].lower()}{rule[1:]}; correct it")
    return path, node


def _deepest(root: Node, location: Path) -> tuple[Path, Node]:
    """Pydantic's locations go on past the data, into missing fields and members of unions."""
    node = root
    for depth, step in enumerate(location):
        if step not in node.fields and not (isinstance(step, int) and step < len(node.items)):
            return location[:depth], node
        node = node.get(step)
    return location, node
