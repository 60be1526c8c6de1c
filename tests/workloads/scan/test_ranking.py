"""Costs, estimates and risks, and what they rest on: pods' names and schedules."""

import random
from datetime import UTC, datetime

import pytest

from kubetrial.errors import InputError
from kubetrial.kube.usage import UsageReading
from kubetrial.spec.objects import Ref
from kubetrial.workloads.production import Production
from kubetrial.workloads.scan.batch import JobRuns, runs_a_month
from kubetrial.workloads.scan.history import group_of, group_of_pod
from kubetrial.workloads.scan.model import ListedWorkload
from kubetrial.workloads.scan.options import HistoryOptions, ScanOptions
from kubetrial.workloads.scan.ranking import rank

WEB = Ref("apps/v1", "Deployment", "shop", "web")
PRICES = ScanOptions(cpu_price=1000, memory_price=1024)  # one for a millicore, and one for a MiB
IDLE = UsageReading(100 / 1.15 - 0.01, 200 / 1.15 - 0.01)  # needs 100m and 200Mi


def container(name="web", side="requests", cpu="1", memory="1000Mi", **fields):
    return {"name": name, "resources": {side: {"cpu": cpu, "memory": memory}}, **fields}


def row(spec, pods=1, killed=(), **used):
    workload = ListedWorkload(WEB, {"containers": [container()]} | spec, pods)
    workload.oom_killed.update(killed)
    return rank([workload], {WEB: Production("sample", used)} if used else {}, PRICES)[0]


@pytest.mark.parametrize(
    ("spec", "cost", "saving"),
    [
        ({}, 2000, 1700),
        ({"containers": [container(side="limits")]}, 2000, 1700),
        ({"containers": [container(cpu="50m")]}, 1050, 800),
        ({"containers": [container(), container("unmeasured")]}, 4000, 1700),
        ({"initContainers": [container("migrate")]}, 2000, 0),
        ({"initContainers": [container("mesh", restartPolicy="Always")]}, 4000, 3400),
        ({"containers": [{"name": "web"}], "resources": container()["resources"]}, 2000, 1700),
        ({"overhead": {"cpu": "250m"}}, 2250, 1700),
    ],
)
def test_the_saving_is_what_the_scheduler_would_no_longer_reserve(spec, cost, saving):
    found = row(spec, pods=3, web=IDLE, mesh=IDLE)
    assert (found.monthly_cost, found.estimated_saving) == pytest.approx((3 * cost, 3 * saving))
    assert found.risks == ()


def test_no_saving_is_claimed_without_usage_or_from_what_ran_short():
    assert row({}).estimated_saving == 0
    killed = row({}, killed=["web"], web=IDLE)
    assert (killed.risks, killed.estimated_saving) == (("oom-killed",), pytest.approx(900))
    throttled = row({}, web=UsageReading(IDLE.cpu_millicores, IDLE.peak_memory_mib, 0.4))
    assert (throttled.risks, throttled.estimated_saving) == (("throttled",), pytest.approx(800))


def test_usage_at_the_limits_and_missing_requests_are_risks():
    limited = {"containers": [container(side="limits")]}
    assert row(limited, web=UsageReading(950, 950)).risks == ("near-memory-limit", "throttled")
    assert row({}, web=UsageReading(950, 950)).risks == ()
    assert row({"containers": [container(), {"name": "bare"}]}).risks == ("no-requests",)


def test_every_pod_that_a_controller_could_name_is_traced_to_its_workload():
    rng = random.Random(0)
    for _ in range(2000):
        name = "a" + "".join(rng.choices("abcdz019-", k=rng.randrange(44))) + "e"
        name += rng.choice(["", "", "-e" * 3])
        template_hash = "".join(rng.choices("456789bcdf", k=rng.choice((9, 10, 10))))
        suffix = "".join(rng.choices("bcdfghjklmnpqrstvwxz", k=5))
        pods = {
            "CronJob": f"{name}-{rng.randrange(28_000_000, 31_000_000)}-"[:58] + suffix,
            "DaemonSet": f"{name}-{suffix}",
            "StatefulSet": f"{name}-{rng.randrange(100)}",
        }
        if len(template_hash) == 10 or len(name) not in (46, 47):  # on the edge of being cut
            pods["Deployment"] = f"{name}-{template_hash}-"[:58] + suffix
        for kind, pod in pods.items():
            assert group_of_pod(pod) == group_of(WEB._replace(kind=kind, name=name)), pod
            if len(name) < 40:
                assert group_of_pod(pod) != group_of(WEB._replace(kind=kind, name=f"{name}-api"))


@pytest.mark.parametrize(
    ("schedule", "a_year"),
    [
        ("*/5 * * * *", 365 * 288),
        ("CRON_TZ=UTC 0 3 ? * MON-FRI", 261),
        ("@monthly", 12),
        ("@every 1h30m", 365 * 16),
        ("0 0 31 2 *", 0),
    ],
)
def test_schedules(schedule, a_year):
    assert runs_a_month(schedule) == pytest.approx(a_year / 12)


def test_a_cron_job_costs_for_as_long_as_its_jobs_run():
    def job(name, minutes):
        owner = {"kind": "CronJob", "name": "report"}
        ended = {"type": "Complete", "status": "True"}
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "namespace": "shop", "ownerReferences": [owner]},
            "spec": {"parallelism": 2},
            "status": {
                "startTime": "2025-01-01T00:00:00Z",
                "conditions": [ended | {"lastTransitionTime": f"2025-01-01T00:{minutes}:00Z"}],
            },
        }

    runs = JobRuns([job("a", 10), job("b", 20)], datetime.now(UTC))
    cron_job = job("report", 10) | {"kind": "CronJob"}
    assert runs.pods(cron_job | {"spec": {"schedule": "@hourly"}}) == pytest.approx(0.5)
    assert runs.pods(cron_job | {"spec": {"schedule": "@hourly", "suspend": True}}) == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ScanOptions(namespaces=("a",), all_namespaces=True), "-n or -A"),
        (lambda: ScanOptions(namespaces=("",)), "-n is empty"),
        (lambda: ScanOptions(cpu_price=float("nan")), "--cpu-price"),
        (lambda: HistoryOptions(prometheus_label=("a=b",)), "goes with --prometheus"),
        (lambda: HistoryOptions(prometheus="http://127.0.0.1", days=0), "--days"),
        (
            lambda: HistoryOptions(prometheus="http://127.0.0.1", prometheus_label=("a",)),
            "cluster=",
        ),
    ],
)
def test_bad_options(make, message):
    with pytest.raises(InputError, match=message):
        make()
