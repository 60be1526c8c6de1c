"""Finds the JSON documents in a program's output, and picks a metric's value out of one."""

import json
import re
from collections.abc import Iterator, Sequence

from jsonpath import JSONPathError

from kubetrial.metrics.model import Misconfigured, NoValue, excerpt
from kubetrial.spec.objects.json_paths import compile_path

# An array must start its line and hold more than a lone number, or `[1] started` would be one.
_OPENING = re.compile(r'\{(?=\s*")|^\[(?=\s*(?:[\[{"]|-?[0-9.]+\s*(?:,|\]$)))', re.MULTILINE)
_DECODER = json.JSONDecoder(parse_int=float)  # `int` refuses very long digit strings
_FIRST_TRY = 1024


def documents(text: str) -> Iterator[object]:
    """Each outermost object or array, in order.

    >>> list(documents('starting\\nINFO {"p95": 1.5} in 3s\\n{"cut": {"p95": 9}, '))
    [{'p95': 1.5}]
    """
    position = 0
    while opening := _OPENING.search(text, position):
        document, length = _decode(text, opening.start())
        position = opening.start() + max(length, 1)
        if document is not None:
            yield document


def _decode(text: str, start: int) -> tuple[object, int]:
    """The document at `start` or None, and how much text was read.

    The decoder gets a few whole lines, and more if it runs out, because each of its errors takes
    time in proportion to all the text that it was given.
    """
    size = _FIRST_TRY
    while True:
        end = text.find("\n", start + size) + 1 or len(text)
        try:
            return _DECODER.raw_decode(text[start:end])
        except RecursionError:
            return None, end - start
        except json.JSONDecodeError as error:
            if end == len(text) or start + error.pos < end:
                return None, error.pos
        size = 4 * (end - start)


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
