"""A real Gitea is tuned from its own log, and the answer is put to work that the run never saw."""

import json

import pytest

from benchmarks.applications import APPLICATIONS
from tests.support.command import kubetrial
from tests.support.kube import eventually

GITEA = APPLICATIONS["gitea"]


@pytest.fixture
def stack(kube):
    volumes = [f"pv/{kube.namespace}-{claim}" for claim in ("gitea", "data-postgres-0")]
    try:
        GITEA.deploy(kube)
        yield
    finally:
        kube("delete", "--wait=false", "--ignore-not-found", *volumes)


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.usefixtures("prefect", "stack")
def test_the_answer_holds_under_later_traffic_and_survives_a_push(kube):
    GITEA.serve_users(kube, 180)
    where = ("-n", kube.namespace)

    result = json.loads(kubetrial("tune", "deployment/gitea", *where, "--yes", "--json").stdout)

    assert result["verdict"]["proven"], result["verdict"]
    assert result["monthlySaving"]["mean"] > 0
    assert "POST /user/login" in " ".join(result["verdict"]["gaps"])
    kubetrial("promote", "gitea", *where, "--apply", "--yes", "--for=0")
    kube("rollout", "status", "deploy/gitea", "--timeout=300s")
    eventually(lambda: len(kube.list("pods", "-l", "app=gitea")) == 1)

    GITEA.serve_users(kube, 60)  # which fails if over 1% of its requests do
    assert GITEA.survives_rare_work(kube)
