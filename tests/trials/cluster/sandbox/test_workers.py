"""`scan` and `tune` on the example stack's workloads that serve no HTTP, with no load given."""

import json
import shlex

import pytest
import yaml

from tests.support import manifests as m
from tests.support import services
from tests.support.command import kubetrial, trials
from tests.support.kube import eventually
from tests.trials.cluster.sandbox.test_stack import STACK, stack  # noqa: F401

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("prefect")]

BRIEFLY = ("--budget=2", "--confirm=0", "--duration=10", "--max-latency=60000", "--yes", "--json")
_BROWSE = """
import time, urllib.request
for number in range(120):
    urllib.request.urlopen("http://gitea:3000" + ("/", "/explore/repos")[number % 2]).read()
    time.sleep(0.2)
"""


@pytest.fixture
def used_stack(stack):  # noqa: F811
    """The stack, with some visits in Gitea's log."""
    stack("exec", "deploy/worker", "--", "python3", "-c", _BROWSE)
    return stack


def test_each_command_of_a_scan_runs_and_the_fleet_says_what_the_others_need(used_stack):
    where = ("-n", used_stack.namespace)
    rows = {row["name"]: row for row in json.loads(kubetrial("scan", *where, "--json").stdout)}
    assert {name for name in rows if rows[name]["command"]} == {"gitea", "postgres", "digest"}
    for row in filter(lambda row: row["command"], rows.values()):
        kubetrial("init", *shlex.split(row["command"])[2:])
    assert "give a Job that enqueues some with --job" in rows["worker"]["reason"]
    assert "is a redis server" in rows["redis"]["reason"]

    report = json.loads(kubetrial("tune", "--top=3", *where, *BRIEFLY).stdout)

    states = {each["name"]: each["state"] for each in report["workloads"]}
    assert (states["gitea"], states["postgres"]) == ("tuned", "tuned")
    skipped = [each for each in report["workloads"] if each["state"] == "skipped"]
    assert all(each["reason"] for each in skipped)


def test_a_worker_is_tuned_on_a_backlog_that_production_keeps(kube):
    """The live worker is told to stop taking jobs, which its copy does not know."""
    services.load_images(kube, "redis", "jobs")
    deployed = [
        *yaml.safe_load_all((STACK / "deploy/redis.yaml").read_text()),
        next(yaml.safe_load_all((STACK / "deploy/jobs.yaml").read_text())),
    ]
    broker = m.core("Secret", "credentials", stringData={"BROKER_URL": "redis://redis:6379/0"})
    kube.apply(broker, *deployed)
    in_worker = ("exec", "deploy/worker", "--", "python3", "-c")
    stop = "import tasks; print(tasks.app.control.cancel_consumer('celery', reply=True, timeout=5))"
    eventually(lambda: "ok" in kube(*in_worker, stop), 180)
    kube(*in_worker, "import tasks\nfor _ in range(3000): tasks.probe.delay()")
    length = ("exec", "deploy/redis", "--", "redis-cli", "llen", "celery")
    assert kube(*length) == "3000\n"

    options = ("--budget=1", "--confirm=0", "--duration=10", "--yes")
    kubetrial("tune", "deploy/worker", "-n", kube.namespace, *options)

    assert trials("worker")[0]["values"]["jobs_per_second"] > 1
    assert kube(*length) == "3000\n"
