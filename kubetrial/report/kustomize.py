"""A trial's patches in the forms that Kustomize reads."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from kubetrial.files.syntax import as_yaml
from kubetrial.files.templates import RenderedPatch
from kubetrial.spec.objects import Object, Ref
from kubetrial.spec.objects.access import as_text
from kubetrial.spec.objects.merge import merge_key


def stands_alone(patch: RenderedPatch) -> bool:
    """Whether the patch can name its own target, as one in a file of patches must."""
    return patch.type != "json" and bool(patch.target.name and patch.target.api_version)


def needs_schema(patch: RenderedPatch) -> bool:
    """Whether it merges a list of a custom resource, which Kustomize would replace instead."""
    return _is_custom(patch) and _replacing_lists(patch.data) != patch.data


def as_patches(patches: Sequence[RenderedPatch]) -> str:
    return as_yaml(*map(_document, patches))


def names_before_affixes(name: str, neighbours: Collection[str]) -> list[str]:
    """What a live object may be called before `namePrefix`, `nameSuffix` and a generator's hash.

    A Component sees it by that name. Any run of its words may be it, unless that would also match
    a neighbour, which is another live object of its kind with the same prefix and suffix.
    """
    words = name.split("-")
    runs = [(start, end) for start in range(len(words)) for end in range(len(words), start, -1)]
    others, names = set(neighbours) - {name}, [name]
    for start, end in runs:
        around = ((i, j) for i, j in runs if i <= start and end <= j)
        if others.isdisjoint("-".join(words[:i] + words[start:end] + words[j:]) for i, j in around):
            names.append("-".join(words[start:end]))
    return list(dict.fromkeys(names))


def as_component(patches: Sequence[RenderedPatch], names: Mapping[Ref, Sequence[str]]) -> str:
    """A Component, which takes any kind of patch and finds its targets in any namespace.

    `names` are those that a target may have in the files, where that need not be its live name.
    """
    entries = [
        {
            "target": _target(patch, names.get(patch.target, [patch.target.name])),
            "patch": as_yaml(patch.data if patch.type == "json" else _document(patch)),
        }
        for patch in patches
    ]
    header = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    return as_yaml(header | {"patches": entries})


def _document(patch: RenderedPatch) -> Object:
    """With no namespace: most repositories set that in the kustomization, or when applying."""
    ref = patch.target
    data = (
        _replacing_lists(patch.data)
        if patch.type == "merge" and not _is_custom(patch)
        else patch.data
    )
    metadata = {"name": ref.name or "any"} | data.get("metadata", {})
    metadata.pop("namespace", None)
    identity = {"apiVersion": ref.api_version or "v1", "kind": ref.kind, "metadata": metadata}
    return identity | {key: value for key, value in data.items() if key not in identity}


def _is_custom(patch: RenderedPatch) -> bool:
    group = patch.target.api_version.rpartition("/")[0]
    return not patch.target.api_version or ("." in group and not group.endswith(".k8s.io"))


def _replacing_lists(value: Any, field: str = "") -> Any:
    """A merge patch replaces every list, where Kustomize would merge some item by item."""
    if isinstance(value, dict):
        return {key: _replacing_lists(item, key) for key, item in value.items()}
    if isinstance(value, list) and merge_key(field, value):
        return [*value, {"$patch": "replace"}]
    return value


def _target(patch: RenderedPatch, names: Sequence[str]) -> Object:
    ref = patch.target
    labels = patch.selector and as_text(patch.selector.to_object())
    fields = {
        "group": ref.api_version.rpartition("/")[0],
        "kind": ref.kind,
        "name": f"({'|'.join(names)})" if len(names) > 1 else names[0],
        "labelSelector": labels,
    }
    return {key: value for key, value in fields.items() if value}
