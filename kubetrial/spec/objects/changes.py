"""The difference between two versions of an object, in a form that can be undone field by field.

Restoring a whole saved copy would wipe out what others have changed since. Each change here names
one field, with list items named by their merge key rather than their position, and is undone only
if the field still has the value that we gave it.
"""

from copy import deepcopy
from itertools import pairwise
from typing import Any, NotRequired, TypedDict

from kubetrial.spec.objects.access import Object
from kubetrial.spec.objects.merge import merge_key

Step = str | dict[str, Any]

_ABSENT: Any = object()
_SERVER_OWNED = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")


class Change(TypedDict):
    """A change to one field. A missing `was` or `now` means that the field was, or is, absent."""

    path: list[Step]
    was: NotRequired[Any]
    now: NotRequired[Any]
    order: NotRequired[list[dict[str, Any]]]
    """In place of both: the order that the items of this list had."""


def editable(obj: Object) -> Object:
    """A copy without the fields that the server maintains."""
    copy = deepcopy({key: value for key, value in obj.items() if key != "status"})
    for field in _SERVER_OWNED:
        copy["metadata"].pop(field, None)
    return copy


def changes_between(was: Any, now: Any, path: tuple[Step, ...] = ()) -> list[Change]:
    """Outermost first, so that undoing them in reverse empties a mapping before removing it."""
    if was == now:
        return []
    if was is _ABSENT and isinstance(now, dict | list):
        shell = dict(path[-1]) if isinstance(path[-1], dict) else type(now)()
        if isinstance(now, dict) or _item_key(path, shell, now):
            return [Change(path=list(path), now=shell), *changes_between(shell, now, path)]
    if isinstance(was, dict) and isinstance(now, dict):
        steps: list[Step] = list(was | now)
    elif isinstance(was, list) and isinstance(now, list) and (key := _item_key(path, was, now)):
        steps = [{key: value} for value in dict.fromkeys(item[key] for item in was + now)]
    else:
        change = Change(path=list(path))
        if was is not _ABSENT:
            change["was"] = was
        if now is not _ABSENT:
            change["now"] = now
        return [change]
    inner = [
        change
        for step in steps
        for change in changes_between(_child(was, step), _child(now, step), (*path, step))
    ]
    return [*_reordering(path, was, now), *inner]


def undo(obj: Object, changes: list[Change]) -> tuple[Object, list[str]]:
    """A copy with the changes undone, and the fields left alone as someone else has set them."""
    obj, edited = deepcopy(obj), []
    for change in reversed(deepcopy(changes)):
        path = change["path"]
        current, was = _at(obj, path), change.get("was", _ABSENT)
        if "order" in change:
            if isinstance(current, list):
                found = (_child(current, step) for step in change["order"])
                known = [item for item in found if item is not _ABSENT]
                current[:] = known + [item for item in current if item not in known]
        elif current == change.get("now", _ABSENT):
            _put(_at(obj, path[:-1]), path[-1], was)
        elif current != was and not _is_shell(change):
            edited.append(describe(path))
    return obj, edited


def overwritten(obj: Object, changes: list[Change]) -> list[str]:
    """The changed fields that no longer have the value that we gave them."""
    return [
        describe(change["path"])
        for change in changes
        if "order" not in change
        and not _is_shell(change)
        and _at(obj, change["path"]) != change.get("now", _ABSENT)
    ]


def changed_fields(changes: list[Change]) -> list[str]:
    """The fields that are set, added or removed, without the mappings and lists around them."""
    paths = [change["path"] for change in changes if "order" not in change]
    return [describe(path) for path, after in pairwise([*paths, []]) if after[: len(path)] != path]


def describe(path: list[Step]) -> str:
    parts = (f".{s}" if isinstance(s, str) else f"[{next(iter(s.values()))}]" for s in path)
    return "".join(parts).removeprefix(".")


def _item_key(path: tuple[Step, ...], was: Any, now: Any) -> str | None:
    key = merge_key(path[-1], was + now) if path and isinstance(path[-1], str) else None
    if key and all(len({str(item[key]) for item in items}) == len(items) for items in (was, now)):
        return key
    return None


def _reordering(path: tuple[Step, ...], was: Any, now: Any) -> list[Change]:
    if not isinstance(was, list) or not (key := _item_key(path, was, now)):
        return []
    before = [item[key] for item in was]
    if before == [item[key] for item in now if item[key] in before]:
        return []
    return [Change(path=list(path), order=[{key: value} for value in before])]


def _is_shell(change: Change) -> bool:
    """Whether this only added a mapping, list or item for the changes after it to fill."""
    now = change.get("now")
    return (
        "was" not in change and isinstance(now, dict | list) and now in ({}, [], change["path"][-1])
    )


def _child(parent: Any, step: Step) -> Any:
    if isinstance(step, str):
        return parent.get(step, _ABSENT) if isinstance(parent, dict) else _ABSENT
    items = parent if isinstance(parent, list) else ()
    return next((item for item in items if step.items() <= item.items()), _ABSENT)


def _at(obj: Any, path: list[Step]) -> Any:
    for step in path:
        obj = _child(obj, step)
    return obj


def _put(parent: Any, step: Step, value: Any) -> None:
    if isinstance(step, str) and isinstance(parent, dict):
        if value is _ABSENT:
            del parent[step]
        else:
            parent[step] = value
    elif isinstance(parent, list):
        if value is _ABSENT:
            parent.remove(_child(parent, step))
        else:
            parent.append(value)
