"""Builds a model from a tree, and turns pydantic's complaints into errors with lines."""

from difflib import get_close_matches
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kubetrial.reader.problems import Problems
from kubetrial.spec.base import Model
from kubetrial.spec.syntax import Node, Path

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
