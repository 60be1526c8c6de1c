"""Connection settings: the process's environment, under what a run's blocks have supplied.

Runs in one process may be given different clusters, so an override belongs to a context and to the
threads that copy it, and never to `os.environ`.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType

_overrides: ContextVar[Mapping[str, str]] = ContextVar("overrides", default=MappingProxyType({}))


def setting(name: str) -> str:
    """Empty if it is not set."""
    return _overrides.get().get(name, os.environ.get(name, ""))


def override(name: str) -> str | None:
    """For libraries that read the environment by their own rules unless given a value."""
    return _overrides.get().get(name) or None


@contextmanager
def overridden(settings: Mapping[str, str]) -> Iterator[None]:
    token = _overrides.set({**_overrides.get(), **settings})
    try:
        yield
    finally:
        _overrides.reset(token)
