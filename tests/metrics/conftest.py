import os
import socket

import pytest

from tests.metrics.support import Place, Stub


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    """Hide the developer's own keys and proxies, and resolve no name at all."""
    for name in list(os.environ):
        if name.startswith(("DD_", "DATADOG_", "NEW_RELIC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host != "127.0.0.1":
            raise socket.gaierror(f"tests may not reach {host}")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def place():
    return Place()


@pytest.fixture
def serve():
    stubs = []

    def start(*replies):
        stubs.append(Stub(*replies))
        return stubs[-1]

    yield start
    for stub in stubs:
        stub.close()
