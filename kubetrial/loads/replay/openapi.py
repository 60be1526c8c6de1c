"""Reads the paths of an OpenAPI 3 or Swagger 2 file, and a body for each of its writes.

A body is the file's example. Without one it is built from the schema, with its properties' examples
and a plain value for any other that is required. The replay's statuses show whether that will do.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlencode

from jsonpath import JSONPointer, JSONPointerError
from urllib3 import encode_multipart_formdata

from kubetrial.errors import InputError
from kubetrial.files import read_documents
from kubetrial.loads.replay.formats import Body
from kubetrial.spec.objects import Object

NO_BODY = Body("", "")

_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_DEEPEST = 8
_MOST_VALUES = 2000
_PLAIN_VALUES = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "email": "kubetrial@example.invalid",
    "uri": "https://example.invalid/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


class _Unknown(Exception):
    """The file does not say enough to make the body."""


@dataclass(frozen=True)
class OpenApi:
    """The description of an API."""

    document: Object

    @classmethod
    def read(cls, name: str) -> Self:
        documents = read_documents(Path(name))
        document = documents.nodes[0].plain() if documents.nodes else None
        if not isinstance(document, dict) or not isinstance(document.get("paths"), dict):
            raise InputError(f"{name}: --openapi takes an OpenAPI file, and this has no `paths`")
        return cls(document)

    @property
    def templates(self) -> list[str]:
        """Its paths, such as `/api/orders/{id}`."""
        return [template for template, _ in self._paths()]

    def body_for(self, method: str, path: str) -> Body | None:
        """None if the file has no such operation, or does not say enough about its body."""
        # As the standard has it, `/orders/search` goes before `/orders/{id}`.
        for template, item in sorted(self._paths(), key=lambda pair: pair[0].count("{")):
            pattern = "[^/]+".join(map(re.escape, re.split(r"\{[^}]*\}", template.rstrip("/"))))
            if template.rstrip("/").count("/") != path.rstrip("/").count("/"):
                continue
            try:
                operation = self._resolved(item).get(method.lower())
                if operation is not None and re.fullmatch(pattern, path.rstrip("/")):
                    return self._body(self._resolved(operation))
            except (_Unknown, AttributeError, TypeError, KeyError):  # the last three: not OpenAPI
                return None
        return None

    def _paths(self) -> Iterator[tuple[str, Any]]:
        """Each path with and without the servers' prefix, which a gateway may have removed."""
        servers = self.document.get("servers")
        urls = [self.document.get("basePath")]
        for server in servers if isinstance(servers, list) else ():
            urls.append(server.get("url") if isinstance(server, dict) else None)
        prefixes = {re.sub(r"^[^/]*//[^/]*", "", url) for url in urls if isinstance(url, str)}
        for prefix in sorted({prefix.rstrip("/") for prefix in prefixes} | {""}):
            for path, item in self.document["paths"].items():
                if f"{prefix}{path}".startswith("/"):
                    yield f"{prefix}{path}", item

    def _body(self, operation: Object) -> Body:
        content = self._resolved(operation.get("requestBody") or {}).get("content")
        content = content or self._swagger_content(operation)
        if not content:
            return NO_BODY
        content_type = min(content, key=lambda name: ("json" not in name, name != _FORM))
        media = content[content_type] or {}
        examples = [self._resolved(example) for example in (media.get("examples") or {}).values()]
        values = [example["value"] for example in examples if "value" in example]
        if "example" in media:
            return _encoded(content_type, media["example"])
        if values:
            return _encoded(content_type, values[0])
        return _encoded(content_type, self._value(media["schema"], 0, iter(range(_MOST_VALUES))))

    def _swagger_content(self, operation: Object) -> Object:
        """Swagger 2 has the body among the parameters. This gives it as OpenAPI 3 would."""
        parameters = [self._resolved(parameter) for parameter in operation.get("parameters") or ()]
        for parameter in parameters:
            if parameter.get("in") == "body":
                return {"application/json": {"schema": parameter["schema"]}}
        fields = {field["name"]: field for field in parameters if field.get("in") == "formData"}
        if not fields:
            return {}
        required = [name for name, field in fields.items() if field.get("required")]
        content_type = _MULTIPART if _MULTIPART in (operation.get("consumes") or ()) else _FORM
        return {content_type: {"schema": {"properties": fields, "required": required}}}

    def _value(self, schema: Any, depth: int, allowance: Iterator[int]) -> Any:
        """`allowance` runs out if schemas refer to each other without end."""
        if depth > _DEEPEST or next(allowance, None) is None:
            raise _Unknown
        schema = self._resolved(schema)
        if examples := _examples_in(schema):
            return examples[0]
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            return self._value(choices[0], depth + 1, allowance)
        if schema.get("allOf"):
            own = {key: value for key, value in schema.items() if key != "allOf"}
            parts = [self._value(part, depth + 1, allowance) for part in (*schema["allOf"], own)]
            if not isinstance(parts[0], dict):
                return parts[0]
            return {key: value for part in parts for key, value in part.items()}
        if schema.get("items"):
            return [self._value(schema["items"], depth + 1, allowance)]
        if schema.get("type", "object") != "object":
            return _plain_value(schema)
        value = {}
        for name, reference in (schema.get("properties") or {}).items():
            field = self._resolved(reference)
            is_wanted = name in (schema.get("required") or ()) or _examples_in(field)
            if is_wanted and not field.get("readOnly"):
                value[name] = self._value(field, depth + 1, allowance)
        return value

    def _resolved(self, value: Any) -> Object:
        """What a `$ref` leads to. No other file or address is ever opened."""
        for _ in range(_DEEPEST):
            if not isinstance(value, dict):
                break
            if "$ref" not in value:
                return value
            try:
                value = JSONPointer(unquote(value["$ref"]).removeprefix("#")).resolve(self.document)
            except JSONPointerError:
                break
        raise _Unknown


def _examples_in(schema: Object) -> list[Any]:
    listed = schema.get("examples")
    single = [schema[key] for key in ("example", "x-example", "const", "default") if key in schema]
    return (listed if isinstance(listed, list) else []) + single


def _plain_value(schema: Object) -> Any:
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    if schema.get("enum"):
        return schema["enum"][0]
    if "file" in types or schema.get("format") == "binary":
        raise _Unknown  # an upload's cost is in its size, which nothing here tells
    if "string" in types:
        text = "kubetrial".ljust(min(schema.get("minLength", 0), 10_000), "x")
        return _PLAIN_VALUES.get(schema.get("format", ""), text[: schema.get("maxLength")])
    if "integer" in types or "number" in types:
        return schema.get("minimum", 0) + 1 if "maximum" not in schema else schema["maximum"]
    return [] if "array" in types else {} if "object" in types else False


def _encoded(content_type: str, value: Any) -> Body:
    if "json" in content_type:
        is_json_text = isinstance(value, str) and value.lstrip().startswith(("{", "["))
        return Body(content_type, value if is_json_text else json.dumps(value))
    if isinstance(value, str):
        return Body(content_type, value)
    fields = {name: v if isinstance(v, str) else json.dumps(v) for name, v in value.items()}
    if content_type == _FORM:
        return Body(content_type, urlencode(fields))
    if content_type == _MULTIPART:
        data, with_boundary = encode_multipart_formdata(fields, boundary="kubetrial-boundary")
        return Body(with_boundary, data.decode())
    raise _Unknown
