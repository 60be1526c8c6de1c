"""Tokens for metric sources, kept in Prefect's own Secret blocks."""

from prefect.blocks.system import Secret

from kubetrial.errors import InputError
from kubetrial.prefect_internals import call_sync
from kubetrial.redaction import remember


def read_secret(name: str) -> str:
    try:
        block = call_sync(Secret.load, name)
    except ValueError as error:
        raise InputError(
            f"Prefect has no Secret block {name}; create it in the UI, or with "
            f"Secret(value=...).save({name!r})"
        ) from error
    return remember(str(block.get()))
