"""The folder that holds the default store and the embedded Prefect server's data."""

import os
from pathlib import Path

from kubetrial.errors import InputError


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
