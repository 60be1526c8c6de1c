"""What `verify` makes of what it sees, and how a revert merges with later edits."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from kubetrial.cli import main
from kubetrial.delivery.reverting import undo_edit
from kubetrial.delivery.verification.judging import Look, judge
from kubetrial.experiments.fleet.report import FleetReport
from kubetrial.spec.objects import Ref
from kubetrial.store import Database, Experiments, RunLock
from kubetrial.store.deliveries import (
    ContainerFigures,
    Deliveries,
    DeliveryRecord,
    FollowedWorkload,
    Standing,
)
from kubetrial.store.fleets import FleetMember, FleetRecord, Fleets
from tests.delivery.support import live, pair, sized
from tests.delivery.test_command import tuned
from tests.support import manifests as m

START = datetime(2026, 1, 1, tzinfo=UTC)
READY = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), 1)
WEB = live([m.workload(container={"resources": sized("1", "512Mi")})], "Deployment")
OLD, NEW = pair(WEB | {"status": READY}, resources=sized("100m", "100Mi"))
REF = Ref.of(OLD)


def used(**figures):
    usual = {"cpu_millicores": 80, "peak_memory_mib": 60, "throttled_share": 0.01}
    return ContainerFigures(workload=REF, container="web", **usual | figures)


def pod(ended=None, hours=1, restarts=1, **status):
    """A pod with the new settings. `ended` is why its container last did, after that many hours."""
    container = {"name": "web", "state": {"running": {}}, "restartCount": restarts if ended else 0}
    if ended:
        at = (START + timedelta(hours=hours)).isoformat()
        container["lastState"] = {"terminated": {"reason": ended, "exitCode": 1, "finishedAt": at}}
    metadata = {"name": "web-1", "creationTimestamp": (START + timedelta(minutes=5)).isoformat()}
    spec = NEW["spec"]["template"]["spec"]
    return {
        "metadata": metadata,
        "spec": spec,
        "status": {"containerStatuses": [container]} | status,
    }


def states(*looks):
    """The standing after each look. Each gives its hour, and how it differs from a sound one."""
    record = DeliveryRecord(
        cluster="c",
        namespace="shop",
        name="web",
        context=None,
        round=1,
        trial=2,
        promoted_at=START,
        pairs=((OLD, NEW),),
        workloads=(FollowedWorkload(ref=REF, images={"web": m.BUSYBOX}),),
        predicted=(used(),),
        standing=Standing(since=START, before=(used(),)),
    )
    for hours, seen in looks:
        objects = {REF: seen.get("workload", NEW)}
        pods, usage = seen.get("pods", [pod()]), [seen.get("usage", used())]
        look = Look(
            START + timedelta(hours=hours), objects, pods, usage, seen.get("history", False)
        )
        record = record.but(standing=judge(record, look))
        yield record.standing


def test_a_change_holds_a_day_after_it_arrives_and_not_after_it_was_promoted():
    looks = [(1, {"workload": OLD}), (30, {}), (53, {}), (54, {}), (60, {"workload": OLD})]

    found = [standing.state for standing in states(*looks)]

    assert found == ["not deployed", "watching", "watching", "held", "not deployed"]


@pytest.mark.parametrize(
    ("seen", "state", "reason"),
    [
        ({"pods": [pod("OOMKilled")]}, "regressed", "ran out of memory"),
        ({"pods": [pod("OOMKilled", hours=-1)]}, "held", ""),
        ({"pods": [pod("Error", restarts=3)]}, "regressed", "has ended 3 times"),
        ({"pods": [pod("Error")]}, "held", ""),
        (
            {"pods": [pod(reason="Evicted", message="low on resource: memory")]},
            "regressed",
            "evict",
        ),
        ({"pods": []}, "watching", "no pod has the new settings"),
        ({"usage": used(peak_memory_mib=97)}, "regressed", "97 MiB of its limit of 100"),
        ({"usage": used(oom_killed=True), "history": True}, "regressed", "run out of memory"),
        ({"usage": used(throttled_share=0.6), "history": True}, "regressed", "throttled in 60%"),
        ({"usage": used(cpu_millicores=200), "history": True}, "outdated", "past what was proven"),
        ({"workload": pair(NEW, image="web:2")[1]}, "outdated", "now runs web:2"),
        ({"workload": pair(OLD, image="web:2")[1]}, "outdated", "now runs web:2"),
        ({"workload": pair(NEW, resources=sized("2", "100Mi"))[1]}, "outdated", "somebody"),
        ({"workload": pair(OLD, resources=sized("100m", "512Mi"))[1]}, "watching", "only some"),
        ({"workload": NEW | {"status": {}}}, "watching", "waits for new pods"),
    ],
)
def test_what_is_seen_after_a_day_decides(seen, state, reason):
    _, standing = states((0.1, {}), (25, seen))

    assert standing.state == state
    assert reason in standing.reason


def test_a_sampled_burst_counts_only_if_it_lasts_and_a_regression_stays():
    burst = {"usage": used(throttled_share=0.6)}

    found = states(*enumerate([burst, burst, {}, burst, burst, burst, {}, {"workload": OLD}]))

    assert [standing.state for standing in found] == [*["watching"] * 5, *["regressed"] * 3]


def test_an_edit_is_undone_around_any_other_or_refused():
    rng, outcomes = random.Random(0), set()

    def text(edits):
        """Twelve lines, of which some are dropped, replaced or followed by another."""
        lines = []
        for number in range(12):
            action = edits.get(number)
            lines += [] if action in ("drop", "replace") else [f"line {number}\r\n"]
            lines += [f"new {number}\r\n"] if action in ("add", "replace") else []
        return "".join(lines).encode()

    for _ in range(300):
        first, second = rng.sample(range(12), 2)
        ours, theirs = ({at: rng.choice(["drop", "add", "replace"])} for at in (first, second))
        expected = text(theirs)
        try:
            restored = undo_edit(text({}), text(ours), text(ours | theirs))
        except ValueError:
            assert abs(first - second) == 1
            outcomes.add("refused")
        else:
            assert sorted(restored.splitlines()) == sorted(expected.splitlines())
            assert restored == expected or abs(first - second) == 1
            outcomes.add("undone")
    assert outcomes == {"refused", "undone"}


def test_the_fleets_report_and_the_list_keep_the_stages_of_a_saving_apart(capsys):
    database, members = Database(), []
    standings = {
        "kept": {"state": "held", "deployed": True},
        "new": {"state": "watching", "deployed": True},
        "stale": {"state": "outdated", "deployed": True, "reason": "it runs another image"},
        "waiting": None,
    }
    for name, standing in standings.items():
        tuned(experiment_name=name, cluster="c")
        (record,) = Experiments(database).matching(name=name)
        members.append(
            FleetMember(ref=REF.named(name), estimated_saving=15, experiment_id=record.id)
        )
        if standing:
            promoted = {"round": 1, "trial": 2, "context": None, "promoted_at": START, "saving": 10}
            promoted["standing"] = Standing(since=START, **standing)
            Deliveries(database).put(DeliveryRecord(**record.identity._asdict(), **promoted))
    fleet = FleetRecord(cluster="c", selection="--top 4", started_at=START, members=members)
    Fleets(database).save(RunLock(database, fleet.subject, "fleet"), fleet)

    report = FleetReport.of(database, fleet)
    assert main(["list"]) == 0

    expected = [
        ["15.00", "10.00", "10.00", "10.00"],
        ["15.00", "10.00", "10.00", "-"],
        ["15.00", "10.00", "10.00", "-"],
        ["15.00", "10.00", "-", "-"],
    ]
    listed = capsys.readouterr()
    assert [row[3:7] for row in report.table[1:]] == expected
    assert [line.split()[-5:-1] for line in listed.out.splitlines()[1:]] == expected
    assert report.headline.endswith("Deployed: 30.00, of which 10.00 has held.")
    assert "Tune deployment/stale again: it runs another image." in report.as_html()
    assert listed.err == "Tune stale again: it runs another image.\n"
