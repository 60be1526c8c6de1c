"""`tune` on MediaWiki and MariaDB, under a load that edits pages: the real wiki stays as it was."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.command import kubetrial
from tests.support.node import on_node

WIKI = Path(__file__).parents[4] / "examples/wiki"


def checksums(kube):
    client = ("mariadb", "-h", "127.0.0.1", "-u", "wiki", "-pwiki-test-only", "wiki", "-BN")
    query = "checksum table page, revision, text, recentchanges, actor, objectcache"
    return kube("exec", "mariadb-0", "-c", "mariadb", "--", *client, "-e", query)


@pytest.fixture
def wiki(kube):
    on_node(kube, "true")
    state = {"CLUSTER_STATE": str(Path(kube.kubeconfig).parent)}
    subprocess.run([WIKI / "up.sh", kube.namespace], env=os.environ | state, check=True)
    yield kube
    volumes = [f"pv/{kube.namespace}-{claim}" for claim in ("wiki", "data-mariadb-0")]
    kube("delete", "--wait=false", *volumes)


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_the_edits_go_to_a_clone_of_the_database(wiki):
    before = checksums(wiki)
    load = ("--k6", WIKI / "load.js", "--duration=10", "--max-latency=20000")
    briefly = ("--budget=2", "--confirm=0", "--yes")

    done = kubetrial("tune", "deployment/wiki", "-n", wiki.namespace, *load, *briefly)

    assert "Cloned for each trial: mariadb (mysql)." in done.stdout + done.stderr
    baseline = json.loads(kubetrial("trial", "wiki", "1", "--json").stdout)
    assert baseline["loadReport"]["routes"]["edit"]["requests"] > 0
    assert baseline["values"]["errors_percent"] == 0
    assert checksums(wiki) == before
