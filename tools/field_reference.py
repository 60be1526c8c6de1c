"""Rewrites the tables of docs/experiment-file.md from the models. A test holds the page to it."""

import re
from collections.abc import Iterator
from pathlib import Path

from pydantic.fields import FieldInfo

from kubetrial.files.syntax import Shape, model_shape
from kubetrial.spec import Experiment
from kubetrial.spec.base import Model

PAGE = Path(__file__).parent.parent / "docs" / "experiment-file.md"
MARK = "<!-- The rest of this page is written by tools/field_reference.py. -->\n"
WORDS = {"port": "integer or string", "scalar": "number or string"}


def updated(page: str) -> str:
    root = model_shape(Experiment, {Experiment: {"directory": None, "resources": None}})
    records = {shape.name: shape for shape in _records(root)}
    return page.partition(MARK)[0] + MARK + "".join(map(_table, records.values()))


def _records(shape: Shape) -> Iterator[Shape]:
    if shape.model:
        yield shape
        for field in shape.fields.values():
            yield from _records(field.element or field)


def _table(record: Shape) -> str:
    assert record.model
    fields = {info.alias: info for info in record.model.model_fields.values()}
    rows = [
        f"| `{name}` | {_type(shape)} | {_default(fields[name])} | {_meaning(fields[name])} |\n"
        for name, shape in record.fields.items()
    ]
    head = "| Field | Type | Default | Meaning |\n|---|---|---|---|\n"
    return f"\n### {record.name}\n\n{head}{''.join(rows)}"


def _type(shape: Shape) -> str:
    if shape.element:
        return f"{shape.form} of {_type(shape.element)}"
    if shape.choices:
        return ", ".join(f"`{choice}`" for choice in shape.choices)
    if shape.model:
        return f"[{shape.name}](#{shape.name.lower()})"
    return f"Kubernetes `{shape.name}`" if shape.name else WORDS.get(shape.form, shape.form)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, "", (), {}) or isinstance(field.default, Model):
        return ""
    if isinstance(field.default, tuple):
        return ", ".join(f"`{item}`" for item in field.default)
    if isinstance(field.default, bool):
        return f"`{str(field.default).lower()}`"
    return f"`{field.default}`"


def _meaning(field: FieldInfo) -> str:
    return re.sub(r"\s+", " ", field.description or "")


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
