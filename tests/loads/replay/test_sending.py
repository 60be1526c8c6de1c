"""What the real k6 sends for a plan, to a server on loopback, and how like the log that is."""

import base64
import os
import time
from collections import Counter

import pytest

from kubetrial.loads.replay import load
from kubetrial.loads.replay.formats import LoggedRequest
from kubetrial.loads.replay.planner import plan_replay
from kubetrial.loads.replay.traffic import summarize
from kubetrial.search.likeness import Likeness
from tests.loads.replay.logs import START, Hit, shop, traffic_of
from tests.loads.replay.test_planner import API
from tests.loads.support import run_pod, serving, write

EXPORT = Hit(target="/export/ann@example.com?token=hunter2")


def replayed(folder, plan, server, **variables):
    for secret in load.secrets_of(plan, "web"):
        write(folder / "parts", {k: base64.b64decode(v) for k, v in secret["data"].items()})
    pod = load.pod(server.url, {"LOAD_SECONDS": str(plan.seconds)})
    return run_pod(folder, pod, REPLAY_PARTS=str(folder / "parts"), **variables)


@pytest.mark.service
def test_the_plan_is_sent_and_its_rare_slow_route_is_no_part_of_the_latency(tmp_path):
    plan = plan_replay(traffic_of([*shop(60), EXPORT]), seconds=2, may_write=True, api=API)

    def answer(path):
        time.sleep(1.5 if path.startswith("/export") else 0)
        return 200, "ok"

    with serving(answer) as server:
        ran = replayed(tmp_path, plan, server, WARM_UP_SECONDS="2", HEADER_1="Content-Type: a/b")

    planned = {plan.requests[place].target for place in (*plan.fill, *plan.tour, *plan.measured)}
    assert {path for _, path, _, _ in server.seen} == planned
    assert ("POST", "/orders", "a/b", b'{"product": 7}') in server.seen
    assert [path for _, path, _, _ in server.seen].count(EXPORT.target) == 1
    assert max(milliseconds for milliseconds, _ in ran.report.latencies) < 1400
    assert ran["errors_percent"] == 0
    likeness = Likeness.measured(plan.logged, [ran.report])
    assert (likeness.shares, likeness.doubt) == (
        "100% of the log's requests, and 4 of its 4 routes",
        "",
    )


@pytest.mark.service
def test_bursts_are_kept_and_scaled(tmp_path):
    hits = [Hit(START + second) for second, count in enumerate([20, 0, 0, 5]) for _ in range(count)]
    plan, times = plan_replay(traffic_of(hits), seconds=4), []

    with serving(lambda path: (times.append(time.monotonic()) or 200, "ok")) as server:
        replayed(tmp_path, plan, server, LOAD_PERCENT="200")

    measured = times[len(plan.fill) + len(plan.tour) :]
    halves = Counter(moment - measured[0] > 2 for moment in measured)
    assert halves == pytest.approx({False: 40, True: 10}, abs=1)


@pytest.mark.service
def test_a_status_unlike_the_logs_is_a_failure_and_only_patterns_are_printed(tmp_path):
    hits = [*shop(2, 30), EXPORT, *[Hit(target="/products/gone7", status=404)] * 5]
    plan = plan_replay(traffic_of(hits), seconds=2)

    def answer(path):
        if path.startswith("/search"):
            return 302, "", {"Location": "/hello/annsmith"}
        return (
            (401, "ann's token hunter2")
            if "export" in path
            else (404 if "gone" in path else 200, "")
        )

    with serving(answer) as server:
        ran = replayed(tmp_path, plan, server)

    assert ran.report.routes["GET /products/{id}"].failed == 0
    doubt = Likeness.measured(plan.logged, [ran.report]).doubt
    assert "1 of its 4 routes" in doubt
    assert "misses POST /orders: writes are sent only to a closed sandbox" in doubt
    assert "misses GET /search, GET /export/{id}: the statuses were unlike" in doubt
    assert not any(value in ran.output for value in ("hunter2", "annsmith", "ann@", "word", "gone"))


@pytest.mark.service
def test_a_replay_that_gets_only_401_fails_and_asks_for_a_login(tmp_path):
    plan = plan_replay(traffic_of(shop(2, 20)), seconds=1)

    with serving(lambda path: (401, f"no entry to {path}")) as server:
        ran = replayed(tmp_path, plan, server)

    assert ran.code == 1
    assert "status 401 from GET /products/{id}" in ran.output
    assert "give --header" in ran.output
    assert "no entry" not in ran.output


def test_a_plan_too_large_for_one_object_is_divided_and_found_again():
    requests = [
        LoggedRequest(START + number % 2, "GET", f"/a?{os.urandom(1000).hex()}", 200)
        for number in range(1200)
    ]
    plan = plan_replay(summarize(requests), seconds=2)

    secrets = load.secrets_of(plan, "web")

    assert len(secrets) == 2
    assert all(len(base64.b64decode(*secret["data"].values())) < 2**20 for secret in secrets)
    assert load.plan_in(reversed(secrets)) == plan
    assert load.plan_in([]) is None
