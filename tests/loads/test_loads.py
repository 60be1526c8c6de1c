"""The load that the options give: its files, its requests and its bounds, and what is refused."""

import base64
import re
import shutil
import time

import pytest

from kubetrial.errors import InputError
from kubetrial.loads.model import LoadPod
from kubetrial.metrics.load_comparison import slow_routes, unlike_answers
from kubetrial.spec.load_report import Slowdown
from kubetrial.store import TrialRecord
from kubetrial.trials.load_evidence import why_it_proves_nothing
from kubetrial.workloads.options import WorkloadOptions
from tests.loads.support import CASES, listening, run_pod, run_script, serving, write
from tests.support.ports import free_port
from tests.workloads.support import Drafted, workload


def mounted(drafted):
    """The files that the Job's pod would see."""
    config_map = drafted.experiment.resources[-1]
    content = {key: text.encode() for key, text in config_map.get("data", {}).items()}
    content |= {k: base64.b64decode(v) for k, v in config_map.get("binaryData", {}).items()}
    volume, _ = drafted.trial().job["spec"]["template"]["spec"]["volumes"]
    return {item["path"]: content[item["key"]] for item in volume["configMap"]["items"]}


@pytest.mark.parametrize(
    ("option", "content", "problem"),
    [
        ("k6", None, "no such file"),
        ("k6", "x" * 2**20, "limit of 900 KiB"),
        ("locust", "\ndef (", "load:2: this is not Python"),
        ("job", "kind: Pod\nmetadata: {name: a}", "one Job"),
        ("job", "- 1", "needs a `kind`"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named(tmp_path, option, content, problem):
    if content:
        write(tmp_path, {"load": content})

    with pytest.raises(InputError, match=problem):
        Drafted(options={option: str(tmp_path / "load")})


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"k6": "a", "path": "/"}, "drop --path"),
        ({"k6": "a", "locust": "b"}, "drop --locust"),
        ({"job": "a", "load_image": "b"}, "drop --load-image"),
        ({"env": ("a b",)}, "NAME=VALUE"),
        ({"headroom": float("nan")}, "--headroom must be 0 or more"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options, problem):
    with pytest.raises(InputError, match=problem):
        WorkloadOptions(**options)


def test_a_header_gets_its_secret_from_kubernetes_and_other_text_stays_text():
    env = Drafted(options={"header": ("Authorization: $(HOME) secret:api/token",)}).load["env"]

    assert env["HEADER_1"] == "Authorization: $$(HOME) $(HEADER_1_SECRET_0)"
    source = env["HEADER_1_SECRET_0"]["valueFrom"]
    assert source == {"secretKeyRef": {"name": "api", "key": "token"}}


def test_a_scripts_files_reach_its_pod_byte_for_byte(tmp_path):
    script = "\ufeffexport default open('../data/a.bin', 'b') // {{ '../.env' \t\r\n"
    write(tmp_path, {"tests/load.js": script, "data/a.bin": b"\0\xff\x1b", ".env": "TOKEN=1"})

    drafted = Drafted(options={"k6": str(tmp_path / "tests/load.js")})

    theirs = {path: data for path, data in mounted(drafted).items() if "kubetrial" not in path}
    assert theirs == {"tests/load.js": script.encode(), "data/a.bin": b"\0\xff\x1b"}
    assert drafted.load["workingDir"] == "/load/tests"
    assert drafted.summary.endswith("files into the cluster: data/a.bin, tests/load.js.")


def test_a_locust_file_gets_the_service_and_the_image_with_its_packages(tmp_path):
    options = {"locust": shutil.copy(CASES / "locust-packages/locustfile.py", tmp_path)}

    with pytest.raises(InputError, match="has no faker"):
        Drafted(options=options)
    load = Drafted(options=options | {"load_image": "shop/locust:1"}).load

    assert (load["image"], load["env"]["LOCUST_HOST"]) == ("shop/locust:1", "http://web:80")


@pytest.mark.parametrize(
    ("options", "description"),
    [
        ({"rate": 7, "path": '/a"b'}, "7 requests a second to http://web:80/a%22b"),
        ({"locust": str(CASES / "locust-exception/locustfile.py")}, "20 users of locustfile.py"),
        ({"locust": str(CASES / "locust-shape/locustfile.py")}, "the shape of locustfile.py"),
    ],
)
def test_the_load_is_described_for_the_report(options, description):
    assert Drafted(options=options).experiment.trial.load.description == description


def probed(path):
    return workload(livenessProbe={"httpGet": {"port": 8080, "path": path}})


@pytest.mark.parametrize("path", [None, "/healthz", "/healthz/?verbose=1"])
def test_a_health_check_is_no_load(path):
    with pytest.raises(InputError, match=r"health check.*--path.*--k6 or --locust.*--job"):
        Drafted(probed("/healthz"), options={"path": path})


@pytest.mark.parametrize("options", [{"path": "/"}, {"path": "/orders", "body": "{}"}])
def test_a_home_page_or_a_post_is_a_load_even_if_a_probe_gets_its_path(options):
    assert Drafted(probed(options["path"]), options=options).load["env"]["URL"]


@pytest.mark.parametrize(
    ("options", "route", "tail"),
    [
        ({}, Slowdown(percent=50), Slowdown(percent=100, milliseconds=20)),
        ({"max_slowdown": 10}, Slowdown(percent=25), Slowdown(percent=50, milliseconds=20)),
        (
            {"max_latency": 400},
            Slowdown(up_to_milliseconds=400),
            Slowdown(percent=100, milliseconds=20, up_to_milliseconds=400),
        ),
    ],
)
def test_the_bounds_on_routes_and_the_tail_follow_that_on_latency(options, route, tail):
    metrics = Drafted(options=options).metrics

    assert (metrics["slow_routes"].slowdown, metrics["slow_tail"].slowdown) == (route, tail)
    assert metrics["dropped_percent"].voids


def send(folder, options, url, **variables):
    """Runs the drafted Job's command on this machine, with its requests going to this URL."""
    drafted = Drafted(options=options)
    variables = {"URL": url, "WARM_UP_SECONDS": "0"} | variables
    return run_pod(
        folder,
        LoadPod("", drafted.load["command"], mounted(drafted), ".", drafted.load["env"]),
        **variables,
    )


@pytest.mark.service
def test_plain_requests_have_their_method_body_and_rate(tmp_path):
    options = {"body": '{"a": "$(b)"}', "rate": 5, "duration": 2, "headroom": 100}

    with serving() as server:
        ran = send(tmp_path, options, server.url)

    assert ran["errors_percent"] == 0
    assert set(server.seen) == {("POST", "/", "application/json", b'{"a": "$(b)"}')}
    assert 18 <= len(server.seen) <= 22


@pytest.mark.service
def test_a_load_that_mostly_errors_fails_with_a_sample_and_no_credentials(tmp_path):
    options = {"header": ("Authorization: hunter2",), "duration": 1}

    with serving(lambda path: (404, "no such page")) as server:
        ran = send(tmp_path, options, f"{server.url}/absent?key=hunter2")

    assert ran.code == 1
    assert "404 Not Found no such page" in ran.output
    assert "hunter2" not in ran.output


@pytest.mark.service
def test_a_load_that_cannot_meet_its_bound_ends_early_and_still_gives_values(tmp_path):
    with serving() as server:
        ran = send(tmp_path, {"rate": 5, "duration": 12}, server.url, KUBETRIAL_MAX_P95_MS="0.001")

    assert ran["thresholds_failed"] == 0
    assert ran["p95_ms"] > 0.001
    assert len(server.seen) < 5 * 12 * 0.75


def send_to_service(folder, name, path, edit=lambda source: source):
    """The report of a second of plain requests to one of the cases' services."""
    port = free_port()
    source = (CASES / "services" / name).read_text().replace("(8080)", f"({port}, '127.0.0.1')")
    with listening(["node", "-e", edit(source)], port) as url:
        return send(folder, {"duration": 1}, url + path).report


@pytest.mark.service
def test_a_redirect_to_a_login_page_proves_nothing(tmp_path):
    report = send_to_service(tmp_path, "redirect.js", "/dashboard")

    trial = TrialRecord(number=1, role="baseline", assignments={}, load_report=report)
    assert "redirected to /login" in why_it_proves_nothing(trial)


@pytest.mark.service
def test_errors_that_come_with_status_200_are_unlike_the_baselines_answers(tmp_path):
    def throttled(count):
        """There is no CPU limit here, so this stands in for the kernel's count of throttling."""
        return lambda source: re.sub(r"(const throttled = \(\) =>).*", rf"\1 {count};", source)

    today, starved = (
        send_to_service(tmp_path, "shed.js", "/work", throttled(count)) for count in (0, "seen + 1")
    )

    (found,) = unlike_answers([starved], [today])
    assert re.search(
        r"GET /work are status 200 \{error:overloaded}.* gives status 200 \{data}", found
    )


@pytest.mark.service
def test_a_starved_route_with_3_percent_of_the_requests_is_named(tmp_path):
    def load(seconds):
        with serving(lambda path: (200, time.sleep(seconds * (path == "/export")) or "")) as server:
            script = (CASES / "starved-sidecar/load.js").read_text()
            write(tmp_path, {"load.js": script.replace("http://web", server.url)})
            return run_script(tmp_path / "load.js", LOAD_SECONDS="2", LOAD_PERCENT="1000")

    today, starved = load(0.1), load(1)

    (found,) = slow_routes([starved.report], [today.report], Slowdown(milliseconds=100))
    assert found.startswith("GET /export takes")
    assert starved["p95_ms"] < 900, "the overall p95 does not show it"
