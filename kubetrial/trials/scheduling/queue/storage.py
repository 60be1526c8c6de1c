"""Where the queue is kept: in this process, or in a Redis that several runs share.

A storage only changes the queue atomically, and tells the time. All rules are the queue's own, so
they cannot differ between storages.
"""

import threading
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from pydantic import TypeAdapter, ValidationError

from kubetrial.errors import InputError, KubetrialError
from kubetrial.redaction import redact
from kubetrial.spec.scheduling import Redis, Scheduling
from kubetrial.trials.scheduling.queue.state import SchedulingQueue

T = TypeVar("T")

_TIMEOUT = 5
_KEPT_LONGER = 3600  # than the longest timeout of any run, should every run die


class QueueUnavailable(KubetrialError):
    """The queue cannot be reached. The change may or may not have been made."""


class QueueStorage(Protocol):
    """Holds the scheduling queue, and lets one caller at a time change it."""

    def change(self, work: Callable[[SchedulingQueue, float], T]) -> T:
        """Apply `work` to the queue and the time. It may be called more than once."""


def connect(scheduling: Scheduling) -> QueueStorage:
    """Raises `QueueUnavailable` if the queue cannot be reached now."""
    store = scheduling.redis
    storage: QueueStorage = RedisStorage(store, scheduling.name) if store else MemoryStorage()
    storage.change(lambda queue, now: None)
    return storage


class MemoryStorage:
    """Keeps the queue in this process, for a run that shares it with no other."""

    def __init__(self) -> None:
        self._queue, self._lock = SchedulingQueue(), threading.Lock()

    def change(self, work: Callable[[SchedulingQueue, float], T]) -> T:
        with self._lock:
            return work(self._queue, time.monotonic())


class RedisStorage:
    """Keeps the queue in one Redis key, shared by the runs whose schedulers have one name."""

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
        self._format = TypeAdapter(SchedulingQueue)

    def change(self, work: Callable[[SchedulingQueue, float], T]) -> T:
        from redis import RedisError
        from redis.client import Pipeline

        outcomes: list[T] = []

        def attempt(pipeline: Pipeline) -> None:
            stored, (seconds, microseconds) = pipeline.get(self._key), pipeline.time()
            queue = self._format.validate_json(stored) if stored else SchedulingQueue()
            outcomes.append(work(queue, seconds + microseconds / 1e6))
            pipeline.multi()
            if timeouts := [run.client.timeout for run in queue.accounts.values()]:
                lifetime = int(max(timeouts)) + _KEPT_LONGER
                pipeline.set(self._key, self._format.dump_json(queue), ex=lifetime)
            else:
                pipeline.delete(self._key)

        try:
            self._client.transaction(attempt, self._key)
        except RedisError as error:
            problem = redact(str(error)).rstrip(".")
            raise QueueUnavailable(
                f"cannot use the Redis of scheduler {self._name}: {problem}"
            ) from error
        except ValidationError as error:
            raise QueueUnavailable(
                f"Redis has something else under {self._key}; set another `key_prefix`"
            ) from error
        return outcomes[-1]
