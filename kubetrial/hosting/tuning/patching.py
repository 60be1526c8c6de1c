"""An experiment's patch, applied to a HostingDeployment.

Kubernetes refuses strategic patches for custom resources. Here they merge lists item by item, so
that a patch can name one variant or one variable and leave the rest alone.
"""

from typing import Any

from kubetrial.objects import Object, PatchError, PatchType, apply_patch

_KEYS = {
    "containers": "containerHostname",
    "environment": "name",
    "models": "name",
    "productionVariants": "variantName",
    "tags": "key",
}


def patched(document: Object, patch_type: PatchType, data: Any) -> Object:
    if patch_type != "strategic":
        return apply_patch(document, patch_type, data)
    result: Object = _as_lists(apply_patch(_as_maps(document), "merge", _as_maps(data)))
    return result


def _as_maps(value: Any, field: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _as_maps(inner, name) for name, inner in value.items()}
    if not (isinstance(value, list) and (key := _KEYS.get(field))):
        return value
    if not all(isinstance(item, dict) and key in item for item in value):
        raise PatchError(f"each item of `{field}` needs its `{key}`")
    return {str(i[key]): None if i.get("$patch") == "delete" else _as_maps(i) for i in value}


def _as_lists(value: Any, field: str = "") -> Any:
    if not isinstance(value, dict):
        return value
    if field in _KEYS:
        return [_as_lists(item) for item in value.values()]
    return {name: _as_lists(inner, name) for name, inner in value.items()}
