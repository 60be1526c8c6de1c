"""The values that templates see.

Old files were written against Go structs, as in `.Target.Spec.Replicas` and `.StartTime.Unix`.
These types answer to such names, and to the JSON and snake_case ones too, and to nothing else: a
template never sees a Python attribute of theirs.
"""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from math import ceil
from typing import Any, NoReturn, Self

from kubetrial.files.templates.errors import MissingData
from kubetrial.spec import Value
from kubetrial.spec.objects import parse_quantity, parse_time

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_RESOURCE_LISTS = ("allocatable", "capacity", "hard", "limits", "requests", "usage", "used")


def fold(name: str) -> str:
    """What `StartTime`, `startTime` and `start_time` have in common."""
    return name.lower().replace("_", "")


def spell(value: Value) -> str:
    """A value as text. Floats have no exponent, which a unit such as `m` could not follow."""
    if isinstance(value, float):
        return format(Decimal(float.__repr__(value)).normalize(), "f")
    return str(value)


class TemplateValue:
    """A value with members that templates may ask for."""

    def members(self) -> Mapping[str, Callable[[], Any]]:
        return {}

    def member(self, name: str) -> Any:
        """Raises KeyError if there is none."""
        return self.members()[fold(name)]()

    def __gotemplate_lookup__(self, name: str) -> Any:
        return self.member(name)


class PlainFloat(float):
    """A float that is printed in full."""

    def __str__(self) -> str:
        return spell(self)


class Quantity(TemplateValue, str):
    """A Kubernetes quantity such as `250m`, with the methods that Go templates call on one."""

    def members(self) -> Mapping[str, Callable[[], Any]]:
        return {
            "asapproximatefloat64": lambda: float(parse_quantity(self)),
            "millivalue": lambda: ceil(parse_quantity(self) * 1000),
            "string": lambda: str(self),
            "value": lambda: ceil(parse_quantity(self)),
        }


class Time(TemplateValue, datetime):
    """A moment, with the methods that Go templates call on a `time.Time`."""

    @classmethod
    def of(cls, moment: datetime) -> Self:
        return cls.fromtimestamp(moment.timestamp(), UTC)

    def members(self) -> Mapping[str, Callable[[], Any]]:
        micros = round(self.timestamp() * 1e6)
        return {
            "add": lambda: self._add,
            "format": lambda: self._format,
            "sub": lambda: self._sub,
            "time": lambda: self,
            "unix": lambda: micros // 10**6,
            "unixmicro": lambda: micros,
            "unixmilli": lambda: micros // 1000,
            "unixnano": lambda: micros * 1000,
            "utc": lambda: self,
        }

    def _add(self, nanoseconds: int) -> Self:
        return self.fromtimestamp(self.timestamp() + nanoseconds / 1e9, UTC)

    def _format(self, layout: str) -> str:
        from gotpl.funcs.sprig import text_func_map  # only Go's layouts need it

        return str(text_func_map()["dateInZone"](layout, self, "UTC"))

    def _sub(self, other: datetime) -> "Fields":
        seconds = round(self.timestamp() - other.timestamp(), 6)
        units = {"hours": seconds / 3600, "minutes": seconds / 60, "seconds": seconds}
        return Fields(units, milliseconds=int(seconds * 1000))

    def __str__(self) -> str:
        return self.isoformat().replace("+00:00", "Z")


class Fields(TemplateValue, dict[str, Any]):
    """An object or a part of one. As in Go, the fields of its metadata count as its own."""

    def member(self, name: str) -> Any:
        if name in self:
            return self[name]
        wanted = "metadata" if name == "ObjectMeta" else fold(name)
        for fields in (self, self.get("metadata") or {}):
            for key, value in fields.items():
                if fold(key) == wanted:
                    return value
        return Absent(name)


class ExactFields(Fields):
    """A mapping whose keys must be spelt as they are, such as the assignments."""

    def member(self, name: str) -> Any:
        return self[name]


class Absent(Fields):
    """A field that an object lacks. It can be tested or given a default, but it is never 0."""

    def __init__(self, name: str) -> None:
        self._name = name

    def member(self, name: str) -> Self:
        return self

    def problem(self) -> str:
        return f"the object has no `{self._name}`; check the name, or use `default`"

    def fail(self, *_: Any, **__: Any) -> NoReturn:
        raise MissingData(self.problem())

    __str__ = __repr__ = __go_format_value__ = fail


def view(data: Any, key: str = "", parent: str = "") -> Any:
    """A copy of plain data, made of the types above."""
    if isinstance(data, dict):
        return Fields({name: view(value, name, key) for name, value in data.items()})
    if isinstance(data, list):
        return [view(item) for item in data]
    if parent in _RESOURCE_LISTS and data is not None:
        return Quantity(data)
    if key.endswith(("Time", "Timestamp", "At", "timestamp")) and _TIME.fullmatch(str(data)):
        return Time.of(parse_time(str(data)))
    return data
