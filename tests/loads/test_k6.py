"""What the real k6 makes of a script, and what its pod then reports."""

import time

import pytest

from kubetrial.spec.load_report import percentile
from tests.loads.support import run_case, run_script, serving, write

pytestmark = pytest.mark.service

IMPORTS = """
    import http from 'k6/http';
    import execution from 'k6/execution';
    import { check, fail, sleep } from 'k6';
    import { Trend } from 'k6/metrics';
    const BASE = __ENV.BASE;
"""


def run_k6(folder, server, script, **variables):
    write(folder, {"load.js": IMPORTS + script})
    return run_script(folder / "load.js", BASE=server.url, **variables)


def test_a_grpc_status_is_an_error_without_a_check(tmp_path):
    ran = run_case("grpc-status", tmp_path, memory=120, LOAD_SECONDS="1")

    assert ran.code == 1
    assert "100% of the requests failed" in ran.output
    assert "gRPC status 8 from /shop.Shop/Get" in ran.output


def test_an_iteration_that_throws_is_an_error(tmp_path):
    ran = run_case("k6-exception", tmp_path, memory=120, LOAD_SECONDS="1")

    assert ran.code == 1
    assert "TypeError at load.js:4" in ran.output


def test_a_login_in_setup_does_not_hide_the_latency_of_the_load(tmp_path):
    ran = run_case("setup-hides-latency", tmp_path, memory=120, LOAD_SECONDS="1")

    assert ran["p95_ms"] > 2400
    assert ran["errors_percent"] == 0
    assert ran.report.routes.keys() == {"/shop.Shop/Get"}


def test_a_websocket_sessions_length_is_not_taken_for_latency(tmp_path):
    ran = run_case("websocket-latency", tmp_path, memory=256, LOAD_SECONDS="1")

    assert not ran.report.times_replies
    assert (ran["p95_ms"], ran["errors_percent"]) == (0, 0)


def test_a_websockets_replies_count_once_the_script_times_them(tmp_path):
    script = """
        import { WebSocket } from 'k6/experimental/websockets';
        import { Trend } from 'k6/metrics';
        const reply = new Trend('reply', true);
        export const options = { iterations: 1 };
        export default function () {
          const socket = new WebSocket('ws://shop:8080/');
          let sent;
          socket.onopen = () => { sent = Date.now(); socket.send('hello'); };
          socket.onmessage = () => { reply.add(Date.now() - sent); socket.close(); };
        }
    """

    ran = run_case("websocket-latency", tmp_path, memory=120, script=script)

    assert (ran["p95_ms"] > 2400, ran["errors_percent"]) == (True, 0)
    assert ran.report.times_replies


def test_a_scripts_own_timer_stands_in_where_k6_times_nothing(tmp_path):
    script = """
        const reply = new Trend('reply', true), size = new Trend('size');
        export const options = { iterations: 3 };
        export default function () { reply.add(250); size.add(9000); }
    """
    with serving() as server:
        ran = run_k6(tmp_path, server, script)

    assert ran.report.times_replies
    assert ran["p95_ms"] == pytest.approx(250, rel=0.002)


def test_each_kind_of_failure_is_counted_and_named(tmp_path):
    script = """
        export const options = { iterations: 20 };
        export default async function () {
          const turn = execution.scenario.iterationInTest;
          const answer = http.get(`${BASE}/${turn === 0 ? 'absent' : 'items'}/${turn}?key=hunter2`);
          check(answer, { 'has a name, "a"': () => turn > 1, 'is fine': () => true });
          console.error('only a remark');
          if (turn === 2 || turn === 3) fail('hunter2');
          if (turn === 4) setTimeout(() => null.late, 1);
          if (turn === 5) await Promise.reject(new RangeError('hunter2'));
        }
    """
    began = time.time()
    with serving(lambda path: (404 if "absent" in path else 200, "")) as server:
        ran = run_k6(tmp_path, server, script)

    assert ran["errors_percent"] == 20
    assert ran.report.failures == {
        "status 404 from GET /absent/*": 1,
        "check 'has a name, 'a''": 2,
        "Error at load.js:14": 2,
        "TypeError at load.js:15": 1,
        "RangeError at load.js:16": 1,
    }
    assert "hunter2" not in ran.output
    windows = ran.report.windows
    assert sum(window.requests for window in windows) == 20
    assert 4 <= sum(window.failed for window in windows) <= 6
    assert all(began - 1 <= window.start <= time.time() for window in windows)


def test_a_request_that_is_never_answered_is_an_error(tmp_path):
    script = """
        const paced = { executor: 'constant-arrival-rate', rate: 10, duration: '1s' };
        export const options = { scenarios: { a: { ...paced, preAllocatedVUs: 9, gracefulStop: '6s' } } };
        export default function () { http.get(`${BASE}/${execution.scenario.iterationInTest}`); }
    """  # noqa: E501
    with serving(lambda path: (200, time.sleep(15 if path == "/1" else 0) or "")) as server:
        ran = run_k6(tmp_path, server, script)

    assert ran.report.failures == {"no answer": 1}
    assert ran["errors_percent"] > 5


def test_setup_and_teardown_run_once_around_the_warm_up_and_count_for_nothing(tmp_path):
    script = """
        export const options = { vus: 1, iterations: 3 };
        export async function setup() {
          check(http.get(`${BASE}/setup`), { 'of setup': () => false });
          return { token: 'abc' };
        }
        export default function ({ token }) { http.get(`${BASE}/${token}`); }
        export function teardown({ token }) { http.get(`${BASE}/teardown/${token}`); }
    """
    with serving(lambda path: (200 if path == "/abc" else 500, "")) as server:
        ran = run_k6(tmp_path, server, script, WARM_UP_SECONDS="4")

    assert [path for _, path, *_ in server.seen] == ["/setup", *["/abc"] * 6, "/teardown/abc"]
    assert (ran["errors_percent"], ran.report.requests) == (0, 3)


def test_a_warm_up_that_fails_ends_the_trial_and_still_calls_teardown(tmp_path):
    script = """
        export const options = { vus: 1, duration: '60s' };
        export default function () { http.get(BASE); sleep(0.2); }
        export function teardown() { http.get(`${BASE}/teardown`); }
    """
    with serving(lambda path: (503, "no room")) as server:
        ran = run_k6(tmp_path, server, script, WARM_UP_SECONDS="2")

    paths = [path for _, path, *_ in server.seen]
    assert (ran.code, paths.count("/teardown"), paths[-1]) == (1, 1, "/teardown")
    assert len(paths) < 30
    assert "503 Service Unavailable no room" in ran.output


def test_a_private_load_shows_no_body(tmp_path):
    script = """
        export const options = { iterations: 1 };
        export default function () { http.get(`${BASE}/ann`, { tags: { name: 'GET /{user}' } }); }
    """
    with serving(lambda path: (500, "ann is unknown")) as server:
        ran = run_k6(tmp_path, server, script, LOAD_PRIVATE="1")

    assert "status 500 from GET /{user}" in ran.output
    assert "ann" not in ran.output


def test_a_private_load_tells_of_a_redirect_only_whether_it_leads_to_a_login(tmp_path):
    script = """
        export const options = { iterations: 1, maxRedirects: 0 };
        export default function () {
          for (const to of ['/users/ann', '/ann/sign_in']) http.get(BASE + to, { tags: { name: 'a' } });
        }
    """  # noqa: E501
    with serving(lambda path: (302, "", {"Location": path})) as server:
        answers = run_k6(tmp_path, server, script, LOAD_PRIVATE="1").report.routes["a"].answers

    assert [answer.redirect for answer in answers] == ["/*", "/login"]


def test_every_way_to_send_has_its_route_latency_and_answers(tmp_path):
    script = """
        import { post } from 'k6/http';
        export const options = { iterations: 1 };
        export function setup() { http.get(`${BASE}/tour`, { tags: { counted: 'errors' } }); }
        export default async function () {
          post(`${BASE}/orders/17`, 'a');
          http.get(http.url`${BASE}/users/${'ann'}`);
          await http.asyncRequest('GET', `${BASE}/slow`, null, { tags: { name: 'slow, page' } });
          http.batch([`${BASE}/a`, ['GET', `${BASE}/b`], { method: 'GET', url: `${BASE}/c` }]);
        }
    """
    with serving(lambda path: (200, time.sleep(0.3 * (path == "/slow")) or "ok")) as server:
        routes = run_k6(tmp_path, server, script, WARM_UP_SECONDS="2").report.routes

    sent = {"POST /orders/*", "GET /users/*", "slow, page", "GET /a", "GET /b", "GET /c"}
    assert routes.keys() == sent | {"GET /tour"}
    assert all(routes[name].requests == len(routes[name].answers) == 1 for name in sent)
    assert percentile(routes["slow, page"].latencies, 0.5) > 280
    assert (routes["GET /tour"].requests, routes["GET /tour"].latencies) == (1, ())


def test_a_scripts_threshold_is_a_result_and_its_own_summary_does_not_hide_ours(tmp_path):
    script = """
        export const options = { vus: 2, iterations: 6, thresholds: { http_reqs: ['count<3'] } };
        export function setup() { return BASE; }
        export function handleSummary() { return {}; }
        export default function (base) { http.get(base); }
    """
    with serving() as server:
        ran = run_k6(tmp_path, server, script)

    assert (ran["thresholds_failed"], len(server.seen)) == (1, 6)
    assert ran.report.crossed_thresholds == ("http_reqs count<3",)


def test_a_few_slow_requests_at_the_start_do_not_end_a_load(tmp_path):
    """Early on they are over 5% of the requests so far, but not of those that the run will send."""
    script = """
        const latency = new Trend('http_req_duration', true);
        const stages = [{ target: 4, duration: '2s' }, { target: 60, duration: '3s' }];
        const up = { executor: 'ramping-arrival-rate', startRate: 4, stages, preAllocatedVUs: 50 };
        export const options = { scenarios: { up }, thresholds: { http_req_duration: ['max<1'] } };
        export default function () {
          if (execution.scenario.iterationInTest < 3) latency.add(1e6);
          http.get(BASE);
        }
    """
    with serving() as server:
        ran = run_k6(tmp_path, server, script, KUBETRIAL_MAX_P95_MS="9000")

    assert (ran["thresholds_failed"], len(server.seen) > 90) == (1, True)


def test_a_load_that_falls_behind_its_rate_says_so_after_its_warm_up(tmp_path):
    script = """
        const rate = { executor: 'constant-arrival-rate', rate: 20, duration: '2s' };
        export const options = { scenarios: { rate: { ...rate, preAllocatedVUs: 1 } } };
        export default function () { http.get(BASE); sleep(0.5); }
    """
    with serving() as server:
        ran = run_k6(tmp_path, server, script, WARM_UP_SECONDS="2")

    assert ran["dropped_percent"] > 50
    assert len(server.seen) > 5, "the load alone makes at most five requests"
