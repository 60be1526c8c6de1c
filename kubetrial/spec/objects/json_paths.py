"""Kubernetes' JSONPath, evaluated by a library that implements RFC 9535.

The two differ mainly in what may follow a dot: Kubernetes takes `.4`, `.p-95` and `.a\\.b` as keys,
where the RFC wants them quoted in brackets. So keys are quoted, and the library does the rest.
"""

import json
import re

from jsonpath import CompoundJSONPath, JSONPath, JSONPathEnvironment, JSONPathError

_RFC_9535 = JSONPathEnvironment(strict=True)
_TOKEN = re.compile(
    r"""
      (?P<string> '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" )
    | [=<>] \s* -?[0-9]+\.[0-9]+                # a number in a filter, whose dot starts no key
    | (?P<dots> \.\.? ) (?P<key> (?: \\. | \([\w.\\]+\) | [^\s.,*\[\](){}=!<>&|'"\\] )+ )
    """,
    re.VERBOSE,
)


def compile_path(query: str) -> JSONPath | CompoundJSONPath:
    """Raises `ValueError` if it is not one path."""
    try:
        return _RFC_9535.compile(_standard_form(query.strip()))
    except JSONPathError as error:
        raise ValueError(str(error.args[0])) from None


def _standard_form(query: str) -> str:
    path = query[1:-1].strip() if query.startswith("{") and query.endswith("}") else query
    path = re.sub(r"^\$?(\.(?=\[|$))?", "", path)
    if path and path[0] not in ".[":
        path = f".{path}"
    return "$" + _TOKEN.sub(_quote, path)


def _quote(token: re.Match[str]) -> str:
    if token["string"]:
        return re.sub(r"(\\\\)|\\(\.)", r"\1\2", token["string"])
    if not token["key"]:
        return token[0]
    key = re.sub(r"\\(.)", r"\1", token["key"])
    descent = ".." if token["dots"] == ".." else ""
    return f"{descent}[{json.dumps(key, ensure_ascii=False)}]"
