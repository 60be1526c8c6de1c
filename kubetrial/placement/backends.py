"""Where the board is kept: in this process, or in a Redis that several runs share.

A backend only changes the board atomically, and tells the time. All rules are the board's own, so
they cannot differ between backends.
"""

import threading
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from pydantic import TypeAdapter, ValidationError

from kubetrial.errors import InputError, KubetrialError
from kubetrial.placement.board import Board
from kubetrial.redaction import redact
from kubetrial.spec.scheduling import Redis, Scheduling

T = TypeVar("T")

_TIMEOUT = 5
_KEPT_LONGER = 3600  # than the most patient run's timeout, should every run die


class BackendError(KubetrialError):
    """The board cannot be reached. The change may or may not have been made."""


class Backend(Protocol):
    def change(self, work: Callable[[Board, float], T]) -> T:
        """Apply `work` to the board and the time. It may be called more than once."""


def connect(scheduling: Scheduling) -> Backend:
    """Raises `BackendError` if the board cannot be reached now."""
    store = scheduling.redis
    backend: Backend = RedisBackend(store, scheduling.name) if store else MemoryBackend()
    backend.change(lambda board, now: None)
    return backend


class MemoryBackend:
    def __init__(self) -> None:
        self._board, self._lock = Board(), threading.Lock()

    def change(self, work: Callable[[Board, float], T]) -> T:
        with self._lock:
            return work(self._board, time.monotonic())


class RedisBackend:
    """Runs share a board if their schedulers have one name. It is one key, changed under WATCH."""

    def __init__(self, store: Redis, name: str) -> None:
        try:
            import redis
        except ImportError as error:
            raise InputError("the redis backend needs kubetrial's `redis` extra") from error
        try:
            self._client = redis.Redis.from_url(
                store.url, socket_timeout=_TIMEOUT, socket_connect_timeout=_TIMEOUT
            )
        except ValueError as error:
            raise InputError(f"the Redis of scheduler {name} has a bad URL: {error}") from None
        self._name, self._key = name, f"{store.key_prefix}kubetrial:board:{name}"
        self._format = TypeAdapter(Board)

    def change(self, work: Callable[[Board, float], T]) -> T:
        from redis import RedisError
        from redis.client import Pipeline

        outcomes: list[T] = []

        def attempt(pipeline: Pipeline) -> None:
            stored, (seconds, microseconds) = pipeline.get(self._key), pipeline.time()
            board = self._format.validate_json(stored) if stored else Board()
            outcomes.append(work(board, seconds + microseconds / 1e6))
            pipeline.multi()
            if timeouts := [account.client.timeout for account in board.accounts.values()]:
                lifetime = int(max(timeouts)) + _KEPT_LONGER
                pipeline.set(self._key, self._format.dump_json(board), ex=lifetime)
            else:
                pipeline.delete(self._key)

        try:
            self._client.transaction(attempt, self._key)
        except RedisError as error:
            problem = redact(str(error)).rstrip(".")
            raise BackendError(
                f"cannot use the Redis of scheduler {self._name}: {problem}"
            ) from error
        except ValidationError as error:
            raise BackendError(
                f"Redis has something else under {self._key}; set another `key_prefix`"
            ) from error
        return outcomes[-1]
