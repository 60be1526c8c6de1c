"""Gives a scalar the type that its field needs, where there is no doubt about what was meant."""

import re
from collections.abc import Callable
from typing import Any

from kubetrial.files.syntax.node import Node
from kubetrial.files.syntax.parse import resolve
from kubetrial.spec.objects import parse_quantity

WANTED = {
    "boolean": "true or false",
    "integer": "a whole number",
    "list": "a list",
    "map": "a mapping",
    "number": "a number",
    "port": "a whole number or a name",
    "quantity": "a quantity such as 2, 250m or 64Mi",
    "record": "a mapping",
    "scalar": "a number or text",
    "string": "text",
}


def convert(node: Node, form: str) -> Any:
    """The scalar's value in that form, or None if it has none."""
    converter = _CONVERTERS.get(form)
    return converter(node) if converter and node.is_scalar else None


def _unquoted(node: Node) -> Any:
    if not isinstance(node.value, str):
        return node.value
    return resolve(re.sub(r"^0+(?=\d)", "", node.value.strip()))  # in quotes, 010 is not octal


def _string(node: Node) -> str:
    return node.value if isinstance(node.value, str) else node.text


def _boolean(node: Node) -> bool | None:
    value = _unquoted(node)
    return value if isinstance(value, bool) else None


def _number(node: Node) -> int | float | None:
    value = _unquoted(node)
    return value if type(value) in (int, float) else None


def _integer(node: Node) -> int | None:
    value = _number(node)
    return None if value is None or value % 1 else int(value)


def _port(node: Node) -> int | str | None:
    return _string(node) if _number(node) is None else _integer(node)


def _scalar(node: Node) -> Any:
    return node.value if type(node.value) in (int, float) else _string(node)


def _quantity(node: Node) -> Any:
    try:
        parse_quantity(node.value)
    except ValueError:
        return None
    return node.value


_CONVERTERS: dict[str, Callable[[Node], Any]] = {
    "boolean": _boolean,
    "integer": _integer,
    "number": _number,
    "port": _port,
    "quantity": _quantity,
    "scalar": _scalar,
    "string": _string,
}
