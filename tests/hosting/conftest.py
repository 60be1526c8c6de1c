import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hosting.support import OnKubernetes, OnSageMaker

SCRIPT = Path(__file__).parents[2] / "tools" / "hosting-images.sh"


@pytest.fixture(autouse=True)
def no_real_aws(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def load_images(cluster):
    """Loads a set of images once. Any cluster but our throwaway one must have them already."""
    state, loaded = Path(cluster).parent, set()

    def load(which):
        if which not in loaded and (state / ".test-cluster").exists():
            with (state / "hosting-images.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                settings = {"CLUSTER_STATE": str(state), "PYTHON": sys.executable}
                subprocess.run([SCRIPT, which], env=os.environ | settings, check=True)
        loaded.add(which)

    return load


@pytest.fixture
def requests(monkeypatch):
    """Every request that this process sends to the real API server."""
    from kubetrial.kube.client.transport import Transport

    sent, send = [], Transport.open

    def noted(transport, method, path, *arguments, **options):
        sent.append(f"{method} {path}")
        return send(transport, method, path, *arguments, **options)

    monkeypatch.setattr(Transport, "open", noted)
    return sent


@pytest.fixture
def kubernetes(kube, requests, load_images):
    load_images("proxy")
    return OnKubernetes(kube, requests, "kubernetes")


@pytest.fixture
def sagemaker(kube, requests):
    from tests.hosting.aws import stand_in

    with stand_in() as aws:
        yield OnSageMaker(kube, requests, aws)


@pytest.fixture(params=["sagemaker", "kubernetes"])
def world(request, kube):
    return request.getfixturevalue(request.param)
