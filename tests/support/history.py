"""A real Prometheus that holds days of made-up cAdvisor series.

Its target serves every sample in the first scrape, oldest first and each with its own time, which
an empty Prometheus accepts.
"""

import json
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx

from tests.support.kube import eventually
from tests.support.ports import free_port

EVERY = 120


@dataclass
class Container:
    """One container's life. `cores` and `mib` are numbers, or functions of hours ago."""

    namespace: str
    pod: str
    cores: object
    mib: object
    name: str = "web"
    hours_ago: tuple = (24, 0)
    throttled: float = 0
    oom_killed: bool = False
    cluster: str = "here"


def exposition(containers):
    now, lines = int(time.time()), []
    used = [0] * len(containers)
    for age in range(round(max(c.hours_ago[0] for c in containers) * 3600), -1, -EVERY):
        for index, c in enumerate(containers):
            if not c.hours_ago[1] <= age / 3600 <= c.hours_ago[0]:
                continue
            cores, mib = (f(age / 3600) if callable(f) else f for f in (c.cores, c.mib))
            used[index] += cores * EVERY
            labels = (
                f'namespace="{c.namespace}",pod="{c.pod}",container="{c.name}",'
                f'cluster="{c.cluster}"'
            )
            values = {
                f"container_cpu_usage_seconds_total{{{labels}}}": used[index],
                f"container_memory_working_set_bytes{{{labels}}}": mib * 2**20,
            }
            if c.throttled:
                periods = (10**7 - age) * 10
                values[f"container_cpu_cfs_periods_total{{{labels}}}"] = periods
                values[f"container_cpu_cfs_throttled_periods_total{{{labels}}}"] = (
                    periods * c.throttled
                )
            if c.oom_killed:
                reason = "kube_pod_container_status_last_terminated_reason"
                values[f'{reason}{{{labels},reason="OOMKilled"}}'] = 1
            lines += (
                f"{series} {value} {(now - age) * 1000}\n" for series, value in values.items()
            )
    return "".join(lines).encode()


@contextmanager
def prometheus_with(containers):
    """Yields its URL."""
    bodies = [exposition(containers)]

    class Target(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(bodies.pop() if bodies else b"")

        def log_message(self, *arguments):
            pass

    address = f"127.0.0.1:{free_port()}"

    def loaded():
        with suppress(httpx.TransportError):
            url = f"http://{address}/api/v1/query?query=up==1"
            reply = httpx.get(url, trust_env=False)
            return reply.is_success and reply.json()["data"]["result"]

    with HTTPServer(("127.0.0.1", 0), Target) as target, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=target.serve_forever, daemon=True).start()
        job = {
            "job_name": "cadvisor",
            "scrape_interval": "2s" if len(bodies[0]) < 2e7 else "40s",
            "scrape_timeout": "2s" if len(bodies[0]) < 2e7 else "40s",
            "static_configs": [{"targets": [f"127.0.0.1:{target.server_port}"]}],
        }
        Path(folder, "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        command = ["prometheus", f"--web.listen-address={address}", "--log.level=error"]
        with subprocess.Popen([*command, "--config.file=prometheus.yml"], cwd=folder) as process:
            try:
                eventually(loaded, 150, every=0.3)
                yield f"http://{address}"
            finally:
                process.kill()
                target.shutdown()
