"""From five services in a cluster to a diff that deploys, with no YAML written by hand.

It needs nearly all of a node with two cores. `-s` shows each command's output and the diff.
"""

import json
import shutil
import subprocess

import pytest

from kubetrial.workloads.reservation import reserved
from tests.support import services
from tests.support.command import COMMAND

# Loads this short give a p95 that varies by more than the default bound of 20% allows.
BRIEFLY = ("--duration=5", "--env=WARM_UP_SECONDS=2", "--max-latency=500", "--budget=3")


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.usefixtures("prefect")
def test_scan_tune_and_promote_give_a_diff_that_deploys_cleanly(kube, tmp_path):
    repo, where = shutil.copytree(services.SERVICES, tmp_path / "repo"), ("-n", kube.namespace)

    def call(*command):
        done = subprocess.run(command, cwd=repo, stdout=subprocess.PIPE, text=True, check=False)
        print(done.stdout)
        assert done.returncode == 0, command
        return done.stdout

    def deploy():
        """What each workload reserves in all, once it is ready."""
        call("helm", "upgrade", "--install", "orders", "jvm/chart", *where)
        call("kubectl", "apply", *where, "-k", "gunicorn/production")
        for folder in ("go", "node", "postgres"):
            call("kubectl", "apply", *where, "-f", f"{folder}/app.yaml")
        kube("wait", "deploy/invoices", "--for=jsonpath={.spec.replicas}=2", "--timeout=60s")  # HPA
        for workload in services.WORKLOADS.values():
            kube("rollout", "status", workload, "--timeout=300s")
        return {each["metadata"]["name"]: monthly_cost(each) for each in kube.list("deploy,sts")}

    services.load_images(kube, *services.WORKLOADS)
    call("git", "init", "--quiet")
    call("git", "add", ".")
    before = deploy()

    ranked = json.loads(call(*COMMAND, "scan", *where, "--json"))
    report = json.loads(
        call(*COMMAND, "tune", "--top=3", *where, *BRIEFLY, "--lower-limits", "--yes", "--json")
    )
    written = json.loads(call(*COMMAND, "promote", "--write", ".", "--json"))
    call("git", "diff")
    changed = call("git", "ls-files", "--modified", "--others").split()
    after = deploy()

    assert {each["name"] for each in ranked if each["tunable"]} == before.keys()
    assert [each["state"] for each in report["workloads"]] == ["tuned"] * 3
    savings = {each["name"]: each["provenSaving"] for each in report["workloads"] if each["proven"]}
    assert savings, "nothing was proven"
    assert sorted(changed) == sorted(written["files"])
    assert not any("base/" in file for file in changed)
    for name in before:
        assert before[name] - after[name] == pytest.approx(savings.get(name, 0), abs=0.01)
    statuses = [s for pod in kube.list("pods") for s in pod["status"].get("containerStatuses", ())]
    assert not any(status["restartCount"] for status in statuses)


def monthly_cost(workload):
    cpu, memory = reserved(workload["spec"]["template"]["spec"])
    return workload["spec"]["replicas"] * (17 * cpu / 1000 + 3 * memory / 1024)
