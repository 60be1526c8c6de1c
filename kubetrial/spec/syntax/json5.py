"""JSON5, as a tree with lines."""

import re
from collections.abc import Iterator
from typing import Any

from kubetrial.spec.syntax.node import TOO_DEEP, Node, TreeError, tree_of

_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_OPENING = re.compile(rf"(?:\s|{_COMMENT})*+\{{", re.S)
_TOKEN = re.compile(rf"""{_COMMENT}|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|:""", re.S)
_MOST_CHARACTERS = 2**18  # the library reads about 20,000 a second


def may_be_json5(text: str) -> bool:
    return bool(_OPENING.match(text))


def parse_json5(text: str) -> Node:
    """Raises `TreeError`."""
    import json5  # only scheduler files need it

    if len(text) > _MOST_CHARACTERS:
        raise TreeError(f"JSON5 is limited to {_MOST_CHARACTERS >> 10} KiB; write it as YAML")
    try:
        data: Any = json5.loads(text, allow_duplicate_keys=False)
    except RecursionError:
        raise TreeError(TOO_DEEP) from None
    except ValueError as error:
        raise _explain(str(error), text) from None
    root = tree_of(data)
    _number(root, 1, _lines_of_keys(text))
    return root


def _lines_of_keys(text: str) -> Iterator[int]:
    """The library keeps no positions, but each colon outside strings and comments has a key."""
    colons = (token.start() for token in _TOKEN.finditer(text) if token[0] == ":")
    return (text.count("\n", 0, colon) + 1 for colon in colons)


def _number(node: Node, line: int, lines: Iterator[int]) -> None:
    node.line = line
    for child in node.fields.values():
        _number(child, next(lines), lines)
    for item in node.items:
        _number(item, line, lines)
        item.line = next((child.line for child in item.fields.values()), line)


def _explain(message: str, text: str) -> TreeError:
    if found := re.match(r"<string>:(\d+) (.*)", message, re.S):
        fix = "check the commas, quotes and brackets here"
        return TreeError(f"not valid JSON5: {found[2]}; {fix}", int(found[1]))
    key = re.escape(message.partition('"')[2].rpartition('"')[0])
    places = [found.start() for found in re.finditer(rf"""\b{key}["']?\s*:""", text)]
    line = text.count("\n", 0, places[-1]) + 1 if places else 0
    return TreeError(f"not valid JSON5: {message}; remove one", line)
