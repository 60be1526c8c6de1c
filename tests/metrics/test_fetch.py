"""Plain HTTP."""

import socket

import pytest

from kubetrial.metrics import Reply, Unreachable, fetch, transport

KEYS = {"Authorization": "Bearer abc", "DD-API-KEY": "def"}


def test_any_status_is_a_reply(serve):
    assert fetch(serve((503, "busy")).url, {}, 5) == Reply(503, b"busy")


def test_headers_follow_a_redirect_only_within_one_server(serve):
    other = serve((200, "here"))
    first = serve((302, "", {"Location": "/next"}), (307, "", {"Location": other.url}))
    assert fetch(first.url, KEYS, 5) == Reply(200, b"here")
    assert [first.requests[1].headers[name] for name in KEYS] == list(KEYS.values())
    assert [other.requests[0].headers[name] for name in KEYS] == [None, None]


def test_redirects_end(serve):
    with pytest.raises(Unreachable, match="redirects"):
        fetch(serve((302, "", {"Location": "/"})).url, {}, 5)


def test_a_body_is_bounded(serve, monkeypatch):
    monkeypatch.setattr(transport, "LARGEST_BODY", 100)
    with pytest.raises(Unreachable, match="larger than"):
        fetch(serve((200, "x" * 101)).url, {}, 5)


def test_a_server_that_refuses_or_says_nothing_is_unreachable():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(Unreachable, match="refused"):
            fetch(url, {}, 5)
        listener.listen()
        with pytest.raises(Unreachable, match=r"no reply within 0\.05 s"):
            fetch(url, {}, 0.05)


def test_only_outside_hosts_go_through_a_proxy(serve, monkeypatch):
    proxy = serve((200, "proxy"))
    monkeypatch.setenv("http_proxy", proxy.url)
    assert fetch("http://metrics.example", {}, 5).body == b"proxy"
    assert fetch(serve((200, "runner")).url, {}, 5).body == b"runner"
    for host in ("localhost", "web", "web.lab.svc", "web.lab.svc.cluster.local"):
        with pytest.raises(Unreachable, match="tests may not reach"):
            fetch(f"http://{host}", {}, 5)
