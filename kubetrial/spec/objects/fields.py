"""Objects as flat sets of fields: comparing two, and carrying a change from one to another.

It is all pure. A list's item is named by its merge key where it has one, and a list of words, such
as `args`, is one field. Quantities compare by value, so `1Gi` equals `1024Mi`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from kubetrial.spec.objects import parse_quantity
from kubetrial.spec.objects.merge import merge_key


class KeyedItem(NamedTuple):
    """A step to the item of a list that has this value for its merge key."""

    key: str
    value: Any


FieldPath = tuple[str | int | KeyedItem, ...]
ORDER = "(order)"
_QUANTITIES = {"resources", "averageValue", "sizeLimit"}
_REFERENCE = re.compile(r"\$\(([^()]+)\)")


class Conflict(ValueError):
    """The files no longer say what the cluster did, so the change cannot be carried over."""


def leaves(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Nulls and empty collections are left out, as the API server leaves them out.

    A volume's source is kept, as `emptyDir: {}` means something.
    """
    if value == {} and path[-3:-2] == ("volumes",):
        yield path, value
    elif isinstance(value, dict):
        for key, child in value.items():
            if not (path and path[-1] == KeyedItem(key, child) and len(value) > 1):
                yield from leaves(child, (*path, key))
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        key = _key(path, value)
        for index, item in enumerate(value):
            yield from leaves(item, (*path, KeyedItem(key, item[key]) if key else index))
        if key and path[-1] in ("containers", "initContainers"):
            yield (*path, ORDER), [item[key] for item in value]
        elif key and path[-1] == "env":
            yield from _order_of_references(path, value)
    elif value not in (None, []):
        yield path, value


def differences(one: Any, other: Any) -> dict[FieldPath, tuple[Any, Any]]:
    """Each field that differs, with its two values. None is an absent one."""
    ones, others = dict(leaves(one)), dict(leaves(other))
    pairs = ((path, ones.get(path), others.get(path)) for path in others | ones)
    return {path: (a, b) for path, a, b in pairs if not equal(path, a, b)}


def equal(path: FieldPath, one: Any, other: Any) -> bool:
    if path and path[-1] == ORDER:
        one, other = one or (), other or ()
        return [name for name in one if name in other] == [name for name in other if name in one]
    if _QUANTITIES.intersection(path):
        with suppress(ValueError):
            return parse_quantity(one) == parse_quantity(other)
    return bool(one == other)


def distance(one: Any, other: Any) -> int:
    """How many words and numbers differ, which shows progress on a text that takes many edits."""
    a, b = tokens(as_text(one)), tokens(as_text(other))
    shared = sum(block.size for block in SequenceMatcher(None, a, b).get_matching_blocks())
    return 1 + len(a) + len(b) - 2 * shared


def tokens(text: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d]+|\s+|.", text)


def as_text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(as_text, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def describe(path: FieldPath) -> str:
    def part(step: str | int | KeyedItem) -> str:
        if isinstance(step, str):
            return f".{step}"
        return f"[{step.value if isinstance(step, KeyedItem) else step}]"

    return "".join(map(part, path)).removeprefix(".")


def at(value: Any, path: FieldPath) -> Any:
    for step in path:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            index = _index(value, step)
            value = None if index is None else value[index]
    return value


def copied(model: Any, path: FieldPath, into: Any, *, as_patch: bool = False) -> Any:
    """`into`, with the field at `path` as `model` has it.

    A strategic patch has to spell out a removal. It also names the items that come before a changed
    one, as Kustomize would otherwise move that to the front.
    """
    if not path or model is None:
        return model
    step, rest = path[0], path[1:]
    child = copied(at(model, (step,)), rest, at(into, (step,)), as_patch=as_patch)
    if isinstance(step, str):
        mapping = (into if isinstance(into, dict) else {}) | {step: child}
        return {k: v for k, v in mapping.items() if k != step or v is not None or as_patch}
    items = list(into) if isinstance(into, list) else []
    if isinstance(step, int):
        return [*items[:step], child, *items[step + 1 :]] if len(items) == len(model) else model
    if child is None and as_patch:
        child = {"$patch": "delete"}
    index = _index(items, step)
    place = slice(len(items), None) if index is None else slice(index, index + 1)
    items[place] = [] if child is None else [{step.key: step.value} | child]
    if as_patch and (position := _index(model, step)):
        named = [KeyedItem(step.key, item[step.key]) for item in model[:position]]
        first = [at(items, (each,)) or {step.key: each.value} for each in named]
        items = first + [item for item in items if item not in first]
    return items


def carried_over(live: Any, changed: Any, rendered: Any) -> Any:
    """The rendered object, with the changes that turn `live` into `changed`. Raises `Conflict`."""
    for path, (was, now) in differences(live, changed).items():
        if path[-1] == ORDER:
            continue
        have = at(rendered, path)
        for length, step in enumerate(path, start=1):
            is_container = (
                isinstance(step, KeyedItem) and "containers" in str(path[length - 2]).lower()
            )
            if is_container and at(live, path[:length]) and not at(rendered, path[:length]):
                raise Conflict(f"it has no {describe(path[:length])}")
        if equal(path, have, now):
            continue
        if have is not None and not equal(path, have, was) and not _is_number(have):
            raise Conflict(f"its {describe(path)} is no longer what the cluster has")
        rendered = copied(changed, path, rendered)
    return rendered


def _is_number(value: Any) -> bool:
    """A number can be overwritten whole. A text may hold somebody's other change."""
    return bool(re.fullmatch(r"[\d.]+[A-Za-z]{0,3}", as_text(value)))


def _key(path: FieldPath, items: list[Any]) -> str | None:
    key = merge_key(path[-1], items) if path and isinstance(path[-1], str) else None
    return key if key and len({str(item[key]) for item in items}) == len(items) else None


def _order_of_references(path: FieldPath, env: list[Any]) -> Iterator[tuple[FieldPath, Any]]:
    """`$(NAME)` is filled in only if that variable comes earlier. No other order matters."""
    names = [variable["name"] for variable in env]
    for variable in env:
        for referred in _REFERENCE.findall(str(variable.get("value"))):
            if referred in names:
                both = [name for name in names if name in (variable["name"], referred)]
                yield (*path, KeyedItem("name", variable["name"]), f"$({referred})", ORDER), both


def _index(items: Any, step: int | KeyedItem) -> int | None:
    if not isinstance(items, list):
        return None
    if isinstance(step, int):
        return step if step < len(items) else None
    return next((i for i, item in enumerate(items) if at(item, (step.key,)) == step.value), None)
