"""A container's environment and command line, worked out by the kubelet's rules."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from kubetrial.errors import InputError
from kubetrial.files.templates import RenderedTrial
from kubetrial.redaction import opened
from kubetrial.spec.objects import Object

FIELDS = ("metadata.name", "metadata.namespace")

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_KINDS = {"configMap": "ConfigMap", "secret": "Secret"}


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace `$(NAME)` where it is defined. `$$` stands for one `$`."""
    return _REFERENCE.sub(lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


@dataclass(frozen=True)
class VariableSources:
    """Looks up a container's environment variables in the file's ConfigMaps and Secrets."""

    trial: RenderedTrial
    documents: Mapping[tuple[str, str], Object]
    """The file's ConfigMaps and Secrets, by kind and name."""

    def variables(self, container: Object) -> dict[str, str]:
        found: dict[str, str] = {}
        for source in container.get("envFrom", ()):
            for prefix, kind in _KINDS.items():
                if ref := source.get(f"{prefix}Ref"):
                    data = self.data(kind, ref["name"], optional=ref.get("optional", False))
                    found |= {source.get("prefix", "") + key: text for key, text in data.items()}
        for variable in container.get("env", ()):
            if "valueFrom" not in variable:
                found[variable["name"]] = expand(variable.get("value", ""), found)
            elif (value := self._value_from(variable["valueFrom"])) is not None:
                found[variable["name"]] = value
        return found

    def value(self, kind: str, name: str, key: str, *, optional: bool = False) -> str | None:
        data = self.data(kind, name, optional=optional)
        if key not in data and not optional:
            raise InputError(f"{kind} {name} has no key {key}; add it")
        return data.get(key)

    def data(self, kind: str, name: str, *, optional: bool) -> dict[str, str]:
        if (kind, name) not in self.documents and not optional:
            raise InputError(f"with no cluster, {kind} {name} must be in the experiment's file")
        obj = self.documents.get((kind, name), {})
        return opened(obj) if kind == "Secret" else obj.get("data") or {}

    def _value_from(self, source: Object) -> str | None:
        for prefix, kind in _KINDS.items():
            if ref := source.get(f"{prefix}KeyRef"):
                optional = ref.get("optional", False)
                return self.value(kind, ref["name"], ref["key"], optional=optional)
        values = dict(zip(FIELDS, (self.trial.name, self.trial.namespace), strict=True))
        return values[source["fieldRef"]["fieldPath"]]
