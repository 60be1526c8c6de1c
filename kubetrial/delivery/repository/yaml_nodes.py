"""Where each value of a YAML file starts and ends in its text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_PROPERTIES = re.compile(r"(?:[&!]\S*[ \t]*)*")


class LayoutError(ValueError):
    """The document is written in a way that cannot be edited in place."""


@dataclass
class Span:
    """One value as it is written, without its anchor or tag."""

    form: Literal["scalar", "alias", "mapping", "list"]
    start: int
    end: int
    flow: bool = False
    """Whether it is written in brackets."""
    text: str = ""
    """A scalar's value, as text."""
    children: list["Span"] = field(default_factory=list)
    """A list's items, or a mapping's keys and values in turn."""

    @property
    def entries(self) -> dict[str, tuple["Span", "Span"]]:
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return {key.text: (key, value) for key, value in pairs}


def spans(text: str) -> list[Span]:
    """The documents that are not empty, of a text that is known to be valid."""
    lines = [0, *(match.end() for match in _LINE_BREAK.finditer(text)), len(text)]
    events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)

    def offset(mark: Any) -> int:
        return int(lines[mark.line] + mark.column)

    def build(event: Any) -> Span:
        start, end = offset(event.start_mark), offset(event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            return Span("alias", start, end)
        if isinstance(event, yaml.ScalarEvent):
            properties = _PROPERTIES.match(text, start, end)
            start = properties.end() if properties else start
            return Span("scalar", start, start + len(text[start:end].rstrip()), text=event.value)
        children = []
        while not isinstance(last := next(events), yaml.CollectionEndEvent):
            children.append(build(last))
        form: Any = "mapping" if isinstance(event, yaml.MappingStartEvent) else "list"
        if event.flow_style:
            return Span(form, end - 1, offset(last.end_mark), True, children=children)
        start = children[0].start if form == "mapping" else dash_before(text, children[0])
        return Span(form, start, children[-1].end, children=children)

    roots = [build(next(events)) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    return [
        root
        for root in roots
        if root.children or root.form == "list" or root.text not in ("", "~", "null")
    ]


def dash_before(text: str, item: Span) -> int:
    """The position of the `-` that opens this item of a block list."""
    end = item.start
    while end > 0:
        start = line_start(text, end)
        if match := re.match(r"[ -]*-(?=\s|$)", text[start:end]):
            return start + match.end() - 1
        end = start - 1
    raise LayoutError("an item of a list has no dash before it")


def line_start(text: str, position: int) -> int:
    line_feed = text.rfind("\n", 0, position)
    others = (text.rfind(mark, line_feed + 1, position) for mark in "\r\x85\u2028\u2029")
    return max(line_feed, *others) + 1


def next_line_start(text: str, position: int) -> int:
    match = _LINE_BREAK.search(text, position)
    return match.end() if match else len(text)


def line_break_of(text: str) -> str:
    """What new lines are to end in."""
    if "\r\n" in text:
        return "\r\n"
    return "\r" if "\r" in text and "\n" not in text else "\n"


def line_end(text: str, position: int) -> int:
    """The position of the line's break, or the end of the text."""
    match = _LINE_BREAK.search(text, position)
    return match.start() if match else len(text)


def column(text: str, position: int) -> int:
    return position - line_start(text, position)
