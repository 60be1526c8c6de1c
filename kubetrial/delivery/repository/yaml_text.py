"""Changes a YAML document's data, and as little of its text as possible.

Libraries that keep comments still write the whole file again, in their own indentation, quotes and
line widths. Here only the characters of a changed value are replaced, one value at a time, and the
text is read again after each. So an alias whose anchor was edited is seen to differ, and is then
written out in full.
"""

import json
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from kubetrial.delivery.repository.yaml_nodes import (
    LayoutError,
    Span,
    column,
    dash_before,
    line_break_of,
    line_end,
    line_start,
    next_line_start,
    spans,
)
from kubetrial.files.syntax import SizeLimits, TreeError, as_yaml, parse
from kubetrial.files.syntax.parse import resolve

_MOST_VALUES = 2_000_000  # a chart may render megabytes of CustomResourceDefinitions
_MOST_EDITS = 500
_PLAIN = re.compile(r"(?!-$|- |---)[\w./$=+-](?:[\w./$=+@%() -]|:(?=\S))*(?<! )")


def load(text: str) -> list[Any]:
    """The documents that are not empty, read as kubectl reads them. Raises `TreeError`."""
    return [root.plain() for root in parse(text, SizeLimits(_MOST_VALUES))[0]]


def rewrite(text: str, index: int, wanted: Any) -> str:
    """The text with that document holding `wanted`. One past the last document adds one."""
    newline = line_break_of(text)
    if index == len(load(text)):
        kept = re.sub(r"(?<![^\r\n])\{\s*\}[ \t]*(\r\n?|\n|\Z)", "", text)
        gap = newline if kept and not kept.endswith(("\n", "\r")) else ""
        return kept + gap + as_yaml(wanted).replace("\n", newline)
    try:
        for _ in range(_MOST_EDITS):
            if same(found := load(text)[index], wanted):
                return text
            text = _Editor(text, newline).edit(spans(text)[index], found, wanted, None)
    except (TreeError, IndexError) as error:
        raise LayoutError("the edit would not be valid YAML") from error
    raise LayoutError("the edit does not take effect")


def same(one: Any, other: Any) -> bool:
    """Unlike `==`, it tells true from 1."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


@dataclass(frozen=True)
class _Editor:
    """Makes the first edit that brings a value closer to what is wanted, and returns the text."""

    text: str
    newline: str

    def edit(
        self, span: Span, found: Any, wanted: Any, key: Span | None, flow: bool = False
    ) -> str:
        """`key` is the value's key if it has one, and `flow` says whether it is inside brackets."""
        edited = None
        if span.children and wanted and isinstance(wanted, type(found)):
            editor = self._mapping if span.form == "mapping" else self._list
            edited = editor(span, found, wanted)
        return edited or self._replace(span, found, wanted, key, flow)

    def _mapping(self, span: Span, found: Any, wanted: Any) -> str | None:
        entries = span.entries
        for name, value in wanted.items():
            if name in found and same(found[name], value):
                continue
            if name in entries:
                key, child = entries[name]
                return self.edit(child, found[name], value, key, span.flow)
            if span.flow:
                return self._append_inline(span, self._inline({name: value})[1:-1])
            return self._lines_after(span.end, column(self.text, span.start), {name: value})
        gone = next(name for name in found if name not in wanted)
        if gone not in entries:  # it comes from a `<<` merge
            return None
        key, child = entries[gone]
        return self._remove(span, key.start, child.end)

    def _list(self, span: Span, found: Any, wanted: Any) -> str | None:
        old, new = ([json.dumps(item, sort_keys=True) for item in each] for each in (found, wanted))
        steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        action, index = next(step[:2] for step in steps if step[0] != "equal")
        if action == "replace":
            return self.edit(span.children[index], found[index], wanted[index], None, span.flow)
        if action == "delete":
            item = span.children[index]
            start = item.start if span.flow else dash_before(self.text, item)
            return self._remove(span, start, item.end)
        inline = self._inline(wanted[index])
        if span.flow and index == len(found):
            return self._append_inline(span, inline)
        if span.flow:
            return self._splice(span.children[index].start, None, f"{inline}, ")
        indent = column(self.text, span.start)
        if index == 0:
            lines = self._block([wanted[0]], indent).lstrip()
            return self._splice(span.start, None, f"{lines}{self.newline}{' ' * indent}")
        before = span.children[index - 1]
        if before.flow:
            line = f"{self.newline}{' ' * indent}- {inline}"
            return self._splice(line_end(self.text, before.end), None, line)
        return self._lines_after(before.end, indent, [wanted[index]])

    def _replace(self, span: Span, found: Any, wanted: Any, key: Span | None, flow: bool) -> str:
        written = self.text[span.start : span.end]
        if isinstance(wanted, dict | list) and wanted and key and not flow:
            start = len(self.text[: span.start].rstrip())
            emptied = _Editor(self._splice(start, span.end, ""), self.newline)
            return emptied._lines_after(start, column(self.text, key.start) + 2, wanted)
        if isinstance(wanted, str) and isinstance(found, str) and span.form == "scalar":
            for attempt in _in_the_same_style(written, found, wanted, self.newline):
                indent = " " * column(self.text, key.start) if key else ""
                ending = self.newline if found.endswith("\n") or written[0] in "|>" else ""
                probe = f"{{a: {attempt}}}" if flow else f"{indent}a: {attempt}{ending}"
                if _reads_as(probe, {"a": wanted}):
                    return self._splice(span.start, span.end, attempt)
        space = "" if written or self.text[span.start - 1] == " " else " "
        start = span.start
        if span.form == "list" and not span.flow and key:  # it may be level with its key
            start, space = self.text.index(":", key.end) + 1, " "
        return self._splice(start, span.end, space + self._inline(wanted))

    def _remove(self, parent: Span, start: int, end: int) -> str | None:
        if parent.flow:
            if comma := re.match(r"\s*,\s*", self.text[end:]):
                return self._splice(start, end + comma.end(), "")
            return self._splice(len(self.text[:start].rstrip().removesuffix(",")), end, "")
        first = line_start(self.text, start)
        if self.text[first:start].strip():  # it shares its line with a list's dash
            following = (child.start for child in parent.children if child.start > end)
            return self._splice(start, next(following), "") if parent.form == "mapping" else None
        return self._splice(first, next_line_start(self.text, end), "")

    def _append_inline(self, parent: Span, entry: str) -> str:
        last = parent.children[-2 if parent.form == "mapping" else -1]
        before = self.text[line_start(self.text, last.start) : last.start]
        gap = " " if before.strip() else self.newline + before
        return self._splice(parent.children[-1].end, None, f",{gap}{entry}")

    def _lines_after(self, position: int, indent: int, value: Any) -> str:
        end = line_end(self.text, position)
        ending = self.newline if end == len(self.text) else ""
        return self._splice(end, None, self.newline + self._block(value, indent) + ending)

    def _block(self, value: Any, indent: int) -> str:
        lines = as_yaml(value).removesuffix("...\n").removesuffix("\n").split("\n")
        return self.newline.join(line and " " * indent + line for line in lines)

    def _inline(self, value: Any) -> str:
        if isinstance(value, dict):
            pairs = (f"{self._inline(key)}: {self._inline(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, list):
            return f"[{', '.join(map(self._inline, value))}]"
        is_json = re.match(r'\s*[\[{][\s\[{]*"', self.text)
        if isinstance(value, str) and not is_json and _PLAIN.fullmatch(value):
            return value if resolve(value) == value else json.dumps(value)
        return json.dumps(value, ensure_ascii=False)

    def _splice(self, start: int, end: int | None, new: str) -> str:
        return self.text[:start] + new + self.text[start if end is None else end :]


def _in_the_same_style(written: str, found: str, wanted: str, newline: str) -> list[str]:
    """Ways to write the new text in the old one's quotes, or with its line breaks."""
    attempts = []
    old_words, new_words = found.split(), wanted.split()
    if len(old_words) == len(new_words):
        pieces, position = [], line_end(written, 0) if written[0] in "|>" else 0
        pieces.append(written[:position])
        for old, new in zip(old_words, new_words, strict=True):
            at = written.find(old, position)
            pieces.append(written[position:at] + new)
            position = at + len(old)
        attempts.append("".join(pieces) + written[position:])
    if block := re.match(r"([|>][^\r\n]*)\s*?[\r\n]( +)", written):
        lines = (line and block[2] + line for line in wanted.rstrip("\n").split("\n"))
        attempts.append(newline.join((block[1], *lines)))
    if written[0] == "'":
        attempts.append("'{}'".format(wanted.replace("'", "''")))
    if written[0] == '"':
        attempts.append(json.dumps(wanted, ensure_ascii=False))
    return attempts


def _reads_as(text: str, value: Any) -> bool:
    try:
        return same(load(text), [value])
    except TreeError:
        return False
