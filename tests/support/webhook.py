"""A mutating admission webhook for one namespace, which stands in for a VPA, Autopilot or a mesh.

The server is this file, run on the test cluster's node, where the API server finds it on loopback.
"""

import base64
import json
import os
import secrets
import ssl
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

GROUPS = {"pods": "", "deployments": "apps"}


@contextmanager
def mutating_webhook(kube, resource, operations, **labels):
    """Applies a JSON patch to each object with these labels that is written in the namespace."""
    from tests.support.kube import eventually

    name = f"{kube.namespace}-{secrets.token_hex(2)}"
    cluster = Path(__file__).parents[2] / "tools/cluster.sh"
    with subprocess.Popen(
        [cluster, "exec", sys.executable, "-P", __file__, json.dumps(operations)],
        env=os.environ | {"CLUSTER_STATE": str(Path(kube.kubeconfig).parent)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as server:
        client = json.loads(server.stdout.readline())
        verbs = ["CREATE"] if resource == "pods" else ["CREATE", "UPDATE"]
        common = {
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
        }
        mutate = {
            "name": "mutate.example.com",
            "clientConfig": client,
            "objectSelector": {"matchLabels": labels},
            "rules": [rule(GROUPS[resource], resource, verbs)],
        }
        probe = {
            "name": "probe.example.com",
            "clientConfig": client,
            "objectSelector": {"matchLabels": {"probe": name}},
            "rules": [rule("", "configmaps", ["CREATE"])],
        }
        kube.apply_cluster_wide(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "MutatingWebhookConfiguration",
                "metadata": {"name": name},
                "webhooks": [common | mutate, common | probe],
            }
        )
        metadata = {"name": name, "labels": {"probe": name}}
        sample = json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
        try:
            command = ("create", "--dry-run=server", "-o=json", "-f=-")
            eventually(lambda: "answered" in kube(*command, stdin=sample))
            yield
        finally:
            kube("delete", f"mutatingwebhookconfiguration/{name}")


def rule(group, resource, verbs):
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": [resource],
        "operations": verbs,
    }


class Handler(BaseHTTPRequestHandler):
    """Admits every object, with the patch."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request, patch = review.pop("request"), sys.argv[1]
        if request["kind"]["kind"] == "ConfigMap":
            patch = json.dumps([{"op": "add", "path": "/data", "value": {"answered": "yes"}}])
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = base64.b64encode(patch.encode()).decode()
        body = json.dumps(review | {"response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def serve():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        request = (
            "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=hook "
            "-addext subjectAltName=IP:127.0.0.1 -keyout key -out crt"
        )
        subprocess.run(request.split(), cwd=folder, capture_output=True, check=True)
        context.load_cert_chain(f"{folder}/crt", f"{folder}/key")
        bundle = base64.b64encode(Path(folder, "crt").read_bytes()).decode()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"https://127.0.0.1:{server.server_port}"
    print(json.dumps({"url": url, "caBundle": bundle}), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    serve()
