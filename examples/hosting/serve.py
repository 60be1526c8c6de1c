#!/usr/bin/env python3
"""Serves a scikit-learn model under SageMaker's container contract. Requests are rows of CSV."""

import json
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import joblib
import numpy as np

FILE = Path(os.environ.get("MODEL_FILE", "/opt/ml/model/model.joblib"))
if not FILE.is_file():
    sys.exit(f"there is no model at {FILE}")
MODEL = joblib.load(FILE)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200 if self.path == "/ping" else 404, {})

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            rows = np.loadtxt(body.decode().splitlines(), delimiter=",", ndmin=2)
            self.reply(200, {"model": FILE.stem, "predictions": MODEL.predict(rows).tolist()})
        except ValueError as error:
            self.reply(400, {"error": str(error)})

    def reply(self, status, document):
        body = f"{json.dumps(document)}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    daemon_threads = False  # so that closing waits for the requests under way


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with Server(("", int(os.environ.get("SAGEMAKER_BIND_TO_PORT", 8080))), Handler) as server:
    server.serve_forever()
