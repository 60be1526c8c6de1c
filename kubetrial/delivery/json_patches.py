"""A change to a custom resource, as a JSON patch that is safe to hand to Kustomize.

Kustomize has no schema for a custom resource, so a strategic patch to one container would replace
the whole list. A JSON patch goes by position instead, and each position is guarded by a `test` of
the item's name: a build fails, and changes no other container, if the files have another order.
"""

from collections.abc import Iterator
from typing import Any

from kubetrial.spec.objects import Object
from kubetrial.spec.objects.merge import merge_key


def operations_between(before: Object, after: Object, pointer: str = "") -> Iterator[Object]:
    for field in before | after:
        path = f"{pointer}/{field.replace('~', '~0').replace('/', '~1')}"
        old, new = before.get(field), after.get(field)
        if old == new:
            continue
        if field not in after:
            yield {"op": "remove", "path": path}
        elif isinstance(old, dict) and isinstance(new, dict):
            yield from operations_between(old, new, path)
        elif isinstance(old, list) and isinstance(new, list) and merge_key(field, old + new):
            yield from _list_operations(old, new, path, str(merge_key(field, old + new)))
        else:
            yield {"op": "add", "path": path, "value": new}


def _list_operations(old: list[Any], new: list[Any], pointer: str, key: str) -> Iterator[Object]:
    """Brings the items into their new order from the front, and then removes what is left over."""
    items = list(old)

    def guard(index: int) -> Object:
        return {"op": "test", "path": f"{pointer}/{index}/{key}", "value": items[index][key]}

    for index, wanted in enumerate(new):
        path = f"{pointer}/{index}"
        later = [item[key] for item in items[index:]]
        if wanted[key] not in later:
            yield {"op": "add", "path": path, "value": wanted}
            items.insert(index, wanted)
            continue
        position = index + later.index(wanted[key])
        if position != index or items[position] != wanted:
            yield guard(position)
        if position != index:
            yield {"op": "move", "from": f"{pointer}/{position}", "path": path}
            items.insert(index, items.pop(position))
        yield from operations_between(items[index], wanted, path)
    for index in reversed(range(len(new), len(items))):
        yield guard(index)
        yield {"op": "remove", "path": f"{pointer}/{index}"}
