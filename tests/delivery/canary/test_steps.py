"""Which change a canary tries, and what its result is then good for, on a real cluster."""

import json

import pytest

from kubetrial.delivery.canary.options import CanaryOptions
from kubetrial.delivery.canary.steps import Canary, CanaryRequest
from kubetrial.errors import InputError
from kubetrial.experiments.tuning.steps import Proposal, Tuning, TuningRequest
from kubetrial.waiting import Stop
from tests.delivery.canary import support
from tests.support import light
from tests.support import manifests as m
from tests.support.command import kubetrial
from tests.support.kube import eventually

USERS = """
trap 'exit 0' TERM
padding="X-Padding: $(printf %02000d 0)"
for i in $(seq 6000); do
  timeout 2 wget -qO /dev/null --header "$padding" "http://$WEB_SERVICE_HOST/"; sleep 0.05
done
"""
POLLING = """
trap 'exit 0' TERM
for i in $(seq 600); do
  timeout 2 wget -qO /dev/null "http://$BROKER_SERVICE_HOST/backlog"; sleep 1
done
"""


def canary_of(kube, *settings, source=None):
    proposal = Proposal(settings, source) if settings or source else None
    options = CanaryOptions(length="15s")
    return Canary(
        CanaryRequest(
            workload="deploy/web", namespace=kube.namespace, proposal=proposal, options=options
        )
    )


def resources_of(canary):
    return canary.change.after.template["spec"]["containers"][0]["resources"]


def test_with_no_change_given_it_tries_what_the_usage_implies(kube):
    sizes = {"requests": {"cpu": "10m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}}
    deployment, service = light.app(mib=40)
    deployment["spec"]["template"]["spec"]["containers"][0]["resources"] = sizes
    kube.apply(deployment, service)

    canary = canary_of(kube)

    assert 46 <= int(resources_of(canary)["requests"]["memory"].removesuffix("Mi")) <= 60
    assert resources_of(canary)["limits"] == {"memory": "512Mi"}
    assert "what the live pods' usage implies" in canary.plan[0]


@pytest.mark.long
def test_a_claim_for_one_node_is_refused(kube):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    deployment, _ = light.app(cpu="10m")
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    deployment["spec"]["template"]["spec"]["volumes"] = [volume]
    kube.apply(m.core("PersistentVolumeClaim", "data", spec=claim))
    kube("create", "-f", "-", stdin=json.dumps(deployment))

    with pytest.raises(InputError, match="its claim data is ReadWriteOnce"):
        canary_of(kube, "memory=64Mi").workload  # noqa: B018


@pytest.mark.long
def test_a_pass_supports_its_limits_for_that_version_alone(kube):
    kube.apply(*light.app(cpu="100m"), support.budget())
    users = {"command": ["sh", "-c", USERS], "readinessProbe": None}
    kube.apply(m.workload(name="users", container=users))

    def supported_limits():
        tuning = Tuning(TuningRequest(workload="deploy/web", namespace=kube.namespace))
        return [pod["containers"][0]["resources"]["limits"] for pod in tuning.canaried_pods]

    canary = canary_of(kube, "memory=64Mi")
    canary.run(Stop(), print)

    assert canary.verdict().summary.startswith("Memory and CPU held")
    assert supported_limits() == [{"cpu": "100m", "memory": "64Mi"}]
    kube("set", "env", "deploy/web", "VERSION=2")
    assert supported_limits() == []


@pytest.mark.long
@pytest.mark.parametrize("has_service", [False, True])
def test_a_pod_that_only_polls_a_broker_proves_nothing(kube, has_service):
    deployment, service = light.app(cpu="100m")
    poller = {"name": "poller", "image": m.BUSYBOX, "command": ["sh", "-c", POLLING]}
    deployment["spec"]["template"]["spec"]["containers"].append(poller)
    kube.apply(*light.app("broker", cpu="100m"))
    kube("exec", "deploy/broker", "--", "sh", "-c", "printf %02000d 0 > /tmp/www/backlog")
    kube.apply(deployment, *([service] if has_service else []))

    canary = canary_of(kube, "memory=64Mi")
    canary.run(Stop(), print)

    assert canary.verdict().outcome == "could not be proven"
    assert "Nothing shows that the candidate did its share" in canary.verdict().summary


@pytest.mark.long
def test_after_an_autoscaler_has_given_up_a_pod_ours_leave_one_at_a_time(kube):
    deployment, service = light.app(cpu="50m")
    deployment["spec"]["replicas"] = 2
    kube.apply(deployment, service)
    kube("autoscale", "deploy/web", "--min=1", "--max=2")

    def scale_down(line):
        if "are in service" in line:
            assert len(kube.list("pods", "-l", "app=web")) == 2
            kube("scale", "deploy/web", "--replicas=1")

    with support.time_in_service(kube) as times:
        canary_of(kube, "memory=64Mi").run(Stop(), scale_down)

    assert times["control"][1] - times["candidate"][1] > 90


@pytest.mark.long
def test_only_the_candidate_reads_a_changed_config_map(kube):
    deployment, service = light.app(cpu="50m")
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    container |= {"env": [], "envFrom": [{"configMapRef": {"name": "web"}}]}
    kube.apply(m.core("ConfigMap", "web", data={"MIB": "1"}), deployment, service)
    greedy = json.dumps(m.core("ConfigMap", "web", data={"MIB": "200"}), indent=1)

    canary = canary_of(kube, source=greedy)
    canary.run(Stop(), print)

    assert canary.verdict().outcome == "does not hold"
    assert kube.get("cm/web")["data"] == {"MIB": "1"}
    eventually(lambda: not support.leftovers(kube), seconds=30, every=1)


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_with_no_change_given_it_prefers_the_answer_of_tune(kube, tmp_path):
    kube.apply(*light.app(cpu="100m"))
    tune = ("tune", "deploy/web", "-n", kube.namespace, "--job", light.load_file(tmp_path))
    done = kubetrial(
        *tune, "--lower-limits", "--budget=3", "--parallel=1", "--confirm=2", "-y", "--json"
    )
    answer = json.loads(done.stdout)["recommendation"]["assignments"]

    canary = canary_of(kube)

    assert resources_of(canary)["requests"]["memory"] == f"{answer['memory']}Mi"
    assert "the answer of `tune`" in canary.plan[0]
