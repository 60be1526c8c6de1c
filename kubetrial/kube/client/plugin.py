"""A kubeconfig's credential plugin, such as `aws eks get-token`, run by kubectl's rules.

The client library can run plugins too, but when one fails it goes on with no credentials at all,
and it runs a plugin for every request once a token has under five minutes left.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from kubetrial.errors import InputError, KubetrialError
from kubetrial.redaction import remember, tail
from kubetrial.spec.objects import Object

log = logging.getLogger(__name__)

_TIMEOUT = 60
_TIMEOUT_AT_A_TERMINAL = 300  # someone may be signing in with a browser
_LONGEST_PAUSE = 10.0


class PluginFailed(KubetrialError):
    """The plugin gave no credentials this time. It may once the user has logged in again."""


class PluginCredential(BaseModel):
    """What a plugin prints: a token or a client certificate, and when it expires."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, defer_build=True)

    token: str | None = Field(default=None, repr=False)
    client_certificate_data: str | None = None
    client_key_data: str | None = Field(default=None, repr=False)
    expiration_timestamp: AwareDatetime | None = None

    @property
    def expired(self) -> bool:
        expiry = self.expiration_timestamp
        return expiry is not None and expiry <= datetime.now(UTC)


class CredentialPlugin:
    """Runs one plugin, and keeps its credential until that expires or the server rejects it."""

    def __init__(self, settings: Object, cluster: Object | None) -> None:
        self._settings, self._cluster = settings, cluster
        self._running = threading.Lock()
        self._credential: PluginCredential | None = None
        self._failure, self._pause, self._next_try = "", 0.0, 0.0

    @staticmethod
    def of(settings: Object, folder: Path, cluster: Object) -> "CredentialPlugin":
        """The plugin of an `exec` section in a file in `folder`, shared by all its connections."""
        if not (settings.get("command") and settings.get("apiVersion")):
            raise InputError("its `exec` needs a `command` and an `apiVersion`")
        if os.sep in settings["command"]:
            settings = settings | {"command": str(folder / settings["command"])}
        told = cluster if settings.get("provideClusterInfo") else None
        return _shared(json.dumps([settings, told], sort_keys=True, default=str))

    def credential(self) -> PluginCredential:
        """Raises `PluginFailed`. Many threads ask, so a failure stands for a growing pause."""
        with self._running:
            if self._credential and not self._credential.expired:
                return self._credential
            if time.monotonic() < self._next_try:
                raise PluginFailed(self._failure)
            try:
                self._credential, self._pause = self._parse(self._run()), 0.0
            except PluginFailed as failure:
                self._failure, self._next_try = str(failure), time.monotonic() + self._pause
                self._pause = min(self._pause * 2 or 1, _LONGEST_PAUSE)
                raise
            return self._credential

    def discard(self, rejected: PluginCredential) -> None:
        """Forget a credential, unless another thread has replaced it already."""
        with self._running:
            if self._credential is rejected:
                self._credential = None

    def _run(self) -> bytes:
        """At a terminal the plugin speaks for itself, as it may have a link or a code to show."""
        settings, watched = self._settings, os.isatty(2)
        interactive = watched and os.isatty(0) and settings.get("interactiveMode") != "Never"
        spec: Object = {"interactive": interactive}
        spec |= {"cluster": self._cluster} if self._cluster else {}
        request = {"apiVersion": settings["apiVersion"], "kind": "ExecCredential", "spec": spec}
        given = {each["name"]: str(each.get("value", "")) for each in settings.get("env") or ()}
        timeout = _TIMEOUT_AT_A_TERMINAL if watched else _TIMEOUT
        log.debug("running the credential plugin %s", settings["command"])
        try:
            done = subprocess.run(
                [settings["command"], *map(str, settings.get("args") or ())],
                stdin=sys.__stdin__ if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if watched else subprocess.PIPE,
                env=os.environ | given | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
                timeout=timeout,
                check=True,
            )
        except subprocess.CalledProcessError as error:
            raise self._failed(f"exited with {error.returncode}", error.stderr) from None
        except subprocess.TimeoutExpired as error:
            raise self._failed(f"did not end in {timeout} s", error.stderr) from None
        except OSError as error:
            hint = settings.get("installHint") or ""
            raise self._failed(f"cannot be run ({error.strerror})", hint.encode()) from None
        return done.stdout

    def _parse(self, output: bytes) -> PluginCredential:
        try:
            credential = PluginCredential.model_validate(json.loads(output)["status"])
        except (ValueError, LookupError, TypeError):  # not shown, as it may hold a token
            raise self._failed("printed no ExecCredential") from None
        if not (
            credential.token or (credential.client_certificate_data and credential.client_key_data)
        ):
            raise self._failed("gave neither a token nor a certificate with its key")
        remember(credential.token or "")
        return credential

    def _failed(self, what: str, said: bytes | None = None) -> PluginFailed:
        words = " ".join(tail((said or b"").decode(errors="replace")).split())
        name = self._settings["command"]
        return PluginFailed(f"the credential plugin {name} {what}{words and ': '}{words}")


@cache
def _shared(key: str) -> CredentialPlugin:
    return CredentialPlugin(*json.loads(key))
