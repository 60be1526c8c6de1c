"""A stand-in for the place where a trial ran, and small HTTP servers on loopback."""

import json
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx

from kubetrial.files.templates import render_trial
from kubetrial.files.templates.model import Window
from kubetrial.metrics import MetricTimeouts, Unreachable, collect, fetch
from kubetrial.redaction import remember
from kubetrial.spec import Experiment
from kubetrial.waiting import Stop

START = datetime(2024, 5, 1, 12, tzinfo=UTC)
WINDOW = Window(START, START + timedelta(seconds=90))
BRIEF = MetricTimeouts(retry=0.001, outage=0.05, ingestion=0.002, scrape=0.1)
BUILTIN = {"setupTasks": [{"name": "monitoring", "args": ["prometheus", "$(MODE)"]}]}


def experiment_with(*metrics, trial=None, api_version="kubetrial.dev/v1"):
    return Experiment.model_validate(
        {
            "apiVersion": api_version,
            "metadata": {"name": "shop"},
            "spec": {
                "parameters": [{"name": "cpu", "min": 100, "max": 900}],
                "metrics": [{"name": "latency", **metric} for metric in metrics],
                "trialTemplate": {"spec": trial or {}},
            },
        }
    )


def trial_of(experiment):
    return render_trial(experiment, {"cpu": 250}, number=7, namespace="lab")


def service(name, labels, **ports):
    return {
        "metadata": {"name": name, "namespace": "lab", "labels": labels},
        "spec": {"ports": [{"name": name, "port": port} for name, port in ports.items()]},
    }


class RecordingStop(Stop):
    def __init__(self):
        super().__init__()
        self.pauses = []

    def sleep(self, seconds):
        if seconds > 0:
            self.pauses.append(seconds)
        super().sleep(seconds)


@dataclass
class Place:
    """Surroundings in which `routes` maps `host:port` to the address of a server on loopback."""

    output: dict = field(default_factory=dict)
    targets: dict = field(default_factory=dict)
    spans: list = field(default_factory=list)
    known_services: list = field(default_factory=list)
    secrets: dict = field(default_factory=dict)
    routes: dict = field(default_factory=dict)
    asked: list = field(default_factory=list)
    stop: Stop = field(default_factory=RecordingStop)
    timeout: MetricTimeouts = BRIEF

    def target(self, target):
        return self.targets[target.name]

    def pods(self):
        return self.spans

    def logs(self, container):
        return self.output.get(container, [])

    def services(self, selector):
        return [s for s in self.known_services if selector.matches(s["metadata"]["labels"])]

    def credential(self, source):
        return remember(self.secrets[source.block or source.secret_key_ref.key])

    def get(self, url, headers, timeout):
        self.asked.append(url)
        parsed = httpx.URL(url)
        if parsed.host == "127.0.0.1":
            return fetch(url, headers, timeout)
        if route := self.routes.get(parsed.netloc.decode()):
            return fetch(route + parsed.raw_path.decode(), headers, timeout)
        raise Unreachable("no such host")

    def collect(self, *metrics, window=WINDOW, timeout=None, **options):
        timeout = timeout or self.timeout
        experiment = experiment_with(*metrics, **options)
        return collect(experiment, trial_of(experiment), window, self, self.stop, timeout)

    def measure(self, metric, **options):
        (measurement,) = self.collect(metric, **options)
        return measurement


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes


class Stub(ThreadingHTTPServer):
    """Answers with its replies in turn, and repeats the last.

    A reply is `(status, body)`, `(status, body, headers)` or a function from a request to one.
    """

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = list(replies)
        self.requests = []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, sent)
        self.server.requests.append(request)
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        status, body, *headers = reply(request) if callable(reply) else reply
        self.send_response(status)
        for name, value in dict(*headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    do_POST = do_GET

    def log_message(self, *_):
        """Keep the test output quiet."""
