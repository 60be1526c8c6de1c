"""`tune` on the example stack, with no option for its dependencies: production stays as it was."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.command import background, kubetrial
from tests.support.kube import eventually
from tests.support.node import on_node
from tests.trials.cluster.sandbox.support import sandboxed

STACK = Path(__file__).parents[4] / "examples/stack"
TUNINGS = {
    "deployment/gitea": ("--k6", STACK / "load/gitea.js", "--max-latency=20000"),
    "deployment/worker": ("--job", STACK / "load/worker-job.yaml", "--max-latency=20000"),
    "cronjob/digest": ("--max-slowdown=1000",),
}
_TABLES = ("issue", "comment", "attachment", "access_token", "action", "version")
_FOREIGN_WORK = """
select pod from (select pod from started union select pod from mails) work
where pod not in ('{worker}') and pod !~ '^digest-[0-9]{{8}}-'
"""
_LOST_OR_DOUBLED = """
select n from enqueued where at < now() - interval '60 s'
and (select count(*) from done where done.n = enqueued.n) != 1
"""


def sql(kube, database, query):
    url = f"postgresql://app:test-only@localhost/{database}"
    return kube("exec", "postgres-0", "-c", "postgres", "--", "psql", url, "-XAtc", query).split()


def rows_and_files(kube):
    counts = [sql(kube, "gitea", f"select count(*) from {table}") for table in _TABLES]
    files = "cd /data/data; find attachments gitea-repositories -type f | sort | xargs md5sum"
    return counts, kube("exec", "deploy/gitea", "-c", "gitea", "--", "sh", "-c", files)


@pytest.fixture
def stack(kube):
    """The stack, which is checked to be unharmed when the test is over."""
    on_node(kube, "true")
    state = {"CLUSTER_STATE": str(Path(kube.kubeconfig).parent)}
    subprocess.run([STACK / "up.sh", kube.namespace], env=os.environ | state, check=True)
    before = rows_and_files(kube)
    yield kube
    volumes = [f"pv/{kube.namespace}-{claim}" for claim in ("gitea", "data-postgres-0")]
    kube("delete", "--wait=false", *volumes)
    (worker,) = kube.list("pods", "-l", "app=worker")
    assert rows_and_files(kube) == before
    assert sql(kube, "jobs", _FOREIGN_WORK.format(worker=worker["metadata"]["name"])) == []
    assert sql(kube, "jobs", _LOST_OR_DOUBLED) == []


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("workload", TUNINGS)
def test_tune_gives_an_answer_and_changes_no_row_file_job_or_mail(stack, workload):
    briefly = ("--budget=2", "--confirm=0", "--yes", "--json")

    done = kubetrial("tune", workload, "-n", stack.namespace, *TUNINGS[workload], *briefly)

    assert json.loads(done.stdout)["recommendation"]
    assert "Cloned for each trial: postgres (postgresql), redis (redis)." in done.stdout


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_killed_tune_of_the_worker_takes_no_job_and_leaves_nothing(stack):
    tune = ("tune", "deployment/worker", "-n", stack.namespace, *TUNINGS["deployment/worker"])

    with background(*tune, "--yes") as running:
        eventually(lambda: len(sandboxed(stack)) >= 4, 400, every=2)
        running.kill()

    kinds = "all,secrets,configmaps,leases,networkpolicies"
    eventually(lambda: not stack.list(kinds, "-l", "kubetrial.dev/owner"), 300, every=10)
