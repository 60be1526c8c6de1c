"""Scrape waits and stale pushes, on a real Prometheus and Pushgateway."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from kubetrial.errors import InfrastructureFault, InputError, TrialFailure
from kubetrial.files.templates.model import PodSpan, Window
from kubetrial.metrics import Unreachable, fetch
from kubetrial.metrics.prometheus import promql
from tests.metrics.support import BRIEF, BUILTIN, Place, Stub, experiment_with, trial_of
from tests.support.ports import free_port

pytestmark = pytest.mark.service


def eventually(condition):
    for _ in range(600):
        with suppress(Unreachable):
            if condition():
                return
        time.sleep(0.1)
    pytest.fail("the servers did not get there within a minute")


@contextmanager
def running(names, *flags):
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip(f"{names[0]} is not on PATH")
    address = f"127.0.0.1:{free_port()}"
    command = [program, f"--web.listen-address={address}", "--log.level=error", *flags]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: fetch(f"http://{address}/-/ready", {}, 5).status == 200)
            yield address
        finally:
            process.kill()


def prometheus(folder, *jobs):
    config = folder / "prometheus.yml"
    config.write_text(json.dumps({"scrape_configs": jobs}))
    return running(["prometheus"], f"--config.file={config}", f"--storage.tsdb.path={folder}/data")


def job(name, address, interval="500ms"):
    targets = [{"targets": [address]}]
    return {
        "job_name": name,
        "scrape_interval": interval,
        "honor_labels": True,
        "static_configs": targets,
    }


def now():
    return datetime.now(UTC)


def since(start):
    return Window(start, now())


class Lab:
    """A Prometheus that scrapes a Pushgateway, an application, and a target that is down."""

    def __init__(self, gateway):
        self.gateway = gateway
        self.exposed = {}
        self.app = Stub(self._expose)
        self.broken = Stub((500, ""))
        self.url = ""

    def _expose(self, _):
        values = {"clock": time.time(), **self.exposed}
        return 200, "".join(f"{k} {v}\n" for k, v in values.items()), {"Content-Type": "text/plain"}

    def push(self, instance, text):
        url = f"http://{self.gateway}/metrics/job/trialRun/instance/{instance}"
        httpx.put(url, content=f"{text}\n", trust_env=False).raise_for_status()

    def delete(self, instance):
        url = f"http://{self.gateway}/metrics/job/trialRun/instance/{instance}"
        httpx.delete(url, trust_env=False).raise_for_status()

    def await_series(self, query):
        url = str(httpx.URL(f"{self.url}/api/v1/query", params={"query": query}))
        eventually(lambda: json.loads(fetch(url, {}, 5).body)["data"]["result"])

    def metric(self, query, **fields):
        return {"type": "prometheus", "url": self.url, "query": query, **fields}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running(["prometheus-pushgateway", "pushgateway"], "--persistence.file=") as gateway:
        lab = Lab(gateway)
        jobs = job("push", gateway), job("app", lab.app.address), job("dead", lab.broken.address)
        with prometheus(tmp_path_factory.mktemp("prometheus"), *jobs) as address:
            lab.url = f"http://{address}"
            lab.await_series("count_over_time(clock[1m]) > 5")
            yield lab
        lab.app.close()
        lab.broken.close()


@pytest.fixture
def place():
    """Patient enough for a busy machine, on which a scrape may time out."""
    return Place(timeout=replace(BRIEF, retry=0.2, outage=60))


def test_a_range_is_read_at_the_end_of_the_window_without_waiting(lab, place):
    window = since(now() - timedelta(seconds=2))
    found = place.measure(lab.metric("max_over_time(clock[{{ range }}])"), window=window)
    assert window.start.timestamp() < found.value < window.end.timestamp() + 1
    assert place.stop.pauses == []


def test_a_push_in_the_second_that_kubernetes_drops_is_seen(lab, place):
    start = now()
    lab.push("last", "p95 1\nspread 1")
    lab.await_series('p95{instance="last"}')
    window = Window(start, now())
    lab.push("last", "p95 2\nspread 0.5")
    instant = lab.metric('scalar(p95{instance="last"})', errorQuery='spread{instance="last"}')
    ranged = lab.metric('max_over_time(p95{instance="last"}[30s])', name="ranged")
    first, second = place.collect(instant, ranged, window=window)
    assert (first.value, first.error, second.value) == (2, 0.5, 2)


def test_a_default_does_not_hide_a_push_that_is_yet_to_be_scraped(lab, place):
    window = since(now())
    lab.push("default", "errors 4")
    metric = lab.metric("sum(max_over_time(errors[30s])) or vector(0)")
    assert place.measure(metric, window=window).value == 4


def test_a_late_look_reads_the_first_scrape_after_the_window(lab, place):
    window = since(now())
    lab.await_series(f"clock > {window.end.timestamp() + 4}")
    found = place.measure(lab.metric("clock"), window=window)
    assert window.end.timestamp() + 1 < found.value < window.end.timestamp() + 4
    assert place.stop.pauses == []


def test_a_series_that_ends_with_the_job_is_read_at_the_end(lab, place):
    start = now()
    lab.exposed["progress"] = 9
    lab.await_series("progress")
    window = since(start)
    del lab.exposed["progress"]
    assert place.measure(lab.metric("progress"), window=window).value == 9


def test_a_series_that_stopped_before_the_trial_is_refused(lab, place):
    lab.exposed["frozen"] = f"5 {time.time() * 1000:.0f}"
    lab.await_series("frozen")
    with pytest.raises(TrialFailure, match="last sample of frozen is from before this trial"):
        place.measure(lab.metric("frozen"), window=since(now()))


@pytest.fixture(scope="module")
def after_a_push(lab):
    """A window that opens just after some values were pushed."""
    lab.push("early", "old_a 1\nold_b 2")
    lab.await_series("old_a")
    return since(now())


@pytest.mark.parametrize(
    "query", ["scalar(old_a)", "avg_over_time(old_a[10s])", 'sum({__name__=~"old_.+"})']
)
def test_a_value_from_an_earlier_trial_is_refused(lab, place, after_a_push, query):
    with pytest.raises(TrialFailure, match=r'stale value, pushed to \{instance="early"'):
        place.measure(lab.metric(query), window=after_a_push)


def test_a_push_during_warm_up_counts(lab, place, after_a_push):
    trial = {"startTimeOffset": "2m"}
    assert place.measure(lab.metric("old_a"), window=after_a_push, trial=trial).value == 1


def test_a_push_from_an_init_container_counts(lab, place, after_a_push):
    metric = lab.metric("old_a")
    status = {"startTime": (after_a_push.start - timedelta(minutes=2)).isoformat()}
    place.spans = [PodSpan({"metadata": {"labels": {"app": "web"}}, "status": status}, 1)]
    with pytest.raises(TrialFailure, match="stale"):
        place.measure(metric, window=after_a_push)
    labels = trial_of(experiment_with(metric)).labels["trialRun"]
    place.spans.append(PodSpan({"metadata": {"labels": labels}, "status": status}, 1))
    assert place.measure(metric, window=after_a_push).value == 1


def test_a_range_may_not_reach_back_to_an_earlier_push(lab, place):
    lab.push("shared", "mixed 1")
    lab.await_series("mixed")
    start = now()
    lab.push("shared", "mixed 3")
    window = since(start)
    assert place.measure(lab.metric("last_over_time(mixed[1m])"), window=window).value == 3
    with pytest.raises(TrialFailure, match="stale"):
        place.measure(lab.metric("avg_over_time(mixed[1m])"), window=window)


def test_a_push_that_may_not_be_the_last_is_not_used(lab, place):
    start = now()
    lab.push("lost", "partial 1")
    lab.await_series("partial")
    window = since(start)
    lab.delete("lost")
    with pytest.raises(InfrastructureFault, match="has not scraped partial from the Pushgateway"):
        place.measure(lab.metric("partial"), window=window, timeout=BRIEF)


@pytest.mark.parametrize(
    ("query", "error", "cause"),
    [
        ('scalar(typo{job="app"})', TrialFailure, 'no data for typo{job="app"}'),
        ("up", TrialFailure, "gives 3 series"),
        ("scalar(up)", TrialFailure, "gives NaN"),
        ("clock < 0", TrialFailure, "gives no data"),
        ("1 / 0", TrialFailure, "the value is Infinity"),
        ("scalar(up", InputError, "parse error"),
        ("up[1m]", InputError, "gives a matrix"),
    ],
)
def test_anything_but_one_number_is_a_named_failure(lab, place, after_a_push, query, error, cause):
    with pytest.raises(error, match=cause):
        place.measure(lab.metric(query), window=after_a_push)


def test_a_query_that_only_the_server_can_parse_waits_for_every_target(lab, place, monkeypatch):
    monkeypatch.setattr(promql, "selections", lambda _: None)
    window = since(now())
    assert place.measure(lab.metric("clock"), window=window).value > window.end.timestamp() + 1


def test_a_server_without_a_targets_api(lab, place, serve):
    def only_queries(request):
        if request.path != "/api/v1/query":
            return 404, ""
        reply = httpx.get(lab.url + request.path, params=request.query, trust_env=False)
        return reply.status_code, reply.text

    window, url = since(now()), serve(only_queries).url
    scraped = lab.metric("clock", url=url)
    absent = lab.metric("never_seen or vector(0)", url=url, name="absent")
    first, second = place.collect(scraped, absent, window=window)
    assert first.value > window.end.timestamp() + 1
    assert second.value == 0


def test_a_new_server_is_given_time_to_find_only_the_target_that_matters(lab, place, tmp_path):
    start = now()
    lab.push("new", "first_result 8")
    window = since(start)
    jobs = job("push", lab.gateway), job("slow", lab.app.address, interval="1h")
    with prometheus(tmp_path, *jobs) as address:
        place.routes["optimize-lab-prometheus.lab.svc:9090"] = f"http://{address}"
        metric = lab.metric("scalar(first_result)", url="")
        found = place.measure(metric, window=window, trial=BUILTIN)
        with pytest.raises(TrialFailure, match="no data for never_pushed"):
            place.measure(lab.metric("never_pushed", url=""), window=window, trial=BUILTIN)
    assert (found.value, found.attempts_remaining) == (8, 2)
