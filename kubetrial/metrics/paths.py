"""Kubernetes' JSONPath, evaluated by a library that implements RFC 9535.

The two differ mainly in what may follow a dot: Kubernetes takes `.4`, `.p-95` and `.a\\.b` as keys,
where the RFC wants them quoted in brackets. So keys are quoted, and the library does the rest.
"""

import json
import re
from collections.abc import Sequence

from jsonpath import JSONPathEnvironment, JSONPathError

from kubetrial.metrics.problems import Misconfigured, NoValue, excerpt

_RFC_9535 = JSONPathEnvironment(strict=True)
_TOKEN = re.compile(
    r"""
      (?P<string> '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" )
    | [=<>] \s* -?[0-9]+\.[0-9]+                # a number in a filter, whose dot starts no key
    | (?P<dots> \.\.? ) (?P<key> (?: \\. | \([\w.\\]+\) | [^\s.,*\[\](){}=!<>&|'"\\] )+ )
    """,
    re.VERBOSE,
)


class JsonPath:
    r"""A compiled path.

    >>> Path(r"{.results.4.p99\.9}").find({"results": {"4": {"p99.9": 12}}})
    [12]
    """

    def __init__(self, query: str) -> None:
        self._query = query
        try:
            self._compiled = _RFC_9535.compile(_standard_form(query.strip()))
        except JSONPathError as error:
            raise Misconfigured(
                f"{self} is not a JSON path: {excerpt(str(error.args[0]))}",
                "Write one path, such as {.latency.p95}",
            ) from None

    def find(self, document: object) -> list[object]:
        if not isinstance(document, dict | list):
            return []
        try:
            return self._compiled.findall(document)
        except JSONPathError as error:
            raise NoValue(f"{self} failed: {error.args[0]}", "Use a more direct path") from None

    def only(self, matches: Sequence[object]) -> object:
        if len(matches) > 1:
            raise NoValue(
                f"{self} matches {len(matches)} values", "Pick one with an index or a filter"
            )
        return matches[0]

    def __str__(self) -> str:
        return excerpt(self._query)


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
