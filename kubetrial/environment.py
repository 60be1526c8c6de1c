"""Where kubetrial's settings come from, and the folder in which it keeps its data."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType

from kubetrial.errors import InputError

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


def home_path() -> Path:
    """`KUBETRIAL_HOME`, by default `~/.kubetrial`, whether or not it exists."""
    return Path(os.environ.get("KUBETRIAL_HOME") or "~/.kubetrial").expanduser().absolute()


def home() -> Path:
    """The same, created for its owner alone if missing."""
    path = home_path()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot use {path}: {error.strerror}; set KUBETRIAL_HOME to a folder you can write to"
        ) from error
    return path
