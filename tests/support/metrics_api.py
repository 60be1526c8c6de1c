"""A stand-in for metrics-server, which serves the kubelet's real figures for pods.

HPAs and `kubectl top pods` work inside `with metrics_api(kubeconfig):`. The server is this file,
run on the test cluster's node. It registers itself, and unregisters when its standard input
closes, so not even a killed test leaves an APIService behind that would block namespace deletion.
"""

import fcntl
import json
import os
import re
import select
import ssl
import subprocess
import sys
import tempfile
import threading
from collections import deque
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

GROUP, VERSION = "metrics.k8s.io", "v1beta1"
API = f"{GROUP}/{VERSION}"
SCRAPE_SECONDS, SCRAPES_KEPT = 5, 3
PODS = re.compile(rf"/apis/{API}(?:/namespaces/([^/]+))?/pods(?:/([^/]+))?")


@contextmanager
def metrics_api(kubeconfig):
    """Serves the API in a cluster of tools/cluster.sh. Users of the same cluster take turns."""
    state = Path(kubeconfig).parent
    cluster = Path(__file__).parents[2] / "tools/cluster.sh"
    with (state / "metrics-api.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with subprocess.Popen(
            [cluster, "exec", sys.executable, "-P", __file__],
            env=os.environ | {"CLUSTER_STATE": str(state)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C must not reach it before it has unregistered.
        ) as server:
            assert server.stdout.readline() == b"available\n", "the metrics API did not start"
            yield


def kubectl(*arguments, stdin=None):
    command = ["kubectl", "--namespace=kube-system", *arguments]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def scrape():
    """Each container's counters, by its pod's uid and its own name."""
    summary = kubectl("get", "--raw", "/api/v1/nodes/node/proxy/stats/summary")
    return {
        (pod["podRef"]["uid"], container["name"]): container
        for pod in json.loads(summary)["pods"]
        for container in pod.get("containers") or ()
        if "usageCoreNanoSeconds" in container.get("cpu", ()) and "memory" in container
    }


def pod_metrics(pod, scrapes):
    """As metrics-server does, it gives none until every container has been seen twice."""
    containers = []
    for key, last in scrapes[-1].items():
        if key[0] != pod["metadata"]["uid"]:
            continue
        first = next(
            s[key] for s in scrapes if s.get(key, {}).get("startTime") == last["startTime"]
        )
        start, end = (datetime.fromisoformat(sample["cpu"]["time"]) for sample in (first, last))
        seconds = (end - start).total_seconds()
        if not seconds:
            return None
        used = last["cpu"]["usageCoreNanoSeconds"] - first["cpu"]["usageCoreNanoSeconds"]
        memory = last["memory"].get("workingSetBytes", 0)
        usage = {"cpu": f"{round(used / seconds)}n", "memory": f"{memory // 1024}Ki"}
        containers.append({"name": last["name"], "usage": usage})
    if not containers:
        return None
    return {
        "apiVersion": API,
        "kind": "PodMetrics",
        "metadata": {key: pod["metadata"].get(key) for key in ("name", "namespace", "labels")},
        "timestamp": last["cpu"]["time"],
        "window": f"{seconds}s",
        "containers": containers,
    }


def answer(url, scrapes):
    if url.path == f"/apis/{API}":
        pods = {"name": "pods", "kind": "PodMetrics", "namespaced": True, "verbs": ["get", "list"]}
        return {"kind": "APIResourceList", "groupVersion": API, "resources": [pods]}
    if not (match := PODS.fullmatch(url.path)):
        return None
    namespace, name = match.groups()
    pods = kubectl(
        "get",
        "pods",
        "--output=json",
        f"--namespace={namespace}" if namespace else "--all-namespaces",
        f"--selector={parse_qs(url.query).get('labelSelector', [''])[0]}",
    )
    items = [found for pod in json.loads(pods)["items"] if (found := pod_metrics(pod, scrapes))]
    if name:
        return next((item for item in items if item["metadata"]["name"] == name), None)
    return {"apiVersion": API, "kind": "PodMetricsList", "metadata": {}, "items": items}


class Handler(BaseHTTPRequestHandler):
    """Answers the API server's requests from the latest scrapes."""

    def do_GET(self):
        found = answer(urlsplit(self.path), list(self.server.scrapes))
        missing = {"apiVersion": "v1", "kind": "Status", "reason": "NotFound", "code": 404}
        self.send_response(200 if found else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(found or missing | {"status": "Failure"}).encode())

    def log_message(self, *arguments):
        pass


def tls_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=metrics -keyout key -out crt"
        subprocess.run(request.split(), cwd=folder, capture_output=True, check=True)
        context.load_cert_chain(f"{folder}/crt", f"{folder}/key")
    return context


def registration(port):
    """The API server shares the node's network, so it finds this server on loopback."""
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "metrics-api"},
        "spec": {"type": "ExternalName", "externalName": "127.0.0.1"},
    }
    api_service = {
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": f"{VERSION}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "version": VERSION,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "insecureSkipTLSVerify": True,
            "service": {"namespace": "kube-system", "name": "metrics-api", "port": port},
        },
    }
    return json.dumps(
        {"apiVersion": "v1", "kind": "List", "items": [service, api_service]}
    ).encode()


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = tls_context().wrap_socket(server.socket, server_side=True)
    server.scrapes = deque([scrape()], maxlen=SCRAPES_KEPT)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    objects = registration(server.server_port)
    try:
        kubectl("apply", "--filename=-", stdin=objects)
        kubectl(
            "wait", f"apiservice/{VERSION}.{GROUP}", "--for=condition=Available", "--timeout=2m"
        )
        print("available", flush=True)
        while not select.select([sys.stdin], [], [], SCRAPE_SECONDS)[0]:
            server.scrapes.append(scrape())
    finally:
        kubectl("delete", "--ignore-not-found", "--filename=-", stdin=objects)


if __name__ == "__main__":
    serve()
