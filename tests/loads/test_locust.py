"""What the real Locust makes of a Locust file, and what its pod then reports."""

import json
import time

import pytest

from tests.loads.support import run_case, run_script, serving, write

pytestmark = pytest.mark.service


def run_locust(folder, server, text, **variables):
    write(folder, {"locustfile.py": f"from locust import *\n{text}"})
    variables = {"LOCUST_HOST": server.url, "LOAD_SECONDS": "1", "LOCUST_USERS": "4"} | variables
    return run_script(folder / "locustfile.py", **variables)


def test_a_task_that_raises_is_an_error(tmp_path):
    ran = run_case("locust-exception", tmp_path, memory=120, LOAD_SECONDS="1")

    assert ran.code == 1
    assert "AssertionError at locustfile.py:9" in ran.output


def test_a_shape_is_squeezed_into_the_run(tmp_path):
    ran = run_case("locust-shape", tmp_path, memory=120, LOAD_SECONDS="3")

    assert "status 503 from GET /" in ran.output


def test_a_shape_with_no_end_reaches_its_last_stage_only_after_the_warm_up(tmp_path):
    text = """
class Once(HttpUser):
    wait_time = constant(100)
    @task
    def look(self):
        self.client.get("/")
class Rise(LoadTestShape):
    def tick(self):
        return (2, 1) if self.get_run_time() < 600 else (10, 1)
"""
    options = {"WARM_UP_SECONDS": "2", "LOAD_SECONDS": "3", "LOAD_PERCENT": "200"}
    with serving() as server:
        ran = run_locust(tmp_path, server, text, **options)

    assert (len(server.seen), ran.report.requests) == (20, 16)
    assert sum(window.requests for window in ran.report.windows) == 16


def test_users_that_die_at_the_start_or_wait_for_ever_are_errors(tmp_path):
    text = """
import itertools
numbers = itertools.count()
class Buyer(FastHttpUser):
    wait_time = constant(0.5)
    def on_start(self):
        self.number = next(numbers)
        1 / self.number
    @task
    def look(self):
        self.client.get(f"/{self.number}")
"""
    with serving(lambda path: (200, time.sleep(20 if path == "/1" else 0) or "ok")) as server:
        ran = run_locust(tmp_path, server, text, WARM_UP_SECONDS="2", LOAD_SECONDS="4")

    assert ran.report.failures == {"ZeroDivisionError at locustfile.py:9": 1, "no answer": 1}
    assert ran["errors_percent"] == 25


@pytest.mark.parametrize("user", ["HttpUser", "FastHttpUser"])
def test_locust_and_k6_describe_the_same_answers_alike_and_without_their_data(tmp_path, user):
    data = {"ann@example.com": 1, "user": "ann", "status": "ok", "next": None, "success": True}
    answers = {
        "/object/12": (200, json.dumps(data), {"Content-Type": "application/json; charset=utf-8"}),
        "/list?user=ann": (200, "[]"),
        "/words": (200, "Try again, ann!"),
        "/empty": (200, ""),
        "/page": (200, "<p>" * 3000),
        "/private": (302, "", {"Location": "/login?user=ann"}),
        "/login?user=ann": (200, "<form>"),
    }
    paths = json.dumps(list(answers)[:-1])
    locustfile = f"""
class Buyer({user}):
    wait_time = constant(100)
    @task
    def look(self):
        for path in {paths}:
            self.client.get(path)
"""
    script = f"""import http from 'k6/http'; export const options = {{ iterations: 1 }};
        export default () => {paths}.forEach((path) => http.get(__ENV.BASE + path));"""
    write(tmp_path, {"load.js": script})
    with serving(answers.get) as server:
        locust = run_locust(tmp_path, server, locustfile, LOCUST_USERS="1", LOAD_SECONDS="2")
        k6 = run_script(tmp_path / "load.js", BASE=server.url)

    ours, theirs = (
        {name: route.answers for name, route in ran.report.routes.items() if route.answers}
        for ran in (locust, k6)
    )
    assert ours == theirs
    assert ours["GET /object/*"][0].shape == "{* next:null status:ok success:true user}"
    assert ours["GET /private"][0].redirect == "/login"
    assert "ann" not in locust.output + k6.output
