"""Sorts requests into routes, such as `GET /orders/{id}`, with no knowledge of the application.

A segment of a path is a value if it does not look like a word, if too many words take its place,
or if an OpenAPI file says so. The routes do not depend on the order in which the requests come.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from kubetrial.loads.replay.formats import LoggedRequest

VALUE = "{id}"
MOST_ROUTES = 240
"""A trial visits each route, and keeps figures for it. With more, the deepest ones are merged."""

_REST = "*"
_DEEPEST = 8
_MOST_WORDS = 50
_MOST_NODES = 20_000
_MOST_RECORDED_WRITES = 100
_FEWEST_LOOKALIKES = 5

_WORD = re.compile(
    r"|-|v\d{1,2}(?:(?:alpha|beta)\d?)?|oauth2"
    r"|[._]?[A-Za-z][a-z]{0,17}(?:[-_][a-z]{1,14}|[A-Z][a-z]{2,14}){0,2}"
)
_EXTENSIONS = frozenset(
    re.findall(
        r"\w+",
        """asp aspx avif cgi css csv do docx gif git gz htm html ico jpeg jpg js json jsp map md
        mp3 mp4 pdf php png rss svg tar tgz ttf txt wasm webp woff woff2 xlsx xml yaml zip""",
    )
)
_BEFORE_A_NAME = re.compile(
    r"u|people|(user|account|profile|member|customer|patient|employee|author|owner|tenant|org"
    r"|organi[sz]ation|team|token|key|session|invite|share|reset|search|tag)s?",
    re.IGNORECASE,
)
_LIKELY_VALUE = re.compile(r"[a-f]{8,}|.+\.(csv|docx|gz|jpe?g|mp[34]|pdf|tar|tgz|xlsx|zip)")
"""A token that happens to have no digit, or a file that somebody has named."""
_ACTION = re.compile(
    r"|me|new|edit|list|search|export|import|settings|events|repos|register|password|refresh"
    r"|(log|sign)[-_]?(in|out|up)",
    re.IGNORECASE,
)


@dataclass(slots=True)
class Route:
    """The requests with one method whose paths differ only in their values."""

    largest: LoggedRequest
    """The one with the largest response, which is the likeliest to need the most memory."""
    slowest: LoggedRequest
    count: int = 0
    recorded_writes: list[LoggedRequest] = field(default_factory=list)
    """Some that came with their bodies."""
    name: str = ""
    """What may be shown, once the tree is finished. Routes may share a name."""

    def add(self, request: LoggedRequest) -> None:
        self.count += 1
        self._consider(request)
        if request.body is not None and request.body.text:
            self._record([request])

    def absorb(self, other: "Route") -> None:
        self.count += other.count
        self._consider(other.largest)
        self._consider(other.slowest)
        self._record(other.recorded_writes)

    def _consider(self, request: LoggedRequest) -> None:
        """Ties go to the latest request, whose object is the likeliest still to exist."""
        largest, slowest = self.largest, self.slowest
        if request.status != largest.status and _succeeded(request) != _succeeded(largest):
            if _succeeded(request):
                self.largest = self.slowest = request
            return
        if request.response_bytes > largest.response_bytes or (
            request.response_bytes == largest.response_bytes and request[:4] > largest[:4]
        ):
            self.largest = request
        seconds, longest = request.seconds or 0, slowest.seconds or 0
        if seconds > longest or (seconds and seconds == longest and request[:4] > slowest[:4]):
            self.slowest = request

    def _record(self, writes: list[LoggedRequest]) -> None:
        together = sorted(self.recorded_writes + writes, key=lambda write: (write[:4], write.body))
        self.recorded_writes = together[:_MOST_RECORDED_WRITES]


@dataclass(slots=True)
class _Node:
    """One segment of a path."""

    children: dict[str, "_Node"] = field(default_factory=dict)
    routes: dict[str, Route] = field(default_factory=dict)
    """Those that end here, by method."""
    takes_any_word: bool = False
    """Whether the next segment is a value, even if it looks like a word."""
    is_declared: bool = False

    def words(self) -> list[str]:
        """The children that might turn out to be values."""
        return [
            segment
            for segment, child in self.children.items()
            if segment and not (child.is_declared or segment.startswith((VALUE, _REST)))
        ]

    def absorb(self, other: "_Node") -> None:
        self.takes_any_word |= other.takes_any_word
        for method, route in other.routes.items():
            if method in self.routes:
                self.routes[method].absorb(route)
            else:
                self.routes[method] = route
        for segment, child in other.children.items():
            self.children.setdefault(segment, _Node()).absorb(child)

    def walk(self, path: str = "") -> Iterator[tuple[str, "_Node"]]:
        yield path, self
        for segment in sorted(self.children):
            yield from self.children[segment].walk(f"{path}/{segment}")


class RouteTree:
    """Learns the routes from requests, in memory that does not grow with their number."""

    def __init__(self) -> None:
        self._root = _Node()
        self._nodes_added = 0
        self._detail = _MOST_WORDS * _DEEPEST**2
        """It falls whenever there are too many routes. See `_most_words`."""

    def declare(self, template: str) -> None:
        """Take in a path such as `/users/{name}`, before any request."""
        node = self._root
        for segment in template.split("/")[1:]:
            if "{" in segment:
                node.takes_any_word = True
                segment = VALUE
            node = node.children.setdefault(segment, _Node())
            node.is_declared = True

    def add(self, path: str, request: LoggedRequest) -> None:
        node = self._root
        for depth, segment in enumerate(path[1:].split("/"), 1):
            child = node.children.get(segment)
            if child is None:
                segment = _key(node, segment, depth)
                child = node.children.get(segment) or self._grow(node, segment, depth)
            node = child
            if segment == _REST:
                break
        route = node.routes.get(request.method)
        if route is None:
            route = node.routes[request.method] = Route(request, request)
        route.add(request)
        if self._nodes_added > _MOST_NODES:
            self._coarsen(_MOST_NODES // 4)

    def find(self, method: str, path: str) -> Route | None:
        node = self._root
        for depth, segment in enumerate(path[1:].split("/"), 1):
            if segment not in node.children:
                segment = _key(node, segment, depth)
            if segment not in node.children:
                return None
            node = node.children[segment]
            if segment == _REST:
                break
        return node.routes.get(method)

    def finish(self) -> list[Route]:
        """Settle the routes and their names. Their order follows from their paths."""
        self._coarsen(MOST_ROUTES)
        _name_routes(self._root, "", self._known_values())
        return list(self._routes())

    def _known_values(self) -> set[str]:
        """The words that are values somewhere. After `/users/ann`, `ann` is one everywhere."""
        values = set()
        for pattern, node in self._root.walk():
            values |= _likely_names(node, pattern)
            for route in node.routes.values():
                segments = route.largest.target.partition("?")[0].split("/")
                for key, segment in zip(pattern.split("/"), segments, strict=False):
                    if key == VALUE:
                        values.add(segment)
        return {value for value in values if not _ACTION.fullmatch(value)}

    def _routes(self) -> Iterator[Route]:
        for _, node in self._root.walk():
            for method in sorted(node.routes):
                yield node.routes[method]

    def _grow(self, node: _Node, segment: str, depth: int) -> _Node:
        node.children[segment] = _Node()
        self._nodes_added += 1
        if len(node.children) > self._most_words(depth):
            self._merge_values(node, depth)
        return node.children.get(segment) or node.children[_key(node, segment, depth)]

    def _most_words(self, depth: int) -> int:
        """Deep segments give way first: they tend to name files, and the first ones features."""
        return min(_MOST_WORDS, self._detail // depth**2)

    def _merge_values(self, node: _Node, depth: int) -> None:
        """Wherever too many words take one place, from this node down, make them one value."""
        words = node.words()
        if node.takes_any_word or len(words) > self._most_words(depth):
            node.takes_any_word = True
            for word in words:
                child = node.children.pop(word)
                node.children.setdefault(_key(node, word, depth), _Node()).absorb(child)
        for child in node.children.values():
            self._merge_values(child, depth + 1)

    def _coarsen(self, most_routes: int) -> None:
        self._nodes_added = 0
        while self._detail and sum(1 for _ in self._routes()) > most_routes:
            self._detail = self._detail * 4 // 5
            self._merge_values(self._root, 1)


def without_values(path: str) -> str:
    """A path of the same route, which is the same for most paths of that route."""
    segments = path.split("/", _DEEPEST + 1)
    return "/".join(VALUE if segment.isdigit() else segment for segment in segments)


def _succeeded(request: LoggedRequest) -> bool:
    return 200 <= request.status < 300


def _key(node: _Node, segment: str, depth: int) -> str:
    """The name of the child to which a segment leads, if no child has the segment's own."""
    if depth > _DEEPEST and not (node.is_declared and node.takes_any_word):
        return _REST
    if segment.isdigit():
        return VALUE
    stem, dot, extension = segment.rpartition(".")
    if not dot or extension not in _EXTENSIONS:
        stem, extension = segment, ""
    if not segment or (not node.takes_any_word and _WORD.fullmatch(stem)):
        return segment
    if not extension or (VALUE in node.children and node.children[VALUE].is_declared):
        return VALUE
    return f"{VALUE}.{extension}"


def _name_routes(node: _Node, path: str, values: set[str]) -> None:
    """Name the routes from this node down, hiding also the words that might be someone's name.

    Such a word keeps its own route all the same, so a wrong guess costs the load nothing.
    """
    for method, route in node.routes.items():
        route.name = f"{method} {path}"
    for segment, child in node.children.items():
        stem, dot, extension = segment.partition(".")
        is_likely = _LIKELY_VALUE.fullmatch(segment) and not _ACTION.fullmatch(stem)
        is_hidden = not child.is_declared and (is_likely or segment in values or stem in values)
        shown = f"{VALUE}{dot}{extension}" if is_hidden and stem else segment
        _name_routes(child, f"{path}/{shown}", values)


def _likely_names(node: _Node, path: str) -> set[str]:
    """The words after one such as `users`, or those that lead on alike, as in `/ann/cart`."""
    words = node.words()
    if _BEFORE_A_NAME.fullmatch(path.rpartition("/")[2]):
        return set(words)
    next_words = Counter(after for word in words for after in node.children[word].words())
    shared = {after for after, count in next_words.items() if count >= _FEWEST_LOOKALIKES}
    return {word for word in words if shared.intersection(node.children[word].words())}
