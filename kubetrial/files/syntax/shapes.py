"""Which fields belong where, and of what type, for our models and for Kubernetes' objects alike.

One description serves repairs, the JSON Schema and the field reference. Our shapes come from the
models' annotations. Kubernetes' come from `kubernetes.json`, which `tools/kubernetes_shapes.py`
cuts from a real server's OpenAPI document, so that nothing offline imports the client library.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BeforeValidator

from kubetrial.spec.base import ApiType, Model

Extras = Mapping[type[Model], Mapping[str, Any]]
"""Annotations of fields that a file may have besides a model's own, or in place of them."""

_SCALARS: dict[frozenset[type], str] = {
    frozenset({str}): "string",
    frozenset({bool}): "boolean",
    frozenset({int}): "integer",
    frozenset({float}): "number",
    frozenset({int, float}): "number",
    frozenset({int, str}): "port",
    frozenset({int, float, str}): "scalar",
}
_RETIRED = {"apps/v1beta1", "apps/v1beta2", "autoscaling/v2beta2", "batch/v1beta1"}
_RETIRED |= {"extensions/v1beta1", "policy/v1beta1", "rbac.authorization.k8s.io/v1beta1"}


@dataclass(frozen=True, eq=False)
class Shape:
    """The expected type of a value, with a record's fields or a collection's element."""

    form: str
    """`record`, `list`, `map`, `any`, `quantity`, or one of the scalars above."""
    name: str = ""
    fields: Mapping[str, "Shape"] = field(default_factory=dict)
    element: "Shape | None" = None
    choices: tuple[str, ...] = ()
    model: type[Model] | None = None
    """The model behind one of our own records."""

    @property
    def item(self) -> "Shape":
        return self.element or ANY

    def at(self, step: str) -> "Shape":
        """The shape of a field, or of any item."""
        return self.fields.get(step, self.item)


ANY = Shape("any")


def model_shape(annotation: Any, extras: Extras) -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        for mark in arguments[1:]:
            if isinstance(mark, ApiType):
                return api_shape(mark.name)
            if isinstance(mark, BeforeValidator):
                return Shape("scalar")
        return model_shape(arguments[0], extras)
    if origin is Literal:
        return Shape("string", choices=arguments)
    if origin in (tuple, dict):
        element = model_shape(arguments[origin is dict], extras)
        return Shape("list" if origin is tuple else "map", element=element)
    if origin in (Union, UnionType):
        options = [option for option in arguments if option is not NoneType]
        if len(options) == 1:
            return model_shape(options[0], extras)
        return Shape(_SCALARS[frozenset(options)])
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return _record(annotation, extras)
    return Shape(_SCALARS.get(frozenset({annotation}), "any"))


def _record(model: type[Model], extras: Extras) -> Shape:
    hints = _hints(model) | dict(extras.get(model, {}))
    fields = {name: model_shape(hint, extras) for name, hint in hints.items() if hint is not None}
    return Shape("record", model.__name__, fields, model=model)


@cache
def _hints(model: type[Model]) -> dict[str, Any]:
    hints = get_type_hints(model, include_extras=True)
    return {info.alias or name: hints[name] for name, info in model.model_fields.items()}


@cache
def _table() -> dict[str, Any]:
    return dict(json.loads(files(__package__).joinpath("kubernetes.json").read_bytes()))


@cache
def api_shape(name: str) -> Shape:
    """The shape of a Kubernetes type: `Volume`, `[]Volume` for a list, or `{}string` for a map."""
    if name[:2] in ("[]", "{}"):
        return Shape("list" if name[0] == "[" else "map", element=api_shape(name[2:]))
    if name[0].islower():
        return Shape(name)
    fields = _table()["types"][name]
    return Shape("record", name, {key: api_shape(kind) for key, kind in fields.items()})


def known_kinds() -> Mapping[str, str]:
    """The built-in kinds, each with its current API version."""
    return dict(_table()["kinds"])


def current_version(api_version: str, kind: str) -> str:
    """The version to use for a reference: its own, unless that is missing or long retired."""
    if api_version and api_version not in _RETIRED:
        return api_version
    return str(_table()["kinds"].get(kind, api_version))


def kind_shape(api_version: str, kind: str) -> Shape:
    """The shape of an object. Nothing is known of custom resources and rarer kinds."""
    described = kind in _table()["types"] and _table()["kinds"].get(kind) == api_version
    return api_shape(kind) if described else ANY
