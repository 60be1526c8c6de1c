"""The three kinds of Kubernetes patch, applied without a server.

A server can only patch what is live, and every trial must start from the original object. Working
the result out here takes an object from one trial's settings to the next in a single write, and so
a single rollout. It also serves offline rendering, and custom resources, for which the server
refuses strategic patches. Tests hold the results to the real server's.
"""

from copy import deepcopy
from functools import reduce
from typing import Any, Literal

import jsonpatch

from kubetrial.spec.objects.access import Object, dig

PatchType = Literal["strategic", "merge", "json"]

# Lists that a strategic patch merges item by item, and the fields that may identify an item.
_MERGE_KEYS: dict[str, tuple[str, ...]] = {
    "conditions": ("type",),
    "containers": ("name",),
    "env": ("name",),
    "ephemeralContainers": ("name",),
    "hostAliases": ("ip",),
    "imagePullSecrets": ("name",),
    "initContainers": ("name",),
    "ownerReferences": ("uid",),
    "ports": ("containerPort", "port"),
    "resourceClaims": ("name",),
    "schedulingGates": ("name",),
    "secrets": ("name",),
    "topologySpreadConstraints": ("topologyKey",),
    "volumeDevices": ("devicePath",),
    "volumeMounts": ("mountPath",),
    "volumes": ("name",),
    "webhooks": ("name",),
}


class PatchError(ValueError):
    """The patch does not fit the object."""


def apply_patch(original: Object, patch_type: PatchType, data: Any) -> Object:
    """A patched copy of `original`."""
    original, data = deepcopy(original), deepcopy(data)
    if patch_type == "json":
        patched = reduce(_operate, data, original)
    else:
        patched = _merge(original, data, strategic=patch_type == "strategic")
    if not isinstance(patched, dict):
        raise PatchError(f"a {patch_type} patch must leave a mapping")
    return patched


def merge_patch_between(source: Object, target: Object) -> Object:
    """The JSON merge patch that turns `source` into `target`."""
    patch: Object = dict.fromkeys(source.keys() - target.keys())
    for key, value in target.items():
        if isinstance(value, dict) and isinstance(source.get(key), dict):
            if inner := merge_patch_between(source[key], value):
                patch[key] = inner
        elif key not in source or source[key] != value:
            patch[key] = value
    return patch


def merge_key(field: str, items: list[Any]) -> str | None:
    """The key that identifies each of these items of a list called `field`, if there is one."""
    for key in _MERGE_KEYS.get(field, ()):
        if all(isinstance(item, dict) and key in item for item in items):
            return key
    return None


def _operate(obj: Any, operation: Any) -> Any:
    try:
        return jsonpatch.apply_patch(obj, [operation], in_place=True)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
        # The library's message quotes the object, which may be a Secret.
        step = " ".join(str(dig(operation, key)) for key in ("op", "path"))
        raise PatchError(f"the operation `{step}` does not fit the object") from None


def _merge(original: Any, patch: Any, *, strategic: bool) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = original if isinstance(original, dict) else {}
    directives = {key: patch.pop(key) for key in list(patch) if strategic and key[:1] == "$"}
    if directives.get("$patch") == "delete":
        return {}
    if directives.get("$patch") == "replace":
        merged = {}
    for field, value in patch.items():
        if value is None:
            merged.pop(field, None)
        elif strategic and isinstance(value, list):
            merged[field] = _merge_list(field, merged.get(field) or [], value)
        else:
            merged[field] = _merge(merged.get(field), value, strategic=strategic)
    for directive, argument in directives.items():
        _obey(merged, directive, argument)
    return merged


def _obey(merged: Object, directive: str, argument: Any) -> None:
    name, _, field = directive.partition("/")
    if name == "$retainKeys":
        for dropped in merged.keys() - set(argument):
            del merged[dropped]
    elif name == "$deleteFromPrimitiveList":
        merged[field] = [item for item in merged.get(field, ()) if item not in argument]
    elif name == "$setElementOrder":
        if key := merge_key(field, [*merged.get(field, ()), *argument]):
            merged[field] = _in_order(merged.get(field, []), key, [item[key] for item in argument])
    elif name != "$patch" or argument not in ("replace", "merge"):
        raise PatchError(f"{directive}: {argument} is not a strategic merge directive")


def _merge_list(field: str, original: list[Any], patch: list[Any]) -> list[Any]:
    items = [item for item in patch if item != {"$patch": "replace"}]
    if len(items) < len(patch):
        return items
    if field == "finalizers":
        return items + [item for item in original if item not in items]
    if field not in _MERGE_KEYS or not merge_key(field, original):
        return items
    key = merge_key(field, original + items)
    if key is None:
        raise PatchError(f"each item of `{field}` needs its `{merge_key(field, original)}`")
    was = [item[key] for item in original]
    for item in items:
        if item.get("$patch") == "delete":
            original = [old for old in original if old[key] != item[key]]
        elif old := next((old for old in original if old[key] == item[key]), None):
            original[original.index(old)] = _merge(old, item, strategic=True)
        else:
            original.append(_merge({}, item, strategic=True))
    return _in_order(original, key, [item[key] for item in items], was)


def _in_order(
    items: list[Object], key: str, named: list[Any], was: list[Any] | None = None
) -> list[Object]:
    """Order a merged list as the server does, which matters for `$(VARIABLE)` references.

    The `named` items follow the patch. Any other goes before a named one only if it already did.
    """
    was = [item[key] for item in items] if was is None else was
    others = [item for item in items if item[key] not in named]
    ordered = []
    for item in sorted((i for i in items if i[key] in named), key=lambda i: named.index(i[key])):
        while others and item[key] in was and was.index(others[0][key]) < was.index(item[key]):
            ordered.append(others.pop(0))
        ordered.append(item)
    return ordered + others
