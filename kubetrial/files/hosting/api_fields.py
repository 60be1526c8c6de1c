"""The fields that SageMaker's API has gained since AWS's operator was retired.

They are written as the API spells them, with a small first letter, and are passed on as they are.
Their types and limits come from `sagemaker.json`, which `tools/sagemaker_shapes.py` cuts from
botocore's service model, so that a file is checked offline and without botocore.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from kubetrial.files.hosting.spec import HostingDeployment, WithApiFields, containers_in
from kubetrial.files.problems import Finding
from kubetrial.files.syntax import Path, Shape, model_shape
from kubetrial.spec.base import Model
from kubetrial.spec.objects import Object

_LARGEST = 2**31 - 1


@cache
def deployment_shape() -> Shape:
    """Every field that a HostingDeployment may have."""
    return _extended(model_shape(HostingDeployment, {}))


def api_fields_in(deployment: HostingDeployment) -> Iterator[tuple[Path, Any, Object]]:
    """The path, value and rule of each such field that the deployment has."""
    spec = deployment.spec
    owners: list[tuple[Path, WithApiFields]] = [
        (("spec",), spec),
        *((("spec", "productionVariants", i), v) for i, v in enumerate(spec.production_variants)),
        *((("spec", "models", i), model) for i, model in enumerate(spec.models)),
        *containers_in(deployment),
    ]
    for path, owner in owners:
        for name, value in owner.api_fields.items():
            yield (*path, name), value, _table()[type(owner).__name__][name]


def check_api_fields(deployment: HostingDeployment) -> Iterator[Finding]:
    for path, value, rule in api_fields_in(deployment):
        yield from _check(path, value, rule)


def _check(path: Path, value: Any, rule: Object) -> Iterator[Finding]:
    name = next(step for step in reversed(path) if isinstance(step, str))
    if isinstance(value, dict):
        for missing in (field for field in rule["required"] if field not in value):
            yield Finding((*path, missing), f"`{name}` has no `{missing}`; add it")
        for field, inner in value.items():
            yield from _check((*path, field), inner, rule["fields"][field])
        return
    size = len(value) if isinstance(value, str | list) else value
    least, most = rule.get("min", -_LARGEST), rule.get("max", _LARGEST)
    if not least <= size <= most:
        unit = {"string": " characters", "list": " items"}.get(rule["form"], "")
        span = f"from {max(least, 0)} to {most}{unit}"
        yield Finding(path, f"SageMaker takes {span} for `{name}`, not {size}; correct it")
    elif "pattern" in rule and not re.fullmatch(rule["pattern"], value):
        yield Finding(path, f"`{name}` cannot be {value[:80]!r}; make it match {rule['pattern']}")
    for index, item in enumerate(value if isinstance(value, list) else ()):
        yield from _check((*path, index), item, rule["item"])


def _extended(shape: Shape) -> Shape:
    if shape.element:
        return replace(shape, element=_extended(shape.element))
    own = {name: _extended(field) for name, field in shape.fields.items()}
    more = {name: _shape(rule) for name, rule in _table().get(shape.name, {}).items()}
    return replace(shape, fields=own | more)


def _shape(rule: Object) -> Shape:
    if "fields" in rule:  # with a model, so that an unknown field is an error as in our own records
        fields = {name: _shape(inner) for name, inner in rule["fields"].items()}
        return Shape("record", fields=fields, model=Model)
    element = _shape(rule["item"]) if "item" in rule else None
    return Shape(rule["form"], element=element, choices=tuple(rule.get("enum", ())))


@cache
def _table() -> Object:
    return dict(json.loads(files(__package__).joinpath("sagemaker.json").read_bytes()))
