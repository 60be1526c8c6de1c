"""A real Gitea is tuned from its own log, and the answer is put to work that the run never saw.

With `-s`, it prints figures.
"""

import json
import time

import pytest

from benchmarks.applications import APPLICATIONS
from tests.support.command import kubetrial

GITEA = APPLICATIONS["gitea"]


@pytest.fixture
def stack(kube):
    volumes = [f"pv/{kube.namespace}-{claim}" for claim in ("gitea", "data-postgres-0")]
    try:
        GITEA.deploy(kube)
        # A new pod's log lacks the burst of seeding, which two cores cannot serve in four copies.
        kube("rollout", "restart", "deploy/gitea")
        kube.await_new_pod("gitea", timeout=300)
        yield
    finally:
        kube("delete", "--wait=false", "--ignore-not-found", *volumes)


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.usefixtures("prefect", "stack")
def test_the_answer_holds_under_later_traffic_and_survives_a_push(kube):
    GITEA.serve_users(kube, 180)
    where, began = ("-n", kube.namespace), time.monotonic()

    result = json.loads(kubetrial("tune", "deployment/gitea", *where, "--yes", "--json").stdout)

    print(f"FIGURES: {(time.monotonic() - began) / 60:.1f} minutes, {result['verdict']['summary']}")
    assert result["verdict"]["proven"], result["verdict"]
    assert result["monthlySaving"]["mean"] > 0
    assert "POST /user/login" in " ".join(result["verdict"]["gaps"])
    kubetrial("promote", "gitea", *where, "--apply", "--yes", "--for=0")
    kube.await_new_pod("gitea", timeout=300)

    GITEA.serve_users(kube, 60)  # which fails if over 1% of its requests do
    assert GITEA.survives_rare_work(kube)
