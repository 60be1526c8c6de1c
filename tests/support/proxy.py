"""A faulty path to a real server: it can drop connections, and answer in the server's place."""

import json
import re
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress


def status(code, message="injected"):
    return code, {"kind": "Status", "apiVersion": "v1", "code": code, "message": message}


class FaultyProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = ("127.0.0.1", upstream_port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.down = False
        self.rule = lambda head: None
        """Given a request's head, returns a status code, a body and any headers, or None."""
        self.injected = []
        self.connections = set()

    def cut(self):
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client, received = self.server, self.request, b""
        with suppress(OSError):
            while b"\r\n\r\n" not in received:
                if not (chunk := client.recv(65536)):
                    return
                received += chunk
            head, _, body = received.partition(b"\r\n\r\n")
            if proxy.down:
                return
            if reply := proxy.rule(head.decode()):
                self._answer(head, body, *reply)
            elif b"upgrade:" in head.lower():
                self._relay(received)
            else:  # one request a connection, for the rule to see each; kubectl adds its own token
                head = re.sub(rb"(?i)\r\n(connection:|authorization: bearer)[^\r]*", b"", head)
                self._relay(head + b"\r\nConnection: close\r\n\r\n" + body)

    def _answer(self, head, body, code, reply, *headers):
        length = re.search(rb"(?i)content-length: (\d+)", head)
        while length and len(body) < int(length[1]) and (chunk := self.request.recv(65536)):
            body += chunk
        self.server.injected.append(code)
        text = json.dumps(reply).encode() + b"\n"
        fields = ("Connection: close", f"Content-Length: {len(text)}", *headers)
        start = "\r\n".join((f"HTTP/1.1 {code} Injected", *fields, "", ""))
        self.request.sendall(start.encode() + text)

    def _relay(self, first):
        with socket.create_connection(self.server.upstream) as upstream:
            self.server.connections.add(upstream)
            upstream.sendall(first)
            threading.Thread(target=_pipe, args=(self.request, upstream), daemon=True).start()
            _pipe(upstream, self.request)
            self.server.connections.discard(upstream)


def _pipe(source, sink):
    with suppress(OSError):
        while chunk := source.recv(65536):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def faulty(port):
    with FaultyProxy(port) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
            proxy.cut()


@contextmanager
def faulty_api(kubeconfig):
    """A proxy in front of `kubectl proxy`, which takes care of TLS and the real credentials."""
    command = ["kubectl", "--kubeconfig", kubeconfig, "proxy", "--port=0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as relay:
        try:
            with faulty(int(relay.stdout.readline().rpartition(":")[2])) as proxy:
                yield proxy
        finally:
            relay.kill()


def write_kubeconfig(path, server, token="first", **cluster):
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "other",
        "contexts": [{"name": "other", "context": {"cluster": "other", "user": "other"}}],
        "clusters": [{"name": "other", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "other", "user": {"token": token}}],
    }
    path.write_text(json.dumps(config))
    return str(path)
