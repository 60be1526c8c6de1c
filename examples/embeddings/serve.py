#!/usr/bin/env python3
"""Serves sentence embeddings with ONNX Runtime, under SageMaker's container contract.

A request is lines of text, and the reply has a unit vector for each. gunicorn runs
SAGEMAKER_MODEL_SERVER_WORKERS processes, and each gives THREADS threads to one request at a time.
"""

import json
import os
from pathlib import Path

import numpy as np
from gunicorn.app.base import BaseApplication
from tokenizers import Tokenizer

FOLDER = Path(os.environ.get("MODEL_FOLDER", "/opt/ml/model"))
MOST_TOKENS = 256


class Embedder:
    """The WSGI application of one worker, with its own copy of the model."""

    def __init__(self):
        import onnxruntime  # not before gunicorn forks, as it starts a thread

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("THREADS", 1))
        self.session = onnxruntime.InferenceSession(FOLDER / "onnx/model.onnx", options)
        self.tokenizer = Tokenizer.from_file(str(FOLDER / "tokenizer.json"))
        self.tokenizer.enable_truncation(MOST_TOKENS)
        self.tokenizer.enable_padding()

    def embed(self, texts):
        encodings = self.tokenizer.encode_batch(texts)
        ids = np.array([each.ids for each in encodings])
        mask = np.array([each.attention_mask for each in encodings])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = (self.session.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).round(6).tolist()

    def __call__(self, request, start_response):
        status, document = "404 Not Found", {}
        if request["PATH_INFO"] == "/ping":
            status = "200 OK"
        elif request["PATH_INFO"] == "/invocations":
            status, document = "400 Bad Request", {"error": "send at least one line of text"}
            if texts := request["wsgi.input"].read().decode(errors="replace").splitlines():
                status, document = "200 OK", {"embeddings": self.embed(texts)}
        body = f"{json.dumps(document)}\n".encode()
        start_response(
            status, [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        )
        return [body]


class Server(BaseApplication):
    """gunicorn, set up from the environment."""

    def load_config(self):
        self.cfg.set("bind", f"0.0.0.0:{os.environ.get('SAGEMAKER_BIND_TO_PORT', 8080)}")
        self.cfg.set("workers", int(os.environ.get("SAGEMAKER_MODEL_SERVER_WORKERS", 1)))
        self.cfg.set("timeout", 120)

    def load(self):
        return Embedder()


Server().run()
