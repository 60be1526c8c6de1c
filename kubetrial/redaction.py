"""Keeps Secret values out of anything that is shown or stored as a message.

Servers and programs echo what they were given, so avoiding secrets in our own messages is not
enough. Whatever reads a secret registers it here, and text from outside passes through `redact`.
"""

import base64
from collections.abc import Mapping
from typing import Any

_SHORTEST = 6  # masking "true" or "5432" everywhere would garble messages and protect nothing
_known: set[str] = set()


def remember(secret: str) -> str:
    """Mask this value, and its base64 form, from now on. Returns it unchanged."""
    value = secret.strip()
    if len(value) >= _SHORTEST:
        _known.update((value, base64.b64encode(secret.encode()).decode()))
    return secret


def opened(secret: Mapping[str, Any]) -> dict[str, str]:
    """The plain values of a Kubernetes Secret, each of which is masked from now on."""
    encoded = secret.get("data") or {}
    plain = {key: base64.b64decode(text).decode(errors="replace") for key, text in encoded.items()}
    return {key: remember(text) for key, text in (plain | (secret.get("stringData") or {})).items()}


def redact(text: str) -> str:
    for secret in sorted(_known.copy(), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def tail(output: str) -> str:
    """The last lines of a program's output, with secrets masked, fit to be stored and shown."""
    return "\n".join(line[:500] for line in redact(output).splitlines()[-20:])
