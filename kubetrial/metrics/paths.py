"""Picking a metric's value out of a JSON document."""

from collections.abc import Sequence

from jsonpath import JSONPathError

from kubetrial.metrics.problems import Misconfigured, NoValue, excerpt
from kubetrial.objects.json_paths import compile_path


class JsonPath:
    r"""Finds the values that a JSON path names, and says what is wrong in a metric's terms.

    >>> JsonPath(r"{.results.4.p99\.9}").find({"results": {"4": {"p99.9": 12}}})
    [12]
    """

    def __init__(self, query: str) -> None:
        self._query = query
        try:
            self._compiled = compile_path(query)
        except ValueError as error:
            raise Misconfigured(
                f"{self} is not a JSON path: {excerpt(str(error))}",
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
