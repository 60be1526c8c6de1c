"""A real Gitea is tuned from its own log, and the answer is put to work that the run never saw."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.command import kubetrial
from tests.support.kube import eventually
from tests.support.services import ROOT

STACK = ROOT / "examples/stack"
LOGIN = "boss:test-only"


def run(kube, *command):
    environment = {"KUBECONFIG": kube.kubeconfig, "CLUSTER_STATE": Path(kube.kubeconfig).parent}
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def on_node(kube, *command):
    return run(kube, ROOT / "tools/cluster.sh", "exec", *command)


@pytest.fixture
def gitea(kube):
    """The address of the stack's Gitea."""
    volumes = [f"pv/{kube.namespace}-{claim}" for claim in ("gitea", "data-postgres-0")]
    try:
        run(kube, STACK / "up.sh", kube.namespace)
        yield f"{kube.get('service/gitea')['spec']['clusterIP']}:3000"
    finally:
        kube("delete", "--wait=false", "--ignore-not-found", *volumes)


def work(kube, address, *variables):
    """Developers' traffic, which fails if over 1% of its requests do."""
    settings = [f"--env={variable}" for variable in (f"BASE_URL=http://{address}", *variables)]
    on_node(kube, "k6", "run", "--quiet", "--no-usage-report", *settings, STACK / "load/gitea.js")


def push(kube, address, folder):
    git = ("git", "-C", folder, "-c", "http.proxy=", "-c", "user.name=a", "-c", "user.email=a@a")
    on_node(kube, *git, "clone", f"http://{LOGIN}@{address}/boss/lib.git", ".")
    (folder / "notes.txt").write_bytes(base64.encodebytes(os.urandom(2**20)))
    for step in (("add", "."), ("commit", "-m", "Add notes"), ("push", "origin", "main")):
        on_node(kube, *git, *step)


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.timeout(3600)
@pytest.mark.usefixtures("prefect")
def test_the_answer_holds_under_later_traffic_and_survives_a_push(kube, gitea, tmp_path):
    work(kube, gitea, "LENGTH=300s", "PER_SECOND=4")
    where = ("deployment/gitea", "-n", kube.namespace)

    result = json.loads(kubetrial("tune", *where, "--yes", "--json").stdout)

    assert result["verdict"]["proven"], result["verdict"]
    assert result["monthlySaving"]["mean"] > 0
    assert "POST /user/login" in " ".join(result["verdict"]["gaps"])
    kubetrial("promote", "gitea", "-n", kube.namespace, "--apply", "--yes")
    kube("rollout", "status", "deploy/gitea", "--timeout=300s")
    eventually(lambda: len(kube.list("pods", "-l", "app=gitea")) == 1)

    work(kube, gitea, "LENGTH=90s", "PER_SECOND=4", "BIG=1")
    (tmp_path / "clone").mkdir()
    push(kube, gitea, tmp_path / "clone")
    (pod,) = kube.list("pods", "-l", "app=gitea")
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
