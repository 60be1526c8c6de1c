"""`canary` on a real cluster: what it refuses, whom it does not mislead, and what it leaves."""

import signal
import time
from pathlib import Path

import pytest
import yaml

from kubetrial.cli import main
from kubetrial.errors import InputError
from kubetrial.flows import run_canary
from tests.delivery.canary import support
from tests.delivery.canary.support import leftovers, ready_endpoints
from tests.support import light
from tests.support import manifests as m
from tests.support.command import background, kubetrial
from tests.support.kube import eventually
from tests.support.services import load_images

CHANGE = ("--set=memory=64Mi",)
STACK = Path(__file__).parents[3] / "examples/stack"


def command(kube, *arguments, name="web"):
    return ["canary", f"deploy/{name}", "-n", kube.namespace, *arguments]


def app(**spec):
    deployment, service = light.app(cpu="50m")
    deployment["spec"] |= spec
    return deployment, service


def test_nothing_is_started_unasked_or_for_what_must_not_have_another_pod(kube, capsys):
    kube.apply(*app())

    def refusal(*arguments, code=2):
        assert main(arguments) == code
        return capsys.readouterr().err

    asked = kubetrial(*command(kube, *CHANGE), code=1).stderr
    assert "resources.limits.memory from 128Mi to 64Mi" in asked
    assert "about 33% of users' requests to Service web" in asked
    with pytest.raises(InputError, match=r"33% of users' requests.* agree with yes=True"):
        run_canary("deploy/web", kube.namespace, settings="memory=64Mi")
    assert "cannot try a change to the replicas" in refusal(*command(kube, "--set=replicas=3"))
    assert "have these settings already" in refusal(*command(kube, "--set=memory=128Mi"))
    for kind in ("statefulset", "daemonset", "job", "cronjob"):
        assert "cannot have a canary" in refusal("canary", f"{kind}/web", "-y")

    recreate = '{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}'
    kube("patch", "deploy/web", "--type=merge", "-p", recreate)
    assert "its strategy Recreate" in refusal(*command(kube, *CHANGE, "-y"))
    assert leftovers(kube) == []


@pytest.mark.usefixtures("prefect")
def test_the_pods_serve_unseen_by_the_workloads_controllers_and_idle_proves_nothing(kube):
    policy = m.core("NetworkPolicy", "web", spec={"podSelector": {"matchLabels": {"app": "web"}}})
    policy["spec"]["ingress"] = [{}]
    kube.apply(*app(), support.budget(), policy | {"apiVersion": "networking.k8s.io/v1"})
    before, original = kube.snapshot(), kube.get("deploy/web")

    with background(*command(kube, *CHANGE, "-y", "--for=10s")) as running:
        eventually(lambda: len(ready_endpoints(kube)) == 3, seconds=240, every=0.3)
        budget, twins = kube.get("pdb/web")["status"], kube.list("netpol", "-l", support.OURS)
        selected = kube.list("pods", "-l", "app=web")
        output = running.finish(1)

    assert (budget["currentHealthy"], budget["disruptionsAllowed"], len(selected)) == (1, 0, 1)
    assert [owner["kind"] for owner in twins[0]["metadata"]["ownerReferences"]] == ["Pod", "Pod"]
    assert "could not be proven. There was too little traffic" in output
    assert kube.get("deploy/web") == original
    eventually(lambda: not leftovers(kube), seconds=20, every=0.5)
    assert kube.snapshot() == before
    assert main(["resume", "web-canary"]) == 2


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_pod_that_cannot_start_gets_no_request_and_a_release_ends_a_canary(kube):
    kube.apply(*light.app(cpu="100m", mib=48))

    with support.time_in_service(kube) as times:
        verdict = run_canary("deploy/web", kube.namespace, settings="memory=24Mi", yes=True)
    assert verdict.outcome == "does not hold"
    assert "before it served" in verdict.summary
    assert times == {"control": [], "candidate": []}

    with background(*command(kube, "--set=memory=96Mi", "-y")) as running:
        eventually(lambda: len(ready_endpoints(kube)) == 3, seconds=240, every=0.3)
        assert "has a canary already" in kubetrial(*command(kube, *CHANGE, "-y"), code=2).stderr
        kube("set", "env", "deploy/web", "VERSION=2")
        assert "web was changed" in running.finish(1)


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_ctrl_c_takes_the_pods_out_of_service(kube):
    kube.apply(*app())

    with background(*command(kube, *CHANGE, "-y")) as running:
        eventually(lambda: len(ready_endpoints(kube)) == 3, seconds=240, every=0.3)
        running.signal(signal.SIGINT)
        running.finish(130)

    assert len(ready_endpoints(kube)) == 1
    eventually(lambda: not leftovers(kube), seconds=30, every=1)


PHASES = {
    "creating": lambda kube: kube.list("jobs"),
    "starting": lambda kube: len(kube.list("pods")) == 3,
    "serving": lambda kube: len(ready_endpoints(kube)) == 3,
    "leaving": lambda kube: len(ready_endpoints(kube)) < 3,
}


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("phase", PHASES)
def test_after_kill_9_nothing_is_left_and_the_original_is_untouched(kube, phase):
    kube.apply(*app(), support.budget())
    before, original = kube.snapshot(), kube.get("deploy/web")

    with background(*command(kube, *CHANGE, "-y", "--for=15s")) as running:
        if phase == "leaving":
            eventually(lambda: PHASES["serving"](kube), seconds=240, every=0.3)
        eventually(lambda: PHASES[phase](kube), seconds=240)
        running.kill()
    killed = time.monotonic()

    assert leftovers(kube)
    eventually(lambda: not leftovers(kube), seconds=300, every=2)
    print(f"FIGURES: nothing left {time.monotonic() - killed:.0f} s after a kill while {phase}")
    assert (kube.get("deploy/web"), kube.snapshot()) == (original, before)


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_celery_worker_that_gets_no_job_proves_nothing(kube):
    """It is busy while it starts, and then hears from the other workers through the broker."""
    load_images(kube, "redis", "jobs")
    broker = m.core("Secret", "credentials", stringData={"BROKER_URL": "redis://redis:6379/0"})
    redis = yaml.safe_load_all((STACK / "deploy/redis.yaml").read_text())
    kube.apply(broker, *redis, next(yaml.safe_load_all((STACK / "deploy/jobs.yaml").read_text())))

    change = ("--set=memory=512Mi", "--set=memory_limit=768Mi", "--for=60s", "-y")
    with background(*command(kube, *change, name="worker")) as running:
        assert "Nothing shows that the candidate did its share" in running.finish(1)


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_celery_canary_loses_and_doubles_no_job(kube):
    load_images(kube, "postgres", "redis", "jobs")
    objects = []
    for obj in yaml.safe_load_all(kube("kustomize", str(STACK / "deploy"))):
        if obj.get("spec", {}).pop("volumeClaimTemplates", None):
            obj["spec"]["template"]["spec"]["volumes"].append({"name": "data", "emptyDir": {}})
        if not obj["metadata"]["name"].startswith(("gitea", "digest")):
            objects.append(obj)
    kube.apply(*objects)

    def count(query):
        psql = 'PGPASSWORD=$PASSWORD psql -h 127.0.0.1 -U app jobs -Atc "$0"'
        return int(kube("exec", "postgres-0", "-c", "postgres", "--", "sh", "-c", psql, query))

    eventually(lambda: count("select count(*) from done"), seconds=120, every=2)
    change = ("--set=memory=512Mi", "--set=memory_limit=768Mi", "--for=60s", "-y", "--json")
    with background(*command(kube, *change, name="worker")) as running:
        output = running.finish(0, 1)  # its jobs are so light that the machine decides which
    kube("scale", "deploy/producer", "--replicas=0")
    eventually(lambda: not kube.list("pods", "-l", "app=producer"), every=1)
    unfinished = "select count(*) from enqueued where n not in (select n from done)"
    unfinished += " and n < (select max(n) from enqueued)"  # the producer may stop before it sends
    eventually(lambda: count(unfinished) == 0, seconds=90, every=2)

    by_side = [
        count(f"select count(*) from done where pod like '%-{side}-%'")
        for side in ("control", "candidate")
    ]
    print(f"FIGURES: {count('select count(*) from done')} jobs, {by_side} on the added pods")
    assert min(by_side) > 0
    assert count("select count(*) - count(distinct n) from started") == 0
    assert "covers memory and CPU only" in output
    assert "candidate received 0 kB" not in output
    assert leftovers(kube) == []
