"""From what a canary saw to its outcome."""

import math
from dataclasses import replace

import pytest

from benchmarks.canary import HARMS, outcomes
from kubetrial.delivery.canary.judgement import Observed, judge
from kubetrial.delivery.canary.traffic import Tally, Traffic, Window
from kubetrial.kube.usage import UsageReading
from tests.workloads.support import live


def tally(requests, ms=40, failed=0):
    return Tally(requests, failed, requests, requests * ms, {0.99 * ms: 0, ms: requests})


def traffic_of(*windows):
    """Returns it with the number of the window at which the guard would have stopped, if any."""
    traffic, total = Traffic(max_slowdown=20), Window()
    for number, window in enumerate(windows, 1):
        total = total.plus(Window(*window))
        traffic.record(total)
        if traffic.clearly_worse():
            return traffic, number
    return traffic, None


def steady(control, candidate, count=20):
    return traffic_of(*[(control, candidate)] * count)[0]


def pod(cpu="1", memory="512Mi", **limits):
    resources = {"requests": {"cpu": cpu, "memory": memory}, "limits": limits}
    return {"containers": [{"name": "web", "resources": resources}]}


USED = UsageReading(cpu_millicores=100, peak_memory_mib=100, received_bytes=1e6)
SOUND = Observed(
    today=pod(),
    proposed=pod("200m", "128Mi"),
    replicas=4,
    seconds=600,
    control={"web": USED},
    candidate={"web": USED},
    late_control={"web": USED},
    late_candidate={"web": USED},
    traffic=steady(tally(100), tally(100)),
    source="the log",
)


def using(**figures):
    return {"candidate": {"web": replace(USED, **figures)}}


def test_a_sound_change_holds_and_says_what_that_covers():
    judgement = judge(SOUND)

    assert judgement.outcome == "holds"
    assert judgement.summary == "Latency, errors, memory and CPU held for 10 min of real traffic."
    assert "A real pod gets 1.5 times the candidate's traffic" in judgement.gaps[0]


def test_with_no_source_only_memory_and_cpu_are_covered():
    judgement = judge(replace(SOUND, traffic=None))

    assert (judgement.outcome, judgement.summary[:19]) == ("holds", "Memory and CPU held")
    assert "covers memory and CPU only" in judgement.gaps[0]


WORKER = replace(SOUND, traffic=None, bytes_a_second_unserved=USED.received_bytes / 600)
"""It received as much before it joined the Services, as a worker does from its broker."""
IDLE = replace(USED, cpu_millicores=4)


@pytest.mark.parametrize(
    ("seen", "holds"),
    [
        ({}, True),
        ({"late_candidate": {"web": IDLE}, "late_control": {"web": IDLE}}, False),
        ({"late_candidate": {"web": replace(USED, cpu_millicores=30)}}, False),
        ({"late_candidate": {"web": IDLE, "proxy": USED}}, False),
        ({"production": live(cpu=900)}, False),
        ({"production": live(cpu=150)}, True),
        ({"late_candidate": {"web": IDLE}, "bytes_a_second_unserved": 100}, True),
        ({"late_candidate": {"web": IDLE}, "bytes_a_second_unserved": None}, False),
    ],
    ids=["busy", "idle", "few jobs", "sidecar", "no partition", "its share", "clients", "unknown"],
)
def test_chatter_with_a_broker_is_not_taken_for_work(seen, holds):
    judgement = judge(replace(WORKER, **seen))

    assert judgement.outcome == ("holds" if holds else "could not be proven")
    assert ("Nothing shows that the candidate did its share" in judgement.summary) != holds


def test_memory_that_only_the_control_needed_counts_unless_the_change_explains_it():
    heavy = replace(SOUND, control={"web": replace(USED, peak_memory_mib=400)})

    assert judge(heavy).outcome == "could not be proven"
    assert "needed 400Mi in the control" in judge(heavy).summary
    assert judge(replace(heavy, may_need_less_memory=frozenset({"web"}))).outcome == "holds"
    assert judge(replace(heavy, proposed=pod("200m", "480Mi"))).outcome == "holds"


@pytest.mark.parametrize(
    ("seen", "reason"),
    [
        ({"traffic": steady(tally(100), tally(100), count=10)}, "one pod served 1,000 requests"),
        ({"traffic": None, "probes": 5000}, "next to nothing but its probes"),
        ({"probes": 5000}, "next to nothing but its probes"),
        ({"traffic": steady(tally(300), tally(100))}, "under half of the control's traffic"),
        ({"traffic": steady(tally(100), tally(100, ms=47))}, "not shown to be within the bound"),
        ({"unread_seconds": 300}, "Nothing came from the log in the last 5 min"),
        ({"interruption": "the control's pod was deleted"}, "ended early"),
        (using(memory_growth_mib_per_minute=2), "still grew by 2.0 MiB a minute"),
        ({"replicas": 1}, "about 300m under a real pod's share"),
        ({"production": live(cpu=400, source="prometheus")}, "400m under the traffic of its busy"),
        ({"production": live(mib=300)}, "missed the work that takes most"),
        ({"production": live(oom_killed=True)}, "run out of memory in a live pod"),
    ],
)
def test_what_was_not_shown_is_never_a_pass(seen, reason):
    judgement = judge(replace(SOUND, **seen))

    assert judgement.outcome == "could not be proven"
    assert reason in judgement.summary


@pytest.mark.parametrize(
    ("seen", "reason"),
    [
        (using(peak_memory_mib=120), "memory request of 128Mi under 15% above"),
        (using(cpu_millicores=300), "borrowed what a busy node will not lend"),
    ],
)
def test_a_pod_that_needs_more_than_it_requests_does_not_hold(seen, reason):
    judgement = judge(replace(SOUND, **seen))

    assert judgement.outcome == "does not hold"
    assert reason in judgement.summary


def test_a_close_call_is_decided_by_fresh_pods():
    close = replace(SOUND, traffic=steady(tally(100), tally(100, ms=44)))
    slow = replace(SOUND, traffic=steady(tally(100), tally(100, ms=52)))

    assert judge(close).is_close_call
    assert judge(close.followed_by(SOUND)).outcome == "holds"
    assert judge(close.followed_by(slow)).outcome == "could not be proven"
    assert not judge(replace(close, replicas=1)).is_close_call


def test_an_amount_that_the_change_leaves_alone_is_not_judged():
    busy = using(cpu_millicores=3000)

    assert judge(replace(SOUND, proposed=pod(memory="128Mi"), **busy)).outcome == "holds"


CALM = (tally(40), tally(40))


@pytest.mark.parametrize(
    ("trouble", "stopped_after"),
    [((tally(40), tally(40, ms=200)), 5), ((tally(40), tally(40, failed=10)), 3)],
    ids=["latency", "errors"],
)
def test_the_guard_stops_lasting_trouble_and_lets_a_hiccup_pass(trouble, stopped_after):
    assert traffic_of(*[trouble] * 9)[1] == stopped_after
    assert traffic_of(*[CALM] * 9, trouble, *[CALM] * 60)[1] is None


def test_an_outage_that_hits_both_pods_stops_nothing():
    outage = (tally(40, ms=900, failed=20), tally(40, ms=1000, failed=24))

    assert traffic_of(*[CALM] * 9, *[outage] * 9)[1] is None


def test_a_total_that_falls_is_passed_over():
    traffic = steady(tally(100), tally(100))

    traffic.record(Window(tally(2100), Tally()))

    assert traffic.total.requests == 2000


def test_the_p95_is_interpolated_within_its_bucket():
    assert Tally(buckets={10: 90, 20: 10, math.inf: 0}).figure("p95_ms") == pytest.approx(15)
    assert Tally(buckets={10: 90, math.inf: 10}).figure("p95_ms") == 10


@pytest.mark.slow
def test_in_simulated_canaries_sound_changes_pass_and_harmful_ones_do_not():
    counts = outcomes(canaries=6, seed=0)

    assert counts["sound"]["holds"] >= 5
    assert [counts[harm]["holds"] for harm in HARMS] == [0] * 6
