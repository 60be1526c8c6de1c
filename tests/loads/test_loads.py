"""Which files a load takes with it, what it refuses, and what k6 makes of them."""

import base64
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kubetrial.errors import InputError
from kubetrial.workloads.options import WorkloadOptions
from tests.workloads.support import Drafted


def write(folder, **files):
    for name, content in files.items():
        path = folder / name.replace("__", "/", 1).replace("_", ".")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def mounted(drafted):
    """The files that the Job's pod would see."""
    config_map = drafted.experiment.resources[-1]
    content = {key: text.encode() for key, text in config_map.get("data", {}).items()}
    content |= {k: base64.b64decode(v) for k, v in config_map.get("binaryData", {}).items()}
    volume, _ = drafted.trial().job["spec"]["template"]["spec"]["volumes"]
    return {item["path"]: content[item["key"]] for item in volume["configMap"]["items"]}


def test_a_k6_script_takes_what_it_names_byte_for_byte_and_nothing_else(tmp_path):
    files = {
        "tests__load_js": "\ufeffimport { a } from '../lib/a.js';\r\n"
        "open(`../data/${n}.csv`) // {{ \t\r\n",
        "lib__a_js": 'export const a = open("./a.bin", "b"); get("http://web.shop/")\n\n',
        "lib__a_bin": b"\0\xff\x1b",
        "data__1_csv": " é\n",
    }
    write(tmp_path, tests___env="TOKEN=1", lib__unused_js="", **files)

    drafted = Drafted(options={"k6": str(tmp_path / "tests/load.js")})

    theirs = {
        path: content for path, content in mounted(drafted).items() if "kubetrial" not in path
    }
    assert theirs.keys() == {"tests/load.js", "lib/a.js", "lib/a.bin", "data/1.csv"}
    assert all(content == (tmp_path / path).read_bytes() for path, content in theirs.items())
    assert drafted.load["workingDir"] == "/load/tests"


def test_a_locust_file_takes_its_modules(tmp_path):
    write(
        tmp_path,
        load_py="import os\nfrom lib.users import A",
        lib__users_py="open('a.csv')",
        a_csv="",
    )

    drafted = Drafted(options={"locust": str(tmp_path / "load.py")})

    assert mounted(drafted).keys() >= {"load.py", "lib/users.py", "a.csv"}
    assert drafted.load["env"]["LOCUST_HOST"] == "http://web:80"


def test_a_script_for_another_host_is_refused_unless_a_variable_leads_here(tmp_path):
    write(tmp_path, load_js="// see https://k6.io\nget(__ENV.BASE || 'https://shop.example.com')")
    options = {"k6": str(tmp_path / "load.js")}

    with pytest.raises(InputError, match=r"to shop\.example\.com, which.*use http://web:80"):
        Drafted(options=options)
    assert "also names shop" in Drafted(options=options | {"env": ("BASE=http://web",)}).warnings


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
        write(tmp_path, load=content)

    with pytest.raises(InputError, match=problem):
        Drafted(options={option: str(tmp_path / "load")})


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"k6": "a", "path": "/"}, "drop --path"),
        ({"k6": "a", "locust": "b"}, "drop --locust"),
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


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            running.seen.append((self.command, self.headers["Content-Type"], body))
            self.send_response(404 if self.path == "/absent" else 200)
            self.send_header("Content-Length", "12")
            self.end_headers()
            self.wfile.write(b"no such page")

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.seen, running.url = [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


def run_k6(folder, drafted, **variables):
    """Runs the Job's command on this machine."""
    folder.mkdir()
    for path, content in mounted(drafted).items():
        (folder / path).write_bytes(content)
    environment = os.environ | drafted.load["env"] | {"TMPDIR": str(folder), "WARM_UP_SECONDS": "0"}
    done = subprocess.run(
        ["sh", "kubetrial.sh"],
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.service
def test_plain_requests_have_their_method_body_and_rate(tmp_path, server):
    drafted = Drafted(options={"body": '{"a": "$(b)"}', "rate": 5, "duration": 2, "headroom": 100})

    code, output = run_k6(tmp_path / "pod", drafted, URL=server.url)

    assert (code, "errors_percent=0.000" in output) == (0, True), output
    assert set(server.seen) == {("POST", "application/json", b'{"a": "$(b)"}')}
    assert 18 <= len(server.seen) <= 22


@pytest.mark.service
def test_a_scripts_threshold_is_a_result_and_its_own_summary_does_not_hide_ours(tmp_path, server):
    script = """
        import http from 'k6/http';
        export const options = { vus: 2, iterations: 6, thresholds: { http_reqs: ['count<3'] } };
        export function setup() { return __ENV.BASE; }
        export function handleSummary() { return {}; }
        export default function (base) { http.get(base); }
    """
    write(tmp_path, load_js=script)

    drafted = Drafted(options={"k6": str(tmp_path / "load.js")})
    code, output = run_k6(tmp_path / "pod", drafted, BASE=server.url)

    assert (code, len(server.seen)) == (0, 6), output
    assert "http_reqs count<3\n" in output
    assert "thresholds_failed=1\n" in output


@pytest.mark.service
def test_a_load_that_mostly_errors_fails_with_a_sample_and_no_credentials(tmp_path, server):
    drafted = Drafted(options={"header": ("Authorization: hunter2",), "duration": 1})

    code, output = run_k6(tmp_path / "pod", drafted, URL=f"{server.url}/absent")

    assert code == 1
    assert "404 Not Found\nno such page" in output
    assert "hunter2" not in output


@pytest.mark.service
def test_a_load_that_cannot_meet_its_bound_ends_early_and_still_gives_values(tmp_path, server):
    drafted = Drafted(options={"rate": 5, "duration": 12})

    code, output = run_k6(tmp_path / "pod", drafted, URL=server.url, KUBETRIAL_MAX_P95_MS="0.001")

    values = dict(line.split("=") for line in output.splitlines()[-5:])
    assert (code, values["thresholds_failed"]) == (0, "0"), output
    assert float(values["p95_ms"]) > 0.001
    assert len(server.seen) < 5 * 12 * 0.75


@pytest.mark.service
def test_a_few_slow_requests_at_the_start_do_not_end_a_load(tmp_path, server):
    """Early on they are over 5% of the requests so far, but not of those that the run will send."""
    script = """
        import { Trend } from 'k6/metrics';
        import execution from 'k6/execution';
        import http from 'k6/http';
        const latency = new Trend('http_req_duration', true);
        const stages = [{ target: 4, duration: '2s' }, { target: 60, duration: '3s' }];
        const up = { executor: 'ramping-arrival-rate', startRate: 4, stages, preAllocatedVUs: 50 };
        const thresholds = { http_req_duration: ['max<1'] };
        export const options = { scenarios: { up }, thresholds };
        export default function () {
          if (execution.scenario.iterationInTest < 3) latency.add(1e6);
          http.get(__ENV.BASE);
        }
    """
    write(tmp_path, load_js=script)
    drafted = Drafted(options={"k6": str(tmp_path / "load.js")})

    code, output = run_k6(tmp_path / "pod", drafted, BASE=server.url, KUBETRIAL_MAX_P95_MS="9000")

    assert (code, len(server.seen) > 90) == (0, True), output
    assert "thresholds_failed=1\n" in output


def test_the_load_is_described_for_the_report():
    load = Drafted(options={"rate": 7, "path": '/a"b'}).experiment.trial.load

    assert load.description.startswith("7 requests a second to http://web:80/a")


@pytest.mark.parametrize(("option", "variable"), [("k6", "BASE"), ("locust", "LOCUST_HOST")])
def test_a_variable_that_leads_to_another_host_is_refused(tmp_path, option, variable):
    write(tmp_path, load_js="get(BASE, 'http://web')")
    options = {option: str(tmp_path / "load.js"), "env": (f"{variable}=https://shop.example.com",)}

    with pytest.raises(InputError, match=r"sends its load to shop\.example\.com"):
        Drafted(options=options)


@pytest.mark.service
def test_a_load_that_falls_behind_its_rate_says_so_after_its_warm_up(tmp_path, server):
    slow = """import http from 'k6/http'; import { sleep } from 'k6';
    const rate = {executor: 'constant-arrival-rate', rate: 20, duration: '2s', preAllocatedVUs: 1};
    export const options = { scenarios: { rate } };
    export default function () { http.get(__ENV.URL); sleep(0.5); }"""
    write(tmp_path, load_js=slow)
    drafted = Drafted(options={"k6": str(tmp_path / "load.js")})

    _, output = run_k6(tmp_path / "pod", drafted, URL=server.url, WARM_UP_SECONDS="2")

    assert float(re.search(r"dropped_percent=(\S+)", output)[1]) > 50, output
    assert drafted.metrics["dropped_percent"].voids
    assert len(server.seen) > 5, "the load alone makes at most five requests"
