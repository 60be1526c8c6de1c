"""A change to a workload, as a table of the fields before and after."""

from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.objects.fields import (
    ORDER,
    FieldPath,
    KeyedItem,
    as_text,
    describe,
    differences,
)


def changed_fields(live: Object, changed: Object) -> list[list[str]]:
    """A row for each: the object, the field, and what it was and is now."""
    rows = []
    for path, (was, now) in differences(live, changed).items():
        if path[-1] != ORDER:
            old, new = as_text(was).splitlines(), as_text(now).splitlines()
            sides = ([line for line in a if line not in b] for a, b in ((old, new), (new, old)))
            rows.append([str(Ref.of(live)), _briefly(path), *map(" ".join, sides)])
    return rows


def _briefly(path: FieldPath) -> str:
    """From the container on, if it is in one."""
    first_item = next((index for index, step in enumerate(path) if isinstance(step, KeyedItem)), 1)
    return describe(path[first_item - 1 :])
