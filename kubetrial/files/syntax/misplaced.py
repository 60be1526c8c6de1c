"""Finds where a field belongs when it was written a level or two off.

A field moves only up or down its own branch, to the one nearest mapping that has a field of that
name and form. Where two are equally near, or the place is taken, the writer has to choose.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubetrial.files.syntax.node import Node, Path
from kubetrial.files.syntax.shapes import Shape

_REACH = 4
_WRITTEN_AS = {"list": "list", "map": "mapping", "record": "mapping"}
# Mappings that exist only to hold others, and so may be added on the way down.
_OUR_WRAPPERS = ("metadata", "spec")
_API_WRAPPERS = (*_OUR_WRAPPERS, "resources", "template")


class Level(NamedTuple):
    """One mapping on the way from the root to a field, with the shape that it should have."""

    node: Node
    shape: Shape


class Destination(NamedTuple):
    """The way from where a field was written to where it belongs."""

    up: int
    """How many mappings to climb."""
    down: Path
    """The way down from there, ending in the field's proper name."""

    @property
    def distance(self) -> int:
        return self.up + sum(isinstance(step, str) for step in self.down) - 1


def find_destinations(key: str, value: Node, levels: Sequence[Level]) -> list[Destination]:
    """The nearest places for a field that the last of `levels` does not have."""
    if name := _field_like(key, levels[-1].shape):
        return [Destination(0, (name,))]
    destinations = [Destination(0, path) for path in _below(key, value, levels[-1], _REACH)]
    for up, level in enumerate(reversed(levels[-_REACH - 1 : -1]), start=1):
        if name := _field_for(key, value, level.shape):
            destinations.append(Destination(up, (name,)))
    nearest = min((destination.distance for destination in destinations), default=0)
    return [destination for destination in destinations if destination.distance == nearest]


def _below(key: str, value: Node, level: Level, reach: int) -> Iterator[Path]:
    for steps, child in _children(level) if reach else ():
        if name := _field_for(key, value, child.shape):
            yield (*steps, name)
        else:
            yield from ((*steps, *path) for path in _below(key, value, child, reach - 1))


def _children(level: Level) -> Iterator[tuple[Path, Level]]:
    wrappers = _OUR_WRAPPERS if level.shape.model else _API_WRAPPERS
    for name, shape in level.shape.fields.items():
        node = level.node.get(name)
        addable = name in wrappers and node.value is None
        if shape.form == "record" and (addable or isinstance(node.value, dict)):
            yield (name,), Level(node, shape)
        elif shape.item.form == "record":
            for index, item in enumerate(node.items[:2]):  # two are enough to be ambiguous
                if item.fields:
                    yield (name, index), Level(item, shape.item)


def _field_for(key: str, value: Node, shape: Shape) -> str | None:
    name = _field_like(key, shape)
    if name is None or (form := shape.fields[name].form) == "any":
        return None
    return name if _WRITTEN_AS.get(form, "scalar") == value.form else None


def _field_like(key: str, shape: Shape) -> str | None:
    folded = key.strip().lower().replace("_", "").replace("-", "")
    return next((name for name in shape.fields if name.lower() == folded), None)
