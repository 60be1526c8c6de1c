"""The test chart, and servers on loopback that offer it as a repository or an OCI registry."""

import hashlib
import json
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CHART = Path(__file__).parents[1] / "trials" / "cluster" / "chart"

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def helm(*arguments):
    return subprocess.run(
        ["helm", *map(str, arguments)], capture_output=True, text=True, check=True
    ).stdout


def chart_task(**fields):
    values = [{"name": "size", "value": "{{ values.size }}"}]
    return {"name": "app", "helmChart": str(CHART), "helmValues": values} | fields


@contextmanager
def serving_charts(folder):
    """Version 1.0.0 of the chart, and a 2.0.0. Yields the server's host and port."""
    for version in ("1.0.0", "2.0.0"):
        helm("package", CHART, "--version", version, "-d", folder)
    helm("repo", "index", folder)
    files = {f"/{path.name}": path.read_bytes() for path in folder.iterdir()}

    def blob(content, kind):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        files[f"/v2/charts/web/blobs/{digest}"] = files[f"/v2/charts/web/manifests/{digest}"] = (
            content
        )
        return {
            "mediaType": f"application/vnd.cncf.helm.{kind}",
            "digest": digest,
            "size": len(content),
        }

    config = blob(
        json.dumps({"apiVersion": "v2", "name": "web", "version": "1.0.0"}).encode(),
        "config.v1+json",
    )
    layer = blob(files["/web-1.0.0.tgz"], "chart.content.v1.tar+gzip")
    manifest = json.dumps(
        {"schemaVersion": 2, "mediaType": _MANIFEST, "config": config, "layers": [layer]}
    ).encode()
    blob(manifest, "")
    files["/v2/charts/web/manifests/1.0.0"] = manifest

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header(
                "Content-Type",
                _MANIFEST if "/manifests/" in self.path else "application/octet-stream",
            )
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", f"sha256:{hashlib.sha256(body).hexdigest()}")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(files.get(self.path, b""))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
