"""A JSON Schema for editors, made from the same shapes that the reader holds files to."""

from typing import Any

from kubetrial.files.redsky.layouts import API_VERSIONS, file_shape
from kubetrial.files.syntax import Shape
from kubetrial.spec.objects import Object

_TYPES = {
    "port": ["integer", "string"],
    "quantity": ["number", "string"],
    "scalar": ["number", "string", "boolean"],
}
_OLDER = {
    "ExperimentSpec": {
        "optimization": "The older way to give `budget`, `burnIn` and `parallelism`.",
        "template": "The older name of `trialTemplate`.",
    },
    "TrialSpec": {"template": "The older name of `jobTemplate`."},
}


def json_schema() -> dict[str, Any]:
    """The schema of an Experiment in any layout. Rules between fields are left to `validate`."""
    definitions: Object = {}
    _schema(file_shape(), definitions, ours=True)
    root = definitions.pop("Experiment")
    root["properties"]["apiVersion"] |= {"enum": list(API_VERSIONS)}
    definitions["Metric"]["anyOf"] = [{"required": ["query"]}, {"required": ["cost"]}]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "kubetrial Experiment",
        **root,
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "$defs": definitions,
    }


def _schema(shape: Shape, definitions: Object, *, ours: bool) -> Object:
    if shape.form == "any":
        return {}
    if shape.form == "record":
        name = shape.name if shape.model else f"k8s.{shape.name}"
        if name not in definitions:
            definitions[name] = _record(shape, definitions)
        return {"$ref": f"#/$defs/{name}"}
    if shape.form in ("list", "map"):
        kind, key = (
            ("array", "items") if shape.form == "list" else ("object", "additionalProperties")
        )
        return {"type": [kind, "null"], key: _schema(shape.item, definitions, ours=ours)}
    if shape.choices:
        return {"enum": [*shape.choices, "", None]}
    form = "scalar" if ours and shape.form == "string" else shape.form  # ours keep the spelling
    return {"type": [*_TYPES.get(form, [form]), "null"]}


def _record(shape: Shape, definitions: Object) -> Object:
    ours = shape.model is not None
    properties = {name: _schema(s, definitions, ours=ours) for name, s in shape.fields.items()}
    record: Object = {"type": ["object", "null"], "properties": properties}
    if shape.model is None:  # a newer Kubernetes may have more fields
        return record
    fields = {info.alias or name: info for name, info in shape.model.model_fields.items()}
    for name, description in _OLDER.get(shape.name, {}).items():
        properties[name]["description"] = description
    for name in properties.keys() & fields.keys():
        properties[name]["description"] = fields[name].description
        for bound in fields[name].metadata:
            if hasattr(bound, "ge") and shape.fields[name].form == "integer":
                properties[name]["minimum"] = bound.ge
    required = [name for name, info in fields.items() if info.is_required()]
    return record | {"required": required, "additionalProperties": False}
