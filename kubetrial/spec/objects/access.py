"""Reading a Kubernetes object: its name, fields, containers, quantities and label selectors."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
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


def mappings_in(value: Any) -> Iterator[Object]:
    """Every mapping within the value, at any depth, and the value itself if it is one."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from mappings_in(item)


def labels_of(obj: Mapping[str, Any] | None) -> dict[str, str]:
    return dict(dig(obj, "metadata", "labels", default={}))


def annotations_of(obj: Mapping[str, Any] | None) -> dict[str, str]:
    return dict(dig(obj, "metadata", "annotations", default={}))


def all_containers(pod_spec: Mapping[str, Any]) -> list[Object]:
    """The init containers, and then the others."""
    return [*(pod_spec.get("initContainers") or ()), *(pod_spec.get("containers") or ())]


def is_sidecar(init_container: Mapping[str, Any]) -> bool:
    return init_container.get("restartPolicy") == "Always"


def lasting_containers(pod_spec: Mapping[str, Any]) -> list[Object]:
    """The containers that run for as long as the pod does, which includes native sidecars."""
    return [*pod_spec["containers"], *filter(is_sidecar, pod_spec.get("initContainers") or ())]


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text)


_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_FACTORS = {suffix: Decimal(10) ** power for suffix, power in _DECIMAL.items()} | {
    f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)
}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)([A-Za-z]{0,2})", re.ASCII)


def parse_quantity(value: str | int | float) -> Decimal:
    """The value in base units: `250m` is 0.25, and `1Ki` is 1024."""
    match = _QUANTITY.fullmatch(str(value).strip())
    if not match or match[2] not in _FACTORS:
        raise ValueError(f"{value!r} is not a quantity such as 2, 0.5, 250m or 64Mi")
    return Decimal(match[1]) * _FACTORS[match[2]]


def matches(selector: Mapping[str, Any] | None, labels: Mapping[str, str]) -> bool:
    """Whether the labels satisfy the selector. An empty or absent selector matches anything."""
    selector = selector or {}
    wanted = selector.get("matchLabels") or {}
    return all(labels.get(key) == value for key, value in wanted.items()) and all(
        _holds(expression, labels) for expression in selector.get("matchExpressions") or ()
    )


def as_text(selector: Mapping[str, Any]) -> str:
    """As `kubectl get -l` takes it."""
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    terms += [
        forms[term["operator"]].format(term["key"], ",".join(term.get("values", ())))
        for term in selector.get("matchExpressions", ())
    ]
    return ",".join(terms)


def _holds(expression: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
    key, operator = expression["key"], expression["operator"]
    if operator in ("Exists", "DoesNotExist"):
        return (key in labels) == bool(operator == "Exists")
    return (labels.get(key) in (expression.get("values") or ())) == bool(operator == "In")
