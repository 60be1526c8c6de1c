"""What every model of a user's file shares: its conventions, and Kubernetes' common types."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel

from kubetrial.spec.objects import Object, matches, parse_quantity

Value = int | float | str
Assignments = dict[str, Value]

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = rf"(\d+\.?\d*|\.\d+)({'|'.join(_SECONDS)})"


class Model(BaseModel):
    """The base of every model of a file. It is frozen, and refuses unknown fields.

    Fields are camelCase in files and snake_case in Python.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    def to_object(self) -> Object:
        """The model as it would be written in a file."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


@dataclass(frozen=True)
class ApiType:
    """Marks a field that is held as plain data with the Kubernetes type that it has."""

    name: str


def parse_duration(value: Any) -> float:
    """Seconds, from a number of them or from a Go duration such as `1m30s`."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    text = str(value).strip()
    if re.fullmatch(f"(?:{_TERM})+", text):
        return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text))
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{value!r} is not a duration such as 45s, 2m or 1h30m") from None


_NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})
Seconds = Annotated[float, Field(ge=0), BeforeValidator(parse_duration), _NUMBER_OR_TEXT]
Quantity = Annotated[float, BeforeValidator(lambda v: float(parse_quantity(v))), _NUMBER_OR_TEXT]


class Metadata(Model):
    """The name, namespace, labels and annotations of an object."""

    name: str = ""
    """The object's name."""
    generate_name: str = ""
    """A prefix from which names are made."""
    namespace: str = ""
    """The object's namespace."""
    labels: dict[str, str] = {}
    """Labels to put on the object."""
    annotations: dict[str, str] = {}
    """Annotations to put on the object."""


class Requirement(Model):
    """One test of a label in a selector's `matchExpressions`."""

    key: str
    """The label to test."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How to test it."""
    values: tuple[str, ...] = ()
    """The values for `In` and `NotIn`."""


class Selector(Model):
    """A Kubernetes label selector. An empty one matches everything."""

    match_labels: dict[str, str] = {}
    """Labels that must all be present."""
    match_expressions: tuple[Requirement, ...] = ()
    """Tests that must all pass."""

    def matches(self, labels: dict[str, str]) -> bool:
        return matches(self.to_object(), labels)


class Reference(Model):
    """Names a Kubernetes object by its kind and name."""

    api_version: str = ""
    """The object's API version. Built-in kinds need none."""
    kind: str = ""
    """The object's kind."""
    name: str = ""
    """The object's name."""
    namespace: str = ""
    """The object's namespace, by default the trial's."""


class Named(Model):
    """Refers to a parameter or a ConfigMap by its name alone."""

    name: str
    """The name of the thing referred to."""
