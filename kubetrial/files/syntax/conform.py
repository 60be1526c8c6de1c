"""Fits a tree to a shape, in place, and notes every change.

The old controller dropped fields that it did not expect without a word, so real files have
misplaced and miscapitalised ones. Those are put right. What cannot be is noted as fatal and taken
out of the tree, so that later checks do not trip over it again. Values in Kubernetes objects are
never quoted in a note, as the object may be a Secret.
"""

import re

from kubetrial.files.syntax.misplaced import Destination, Level, find_destinations
from kubetrial.files.syntax.node import Node, Note, Path, dotted, suggestion
from kubetrial.files.syntax.scalars import WANTED, convert
from kubetrial.files.syntax.shapes import Shape, api_shape

_MOST_STRAYS = 200
_SPINE = ("containers", "spec", "template")  # with one of these misspelt, all below it is lost
_SHORT_REFERENCES = ("ConfigMapEnvSource", "LocalObjectReference", "Named", "SecretEnvSource")


def conform(node: Node, shape: Shape, *, patch: bool = False) -> list[Note]:
    """Nulls are dropped, unless this is a `patch`, where they delete and `$directives` are kept."""
    fitter = _Fitter(patch)
    if not fitter.fit(node, shape, []):
        node.value = None
    return fitter.notes


class _Fitter:
    """Walks a tree beside its shape, corrects what it can, and collects the notes."""

    def __init__(self, patch: bool) -> None:
        self.notes: list[Note] = []
        self._patch = patch
        self._strays = 0

    def fit(self, node: Node, shape: Shape, levels: list[Level]) -> bool:
        """Whether the node is to be kept."""
        if shape.form == "any":
            self._unknown(node)
            return True
        if node.value is None:
            return self._patch
        if shape.form == "list":
            return self._list(node, shape, levels)
        if shape.form == "map":
            return self._map(node, shape, levels)
        if shape.form == "record":
            return self._record(node, shape, levels)
        return self._scalar(node, shape, ours=bool(levels and levels[-1].shape.model))

    def _note(self, node: Node, message: str, *, fatal: bool = False) -> None:
        self.notes.append(Note(node, message, fatal))

    def _refuse(self, node: Node, shape: Shape, *, quote: bool = False) -> bool:
        found = "" if node.is_scalar else f", not a {node.form}"
        if quote and node.is_scalar:
            found = f", not {node.text[:60]!r}"
        fix = "correct it" if node.is_scalar else "check the dashes and indentation"
        if quote and shape.form == "number" and re.fullmatch(r"[\d.]+ ?[a-zA-Z%]+", node.text):
            fix = "write the number alone, and put the unit in the template that uses it"
        elif shape.form == "string" and node.fields:
            fix = "put it in quotes, or after `|` if it has several lines"
        self._note(node, f"{node.label} must be {WANTED[shape.form]}{found}; {fix}", fatal=True)
        return False

    def _scalar(self, node: Node, shape: Shape, *, ours: bool) -> bool:
        value = convert(node, shape.form)
        if value is None:
            return self._refuse(node, shape, quote=ours)
        if not ours and isinstance(value, str) != isinstance(node.value, str):
            fix = "put it in quotes" if isinstance(value, str) else "remove the quotes"
            wanted = "a number" if shape.form == "port" else WANTED[shape.form]
            self._note(node, f"{node.label} is taken as {wanted}, as Kubernetes needs; {fix}")
        elif ours and type(node.value) is type(value) is int and re.match(r"-?0\d\d", node.text):
            self._note(node, f"{node.text} is octal in YAML, so it is {value}; drop the leading 0")
        elif shape.choices and value not in shape.choices:
            value = self._choice(node, value, shape.choices)
        node.value = value
        return value is not None

    def _choice(self, node: Node, value: str, choices: tuple[str, ...]) -> str | None:
        choice = next((c for c in choices if c.lower() == value.strip().lower()), None)
        if choice:
            self._note(node, f"`{value}` is taken as `{choice}`; write it so")
        elif value:
            fix = suggestion(value, choices)
            self._note(node, f"{node.label} cannot be {value[:60]!r}; {fix}", fatal=True)
        return choice

    def _list(self, node: Node, shape: Shape, levels: list[Level]) -> bool:
        if not isinstance(node.value, list):
            if node.value == {}:
                return False
            if not _is_one_item(node, shape.item):
                return self._refuse(node, shape)
            self._note(node, f"{node.label} is taken as a list of one item; start it with `-`")
            node.value = [Node(node.value, node.line, (*node.path, 0), node.text)]
        for item in node.items:
            if item.value is None and item.text and shape.item.form == "string":
                item.value = item.text
        node.value = [
            i for i in node.items if i.value is not None and self.fit(i, shape.item, levels)
        ]
        return True

    def _map(self, node: Node, shape: Shape, levels: list[Level]) -> bool:
        if not isinstance(node.value, dict):
            return node.value != [] and self._refuse(node, shape)
        for key, child in list(node.fields.items()):
            if child.value is None and shape.item.form == "string" and not self._patch:
                child.value = ""
            if not self._directive(key) and not self.fit(child, shape.item, levels):
                del node.fields[key]
        return True

    def _record(self, node: Node, shape: Shape, levels: list[Level]) -> bool:
        if isinstance(node.value, str) and shape.name in _SHORT_REFERENCES:
            self._note(node, f"{node.label} is taken as a name; put it under `name:`")
            node.value = {"name": node.child("name", node.value)}
        if not isinstance(node.value, dict):
            return node.value != [] and self._refuse(node, shape)
        levels = [*levels, Level(node, shape)]
        for key in [k for k in node.fields if k not in shape.fields and not self._directive(k)]:
            self._stray(key, levels)
        for key in [key for key in node.fields if key in shape.fields]:
            self._field(key, levels)
        return True

    def _field(self, key: str, levels: list[Level]) -> None:
        node, shape = levels[-1]
        if not self.fit(node.fields[key], shape.fields[key], levels):
            del node.fields[key]

    def _directive(self, key: str) -> bool:
        return self._patch and key.startswith("$")

    def _stray(self, key: str, levels: list[Level]) -> None:
        node, shape = levels[-1]
        stray = node.fields[key]
        self._strays += 1
        if self._strays > _MOST_STRAYS:  # searching is slow, and nobody would read the result
            self._note(stray, f"`{key}` is not a field here; remove it", fatal=True)
            del node.fields[key]
            return
        destinations = find_destinations(key, stray, levels)
        if (
            len(destinations) == 1
            and levels[-1 - destinations[0].up].node.get(*destinations[0].down).value is None
        ):
            self._move(key, destinations[0], levels)
            return
        places = " or ".join(
            f"`{dotted(_path_of(destination, levels))}`" for destination in destinations
        )
        if len(destinations) == 1:
            fix = f"{places} is given already, so keep one of them"
        else:
            fix = (
                f"move it to {places}"
                if destinations
                else suggestion(key, shape.fields, "remove it")
            )
        if shape.model or destinations:
            problem = "is not a field here" + ("" if shape.model else ", and is left out")
            self._note(stray, f"`{key}` {problem}; {fix}", fatal=bool(shape.model))
            del node.fields[key]
        elif any(f"`{name}`" in fix and name not in node.fields for name in _SPINE):
            self._note(stray, f"`{key}` is not a field here; {fix}", fatal=True)
            del node.fields[key]
        else:
            problem = (
                f"`{key}` is not a known field of a {shape.name}, so the cluster may refuse it"
            )
            self._note(stray, f"{problem}; {fix}")

    def _move(self, key: str, destination: Destination, levels: list[Level]) -> None:
        stray = levels[-1].node.fields.pop(key)
        *way, name = destination.down
        if destination.distance:
            place = dotted(_path_of(destination, levels))
            self._note(stray, f"`{key}` is misplaced, and is taken as `{place}`; move it there")
        else:
            self._note(stray, f"`{key}` is taken as `{name}`; write it so")
        node = levels[-1 - destination.up].node
        for step in way:
            if node.get(step).value is None:
                node.value[step] = node.child(step, {})
            node = node.get(step)
        node.value[name] = stray
        if destination.up:
            self._field(str(name), levels[: -destination.up])

    def _unknown(self, node: Node) -> None:
        """Custom resources have no shape, but they borrow these few fields from built-in kinds."""
        for inner in node.walk():
            texts = [item.get("value") for item in inner.get("env").items] if inner.fields else []
            for key in ("labels", "annotations") if inner.path[-1:] == ("metadata",) else ():
                texts += inner.get(key).fields.values()
            for text in texts:
                if text.is_scalar and text.value is not None:
                    self._scalar(text, api_shape("string"), ours=False)


def _is_one_item(node: Node, item: Shape) -> bool:
    """Text may be several items run together, and a mapping may be items keyed by their names."""
    if item.form == "record":
        return bool(node.fields.keys() & item.fields.keys())
    return node.is_scalar and not re.search(r"[\s,]", node.text)


def _path_of(destination: Destination, levels: list[Level]) -> Path:
    return (*levels[-1 - destination.up].node.path, *destination.down)
