"""Runs a load's pod on this machine, with the real k6 or Locust, against a server on loopback."""

import os
import re
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from kubetrial.loads import k6, k6_files, locust, locust_files
from kubetrial.spec.load_report import LoadReport
from tests.support.kube import eventually
from tests.support.ports import free_port, port_is_open

CASES = Path(__file__).parent / "cases"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
LOCUST = Path(os.environ.get("CLUSTER_TOOLS") or CACHE / "test-cluster") / "python/locust"


@dataclass
class Ran:
    """What a load's pod ended with."""

    code: int
    output: str

    def __getitem__(self, figure):
        assert self.code == 0, self.output
        return float(re.findall(rf"^{figure}=(\S+)$", self.output, re.MULTILINE)[-1])

    @property
    def report(self):
        assert self.code == 0, self.output
        return LoadReport.model_validate_json(re.search("load_report=(.*)", self.output)[1])


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def run_pod(folder, pod, **variables):
    """The shell's tools are BusyBox's where it is installed, as they are in k6's image."""
    folder = folder / f"pod-{time.monotonic_ns()}"
    write(folder, pod.files)
    (tools := folder / "bin").mkdir()
    for tool in ("awk", "grep", "sed") if (busybox := shutil.which("busybox")) else ():
        (tools / tool).symlink_to(busybox)
    launcher = f'#!/bin/sh\nPYTHONPATH={LOCUST} exec /usr/bin/python3 -m locust "$@"\n'
    write(tools, {"locust": launcher})
    (tools / "locust").chmod(0o755)
    environment = {"PATH": f"{tools}:{os.environ['PATH']}", "TMPDIR": str(folder)}
    done = subprocess.run(
        ["sh", folder / Path(pod.command[-1]).name],
        cwd=folder / pod.directory,
        env=environment | dict(pod.variables) | {"WARM_UP_SECONDS": "0"} | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return Ran(done.returncode, done.stdout + done.stderr)


def run_script(path, **variables):
    if path.suffix != ".py":
        pod = k6.pod(k6_files.read_script(str(path), variables), {})
    elif LOCUST.is_dir():
        pod = locust.pod(locust_files.read_script(str(path), variables).script, {})
    else:
        pytest.fail("Locust is not installed; run tools/provision.sh programs")
    return run_pod(path.parent, pod, **variables)


@contextmanager
def serving(answer=lambda path: (200, "ok"), tls=None):
    """`answer` gives the status, the body and perhaps headers for a path."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append((self.command, self.path, self.headers["Content-Type"], sent))
            status, body, headers = (*answer(self.path), {})[:3]
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        scheme = "https" if tls else "http"
        server.seen, server.url = [], f"{scheme}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def run_case(name, folder, *, memory, script=None, **variables):
    """Runs a case's script against its service, which has this many MiB, both on loopback."""
    ports = {8080: free_port(), 8081: free_port()}

    def on_loopback(text):
        for port, free in ports.items():
            text = text.replace(f"shop:{port}", f"127.0.0.1:{free}")
            text = text.replace(f"listen({port})", f"listen({free}, '127.0.0.1')")
        return text

    files = {path.name: on_loopback(path.read_text()) for path in (CASES / name).glob("*.*")}
    write(folder, files | ({"load.js": on_loopback(script)} if script else {}))
    deployment = next(yaml.safe_load_all(files["app.yaml"]))
    command = deployment["spec"]["template"]["spec"]["containers"][0]["command"]
    entry = folder / ("load.js" if "load.js" in files else "locustfile.py")
    with listening(command, ports[8080], LIMIT_MIB=str(memory)) as url:
        return run_script(entry, LOCUST_HOST=url, **variables)


@contextmanager
def listening(command, port, **variables):
    with subprocess.Popen(command, env=os.environ | variables) as service:
        try:
            eventually(lambda: port_is_open(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            service.kill()
