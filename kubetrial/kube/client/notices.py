"""What the user should hear about a connection: the server's warnings, and that it is away."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context

from kubetrial.redaction import redact

log = logging.getLogger(__name__)

_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
_MOST_WARNINGS = 100
_MENTION_AFTER = 5.0
_REPEAT_EVERY = 60.0


class Notices:
    """Passes on each of the API server's warnings once, and says when it has stopped answering."""

    def __init__(self, cluster: str) -> None:
        self._cluster = cluster
        self._warn: Callable[[str], None] = lambda message: log.warning("%s", message)
        self._collected: list[str] | None = None
        self._seen: set[str] = set()
        self._away_since: float | None = None
        self._next_mention, self._said_away = 0.0, False
        self._lock = threading.Lock()

    def send_to(self, warn: Callable[[str], None]) -> None:
        """Instead of the log. Whichever thread notices, `warn` runs in the caller's context."""
        context = copy_context()
        self._warn = lambda message: context.copy().run(warn, message)

    @contextmanager
    def collecting(self) -> Iterator[list[str]]:
        """Gather the server's warnings in a list, rather than pass them on."""
        self._collected = []
        try:
            yield self._collected
        finally:
            self._collected = None

    def answered(self, warning_headers: Iterable[str]) -> None:
        found = (text for header in warning_headers for text in _WARNING.findall(header))
        with self._lock:
            fresh = [text for text in dict.fromkeys(found) if text not in self._seen]
            fresh = fresh[: _MOST_WARNINGS - len(self._seen)]
            self._seen.update(fresh)
            back, self._said_away, self._away_since = self._said_away, False, None
            if back:
                self._next_mention = 0.0
        if back:
            self._warn(f"{self._cluster} answers again")
        for text in fresh:
            words = re.sub(r"\\(.)", r"\1", text).encode("latin-1").decode(errors="replace")
            say = self._warn if self._collected is None else self._collected.append
            say(redact(f"the API server warns: {words}"))

    def failed(self, problem: str, trying_since: float) -> None:
        """Mention a problem once it has lasted, for all requests or for the one that began then."""
        now = time.monotonic()
        with self._lock:
            self._away_since = self._away_since or now
            lasted = now - min(self._away_since, trying_since)
            if lasted < _MENTION_AFTER or now < self._next_mention:
                return
            self._next_mention = now + _REPEAT_EVERY
            self._said_away = now - self._away_since >= _MENTION_AFTER / 2
        self._warn(redact(f"{problem}; still trying after {lasted:.0f} s"))
