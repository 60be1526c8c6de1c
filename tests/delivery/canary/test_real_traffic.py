"""`canary` on a real cluster, while users keep calling. With `-s`, they print figures."""

import json
import time

import pytest
import yaml

from kubetrial.cli import main
from tests.delivery.canary import support
from tests.delivery.canary.support import leftovers, requests_of_users, time_in_service
from tests.support.command import kubetrial

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("prefect")]


def canary(kube, *arguments, **options):
    done = kubetrial("canary", "deploy/web", "-n", kube.namespace, "-y", *arguments, **options)
    print(done.stdout, done.stderr)
    return done


def lost_since(kube, earlier):
    time.sleep(6)  # a request that is under way has 5 s
    return requests_of_users(kube)["lost"] - earlier["lost"]


@pytest.mark.alone  # on a starved node, a request may take so long that it counts as lost
@pytest.mark.parametrize(("tells", "has_budget"), [("metrics", False), ("log", True)])
def test_a_sound_size_holds_loses_no_request_and_can_be_promoted(kube, tmp_path, tells, has_budget):
    workload = support.service_under_traffic(kube, TELLS=tells)
    if has_budget:
        kube.apply(support.budget())
    (tmp_path / "web.yaml").write_text(yaml.safe_dump(workload))
    before, earlier = kube.snapshot(), requests_of_users(kube)

    change = ("--set=memory=128Mi", "--set=memory_limit=192Mi", "--set=cpu_limit=1")
    result = json.loads(canary(kube, *change, "--for=4m", "--json").stdout)

    assert result["holds"]
    assert result["reason"].startswith("Latency, errors, memory and CPU held")
    source = {"metrics": "OpenTelemetry series at the pods' /metrics", "log": "access log"}[tells]
    assert source in result["verdict"]["evidence"][0]
    assert 30 < result["recommendation"]["values"]["mean_ms"]["mean"] < 100
    assert result["monthlySaving"]["mean"] == pytest.approx(3 / 8)
    assert lost_since(kube, earlier) == 0, requests_of_users(kube)["lastLosses"]
    assert (leftovers(kube), kube.snapshot()) == ([], before)

    assert main(["promote", "web-canary", "--write", str(tmp_path)]) == 0
    written = yaml.safe_load((tmp_path / "web.yaml").read_text())
    assert written["spec"]["template"]["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "10m", "memory": "128Mi"},
        "limits": {"cpu": "1000m", "memory": "192Mi"},
    }


@pytest.mark.parametrize("has_budget", [False, True])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (("--set=memory=64Mi", "--set=memory_limit=64Mi"), "ran out of memory"),
        (("--set=cpu_limit=30m",), "was throttled at its CPU limit of 30m"),
    ],
    ids=["memory", "cpu"],
)
def test_a_harmful_size_leaves_the_service_within_seconds(kube, change, reason, has_budget):
    support.service_under_traffic(kube, HOLD_MIB=100)
    if has_budget:
        kube.apply(support.budget())
    earlier = requests_of_users(kube)

    with time_in_service(kube) as times:
        done = canary(kube, *change, "--for=5m", code=1)

    joined, left = times["candidate"]
    lost = lost_since(kube, earlier)
    print(f"FIGURES: in service for {left - joined:.1f} s, and {lost} requests were lost")
    assert done.stdout.startswith(f"## The change to Deployment {kube.namespace}/web does not hold")
    assert reason in done.stderr.splitlines()[-1]
    assert left - joined < 30
    assert leftovers(kube) == []
    assert main(["promote", "web-canary"]) == 1


def test_errors_that_only_the_candidate_gives_stop_it(kube):
    workload = support.service_under_traffic(kube, TELLS="metrics")
    container = workload["spec"]["template"]["spec"]["containers"][0]
    container["env"].append({"name": "FAIL_EVERY", "value": "5"})

    with time_in_service(kube) as times:
        done = canary(kube, "--from=-", "--for=5m", stdin=yaml.safe_dump(workload), code=1)

    joined, left = times["candidate"]
    print(f"FIGURES: in service for {left - joined:.1f} s")
    assert "errors, against the control's 0.00%" in done.stderr.splitlines()[-1]
    assert left - joined < 30
