"""YAML and JSON, read as Kubernetes reads them.

The tree is built from libyaml's events. Kubernetes' own parser is a port of libyaml, so the two
agree on syntax, and working from events lets the limits stop a hostile file before it is expanded.
Scalars resolve as they do for kubectl: `yes` is true and `0644` is octal, but dates and `12:30`
stay text.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from kubetrial.files.syntax.node import TOO_DEEP, Node, Note, Path, SizeLimits, TreeError, tree_of

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CORE_TAG = "tag:yaml.org,2002:"
_WORDS = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,21}")
_INTEGER = re.compile(
    r"[-+]?(0|[1-9]\d{0,19}|0x[\da-f]{1,16}|0o[0-7]{1,22}|0b[01]{1,64})", re.ASCII | re.IGNORECASE
)
_FLOAT = re.compile(r"[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?", re.A)
_SURROGATES = re.compile(r"\\\\|(\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2})", re.I)
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_QUOTE_IT = "a value that starts with {{ is not text to YAML; put the whole template in quotes"
_SLIPS = {
    r"^\s*```": "remove the Markdown fences",
    r"^\s*/[/*]": "start comments with #",
    r"^ *\t": "indent with spaces, not tabs",
    r"(^\s*|:)\xa0": "replace the no-break spaces with plain ones",
    r"(:|^\s*-)\s+\{\{": _QUOTE_IT,
}


def parse(text: str, limits: SizeLimits | None = None) -> tuple[list[Node], list[Note]]:
    """The documents that are not empty, and notes on repeated keys. Raises `TreeError`."""
    if found := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise TreeError(f"U+{ord(found[0]):04X} is a control character; remove it", line)
    if text.lstrip()[:1] in ("{", "["):  # JSON writes a character beyond U+FFFF as two escapes
        text = _SURROGATES.sub(lambda m: json.loads(f'"{m[1]}"') if m[1] else m[0], text)
    builder = _Builder(text, limits or SizeLimits())
    try:
        return builder.documents(), builder.notes
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text.split("\n")) from None


def resolve(text: str) -> Any:
    """The value of a scalar that has no quotes."""
    if text in _WORDS:
        return _WORDS[text]
    digits = text if text[0] == "_" else text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


class _Builder:
    """Builds the trees of one text from libyaml's events, and expands its aliases."""

    def __init__(self, text: str, limits: SizeLimits) -> None:
        self.notes: list[Note] = []
        self._events = yaml.parse(text, Loader=_LOADER)
        self._anchors: dict[str, Node] = {}
        self._limits = limits

    def documents(self) -> list[Node]:
        documents = [
            self._node(next(self._events), ())
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        return [document for document in documents if document.value not in (None, {})]

    def _node(self, event: Any, path: Path) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                message = (
                    "this alias has no finished anchor above it; quote text that starts with *"
                )
                raise TreeError(message, line)
            return self._anchors[event.anchor].copy(path, self._limits)
        self._limits.spend(path, line)
        if event.tag and event.tag.removeprefix(_CORE_TAG) not in _TAGS:
            raise TreeError("YAML tags are not supported; quote text that starts with !", line)
        if isinstance(event, yaml.ScalarEvent):
            node = _scalar(event, path)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(self._sequence(path), line, path)
        else:
            node = Node(self._mapping(path), line, path)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _sequence(self, path: Path) -> list[Node]:
        items: list[Node] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._node(event, (*path, len(items))))
        return items

    def _mapping(self, path: Path) -> dict[str, Node]:
        fields: dict[str, Node] = {}
        inherited: dict[str, Node] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, path)
            if not key.is_scalar:
                raise TreeError(_QUOTE_IT, key.line)
            if key.text == "<<":
                inherited = self._merged(self._node(next(self._events), path), path) | inherited
                continue
            node = self._node(next(self._events), (*path, key.text))
            node.line = key.line
            if key.text in fields:
                self.notes.append(_repeated(fields[key.text], node))
            fields[key.text] = node
        return inherited | fields

    def _merged(self, node: Node, path: Path) -> dict[str, Node]:
        fields: dict[str, Node] = {}
        for source in node.items or [node]:
            if not isinstance(source.value, dict):
                raise TreeError("`<<` merges mappings only; give it an alias of one", node.line)
            fields = source.copy(path, self._limits).fields | fields
        return fields


_TAGS = {"!", "binary", "bool", "float", "int", "map", "merge", "null", "seq", "str", "timestamp"}


def _scalar(event: Any, path: Path) -> Node:
    typed = event.tag in {_CORE_TAG + name for name in ("bool", "float", "int", "null")}
    value = resolve(event.value) if typed or not (event.style or event.tag) else event.value
    line, end = event.start_mark.line + 1, event.end_mark
    first = line + 1 if event.style in ("|", ">") else line
    return Node(value, line, path, event.value, range(first, end.line + 1 + bool(end.column)))


def _repeated(first: Node, second: Node) -> Note:
    """kubectl lets the last one win, and real files rely on that, but not to lose a document."""
    problem = f"{second.label} is already given on line {first.line}"
    if first.plain() == second.plain():
        return Note(second, f"{problem}, with the same value; remove one")
    if len(second.path) == 1:
        return Note(second, f"{problem}; remove one, or put `---` between documents", fatal=True)
    return Note(second, f"{problem}, which is overridden; remove one, or start a new item with `-`")


def _explain(error: yaml.MarkedYAMLError, lines: list[str]) -> TreeError:
    problem, context = error.problem or "", error.context or ""
    unfinished = "end of stream" in problem or "simple key" in context or "indicator" in problem
    mark = error.context_mark if unfinished and error.context_mark else error.problem_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    if "nesting depth" in problem:
        return TreeError(TOO_DEEP, index + 1)
    fix = _likely_fix(lines[index]) or _likely_fix(lines[max(index - 1, 0)])
    if "escape" in problem:
        fix = "put text with backslashes in single quotes"
    elif not fix:
        fix = "check the indentation, quotes and brackets here"
        if error.context_mark and error.context_mark.line < index:
            fix += f" and from line {error.context_mark.line + 1}"
    return TreeError(f"not valid YAML: {f'{problem} {context}'.strip()}; {fix}", index + 1)


def _likely_fix(line: str) -> str:
    return next((fix for sign, fix in _SLIPS.items() if re.search(sign, line[:500])), "")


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
        raise _explain_json5(str(error), text) from None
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


def _explain_json5(message: str, text: str) -> TreeError:
    if found := re.match(r"<string>:(\d+) (.*)", message, re.S):
        fix = "check the commas, quotes and brackets here"
        return TreeError(f"not valid JSON5: {found[2]}; {fix}", int(found[1]))
    key = re.escape(message.partition('"')[2].rpartition('"')[0])
    places = [found.start() for found in re.finditer(rf"""\b{key}["']?\s*:""", text)]
    line = text.count("\n", 0, places[-1]) + 1 if places else 0
    return TreeError(f"not valid JSON5: {message}; remove one", line)
