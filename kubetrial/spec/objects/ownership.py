"""Who owns which field of an object, as `metadata.managedFields` has it.

The server makes whoever changes a field its only owner, even if the change puts the old value back.
Left so, the next `helm upgrade` or server-side apply would meet a conflict with us, and a field
that its manifest no longer has would stay. So we note what a patch takes, and give it back.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from kubetrial.spec.objects.access import Object, dig

Path = tuple[str, ...]

MANAGER = "kubetrial"
"""The name under which the server records our writes."""


@dataclass
class _Entry:
    """One item of `managedFields`, with its tree of fields as a set of paths."""

    header: Object
    fields: set[Path]

    @classmethod
    def of(cls, entry: Object) -> Self:
        header = {key: value for key, value in entry.items() if key != "fieldsV1"}
        return cls(header, set(_paths(entry.get("fieldsV1") or {})))

    @property
    def key(self) -> tuple[object, ...]:
        """What the server tells entries apart by."""
        manager, operation = self.header.get("manager"), self.header.get("operation")
        version = self.header.get("apiVersion") if operation == "Update" else None
        return manager, operation, version, self.header.get("subresource")

    @property
    def is_ours(self) -> bool:
        return self.header.get("manager") == MANAGER

    def to_object(self) -> Object:
        tree: Object = {}
        for path in sorted(self.fields, reverse=True):  # a field's members come before it
            node = tree
            for step in path:
                node = node.setdefault(step, {})
            if node:
                node["."] = {}
        return self.header | {"fieldsV1": tree}


def taken(before: Object, after: Object, earlier: list[Object] | None) -> list[Object]:
    """The fields that their owners lose by our write, and those lost to `earlier` ones."""
    kept = {entry.key: entry.fields for entry in _entries(after)}
    lost = [
        _Entry(entry.header, entry.fields - kept.get(entry.key, set()))
        for entry in _entries(before)
        if not entry.is_ours and entry.header.get("subresource") != "status"
    ]
    return _merged([*map(_Entry.of, earlier or ()), *lost])


def given_back(obj: Object, record: list[Object] | None) -> list[Object] | None:
    """The object's `managedFields` with none of ours, or None if they are so already.

    A field that someone has set since we took it stays theirs.
    """
    entries = _entries(obj)
    others = [entry for entry in entries if not entry.is_ours]
    if len(others) == len(entries):
        return None
    owned = {path for entry in others for path in entry.fields}
    recorded = map(_Entry.of, record or ())
    returned = [_Entry(entry.header, entry.fields - owned) for entry in recorded]
    return _merged([*others, *returned]) or [{}]  # the server ignores an empty list


def _merged(entries: list[_Entry]) -> list[Object]:
    merged: dict[tuple[object, ...], _Entry] = {}
    for entry in entries:
        merged.setdefault(entry.key, _Entry(entry.header, set())).fields.update(entry.fields)
    return [entry.to_object() for entry in merged.values() if entry.fields]


def _entries(obj: Object) -> list[_Entry]:
    return [_Entry.of(entry) for entry in dig(obj, "metadata", "managedFields", default=())]


def _paths(tree: Object, path: Path = ()) -> Iterator[Path]:
    """An empty mapping is an owned field, and the key `.` marks one that has members."""
    for step, inner in tree.items():
        if step == ".":
            yield path
        elif inner:
            yield from _paths(inner, (*path, step))
        else:
            yield (*path, step)
