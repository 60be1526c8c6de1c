"""Finds the JSON documents in a program's output, on one line or many, amid other text."""

import json
import re
from collections.abc import Iterator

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
