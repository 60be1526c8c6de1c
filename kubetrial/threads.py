"""Running work in threads. Each thread keeps its caller's settings and Prefect's current run."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(work: Callable[[T], R], items: Iterable[T], limit: int | None = None) -> list[R]:
    """Do the work on every item, by default on all at once, and return the results in order.

    An error is raised only when the work under way has ended. With a `limit`, it also keeps the
    remaining items from starting.
    """
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(limit or len(items))
    try:
        futures = [pool.submit(copy_context().run, work, item) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=limit is not None)
