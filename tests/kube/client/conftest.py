import json
import os

import pytest

from kubetrial.kube.client.api import Api
from kubetrial.kube.client.kubeconfig import Kubeconfig
from tests.support import manifests as m
from tests.support.kube import Kube
from tests.support.proxy import faulty_api, write_kubeconfig


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def web(cluster):
    """A namespace that serves `http://web/`, for tests that change nothing in it."""
    kube = Kube.create(cluster)
    kube.apply(m.workload(), m.service())
    yield kube
    kube.dispose()


@pytest.fixture
def kubeconfig(web, tmp_path):
    """Writes the test cluster's kubeconfig with changes, and returns its path."""

    def write(user=None, more=None, **cluster):
        config = json.loads(web("config", "view", "--flatten", "--minify", "-o", "json"))
        entry = config["users"][0]
        entry["user"] = (entry["user"] if user is None else user) | (more or {})
        config["clusters"][0]["cluster"] |= cluster
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        return str(tmp_path / "kubeconfig")

    return write


@pytest.fixture
def connect():
    return lambda paths, timeout=2: Api.connect(Kubeconfig.load(paths=paths)).but(timeout=timeout)


@pytest.fixture
def proxy(cluster, tmp_path):
    """A faulty path to the API server, with a `kubeconfig` that leads through it."""
    with faulty_api(cluster) as faulty:
        faulty.kubeconfig = write_kubeconfig(tmp_path / "through-proxy", faulty.url, token="")
        yield faulty
