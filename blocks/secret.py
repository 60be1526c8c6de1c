"""Tokens for metric sources, kept in Prefect's own Secret blocks."""

from typing import Any

from prefect.blocks.system import Secret

from kubetrial.errors import InputError
from kubetrial.redaction import remember


def read_secret(name: str) -> str:
    try:
        block: Any = Secret.load(name, _sync=True)  # type: ignore[call-arg]
    except ValueError as error:
        raise InputError(
            f"Prefect has no Secret block {name}; create it in the UI, or with "
            f"Secret(value=...).save({name!r})"
        ) from error
    return remember(str(block.get()))
