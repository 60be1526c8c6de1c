"""Ports for the servers that tests start on loopback."""

import socket


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def port_is_open(port):
    return _connects(socket.AF_INET, ("127.0.0.1", port))


def is_listening(path):
    """Whether a Unix socket takes connections. Its file appears a moment before it does."""
    return _connects(socket.AF_UNIX, str(path))


def _connects(family, address):
    with socket.socket(family) as client:
        return client.connect_ex(address) == 0
