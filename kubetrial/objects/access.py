"""Naming an object, and reading fields that may be absent."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple, Self

Object = dict[str, Any]


class Ref(NamedTuple):
    """One object, or with no name, every object of a kind in a namespace."""

    api_version: str
    kind: str
    namespace: str = ""
    name: str = ""

    @classmethod
    def of(cls, obj: Mapping[str, Any]) -> Self:
        metadata = obj["metadata"]
        return cls(obj["apiVersion"], obj["kind"], metadata.get("namespace", ""), metadata["name"])

    def named(self, name: str) -> Self:
        return self._replace(name=name)

    def to_object(self) -> dict[str, str]:
        return dict(zip(("apiVersion", "kind", "namespace", "name"), self, strict=True))

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(part for part in (self.namespace, self.name) if part)}"


def dig(value: Any, *path: str, default: Any = None) -> Any:
    """The value at `path`, or `default` if any step is missing or null."""
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return default if value is None else value


def labels_of(obj: Mapping[str, Any] | None) -> dict[str, str]:
    return dict(dig(obj, "metadata", "labels", default={}))


def annotations_of(obj: Mapping[str, Any] | None) -> dict[str, str]:
    return dict(dig(obj, "metadata", "annotations", default={}))


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text)
