"""A change to a workload, as a table of the fields before and after."""

from collections.abc import Sequence
from dataclasses import dataclass

from kubetrial.redaction import shown_change
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.objects.fields import (
    ORDER,
    FieldPath,
    KeyedItem,
    as_text,
    describe,
    differences,
)

COLUMNS = ("object", "field", "was", "now")


@dataclass(frozen=True)
class Change:
    """The objects that a change alters, and the version of the workload that it was made for."""

    pairs: Sequence[tuple[Object, Object]]
    """Each object before and after."""
    digest: str = ""
    """The workload's digest before the change, if that is known."""

    @property
    def table(self) -> list[list[str]]:
        """A row for each field that changes, header first. It is empty if none does."""
        rows = []
        for before, after in self.pairs:
            rows += changed_fields(before, after)
        return [list(COLUMNS), *rows] if rows else []

    def to_object(self) -> list[Object]:
        return [dict(zip(COLUMNS, row, strict=True)) for row in self.table[1:]]


def changed_fields(live: Object, changed: Object) -> list[list[str]]:
    """A row for each: the object, the field, and what it was and is now, without secrets."""
    rows = []
    for path, (was, now) in differences(live, changed).items():
        if path[-1] != ORDER:
            shown = shown_change(_setting_name(live, path), as_text(was), as_text(now))
            rows.append([str(Ref.of(live)), _briefly(path), *shown])
    return rows


def _setting_name(obj: Object, path: FieldPath) -> str:
    """What the user calls the value, which tells whether it is a credential."""
    if obj["kind"] == "Secret":
        return "secret"
    if len(path) > 1 and path[-1] == "value" and isinstance(path[-2], KeyedItem):
        return str(path[-2].value)
    return str(path[-1])


def _briefly(path: FieldPath) -> str:
    """From the container on, if it is in one."""
    first_item = next((index for index, step in enumerate(path) if isinstance(step, KeyedItem)), 1)
    return describe(path[first_item - 1 :])
