"""Text that remembers where each part of it was written.

A process sees `-Xmx512m`, while the manifest says `-Xmx$(HEAP)` and a ConfigMap says `512m`.
Runtimes search the text as the process sees it, and each match leads back to the place to change.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple


class TextField(NamedTuple):
    """One string in a container's spec or in a ConfigMap."""

    field: Literal["command", "args", "env", "configMap"]
    key: str
    """The position in `command` or `args`, the variable's name, or the key in the ConfigMap."""
    config_map: str = ""


class TextRange(NamedTuple):
    """A run of characters in one `TextField`."""

    place: TextField
    start: int
    end: int


class _Piece(NamedTuple):
    """A piece is a part of a text that comes from one place, or from none that we can change."""

    value: str
    place: TextField | None
    offset: int


@dataclass(frozen=True)
class Text:
    """A text is a string whose parts can be traced to the places that they came from."""

    pieces: tuple[_Piece, ...] = ()

    @staticmethod
    def of(value: str, place: TextField | None = None) -> "Text":
        return Text((_Piece(value, place, 0),))

    @staticmethod
    def join(texts: Iterable["Text"], separator: str = "") -> "Text":
        between = [_Piece(separator, None, 0)] if separator else []
        pieces = [piece for text in texts for piece in (*between, *text.pieces)]
        return Text(tuple(pieces[len(between) :]))

    @cached_property
    def value(self) -> str:
        return "".join(piece.value for piece in self.pieces)

    @property
    def span(self) -> TextRange | None:
        """Where to change this text, if all of it is written in one place."""
        match self.pieces:
            case [_Piece(value, TextField() as place, offset)]:
                return TextRange(place, offset, offset + len(value))
        return None

    def cut(self, start: int, end: int | None = None) -> "Text":
        end = len(self.value) if end is None else end
        pieces, position = [], 0
        for piece in self.pieces:
            skipped = max(start - position, 0)
            if part := piece.value[skipped : max(end - position, 0)]:
                pieces.append(_Piece(part, piece.place, piece.offset + skipped))
            position += len(piece.value)
        return Text(tuple(pieces))

    def find(self, pattern: str) -> list["Text"]:
        """The first group of each match."""
        matches = re.finditer(pattern, self.value, re.ASCII | re.MULTILINE)
        return [self.cut(*match.span(1)) for match in matches]

    def replace(self, pattern: str, by: Callable[[re.Match[str]], "Text | None"]) -> "Text":
        """The text with each match replaced, or kept where `by` returns None."""
        parts, position = [], 0
        for match in re.finditer(pattern, self.value, re.MULTILINE):
            if (replacement := by(match)) is not None:
                parts += [self.cut(position, match.start()), replacement]
                position = match.end()
        return Text.join([*parts, self.cut(position)])

    def without_comments(self) -> "Text":
        return self.replace(r"(?<!\S)#.*", lambda _: Text())
