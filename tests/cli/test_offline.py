"""Commands that need neither a cluster nor Prefect."""

import csv
import io
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.support import manifests as m
from tests.support import results as r
from tests.support.command import COMMAND
from tests.support.proxy import write_kubeconfig
from tests.support.runs import run

NGINX = str(ROOT / "examples/nginx/experiment.yaml")


@pytest.fixture
def call(call):
    """Returns the error of a command that is to fail, and the output of any other."""
    return lambda *arguments, code=0: getattr(call(*arguments, code=code), "err" if code else "out")


def test_every_example_is_valid(call):
    files = [*ROOT.glob("examples/*/experiment.yaml"), ROOT / "kubetrial/cli/demo/experiment.yaml"]

    assert call("validate", "--strict", *files).count(": valid") == len(files) > 1


def test_render_shows_parsed_patches_and_the_job(call):
    rendered = json.loads(call("render", NGINX, "--set", "cpu=120", "--json"))

    (patch,) = rendered["patches"]
    assert (patch["target"]["kind"], patch["target"]["name"], patch["type"]) == (
        "Deployment",
        "nginx",
        "strategic",
    )
    limits = patch["data"]["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert limits == {"cpu": "120m", "memory": "256Mi"}
    assert {"name": "CPU", "value": "120"} in rendered["job"]["spec"]["template"]["spec"][
        "containers"
    ][0]["env"]
    assert "cpu: 120m" in call("render", NGINX, "--set", "cpu=120")


def test_trials_are_listed_in_each_format(call):
    run(m.local_experiment("echo size=$SIZE; [ $SIZE = 1 ]"), local=True)

    first, second = json.loads(call("trials", "tune", "--format", "json"))
    rows = list(csv.DictReader(io.StringIO(call("trials", "tune", "--format", "csv"))))

    assert (
        first.items()
        >= {
            "number": 1,
            "role": "baseline",
            "phase": "Completed",
            "assignments": {"size": "1"},
            "values": {"served": 1},
        }.items()
    )
    assert first["startedAt"] < first["finishedAt"] <= second["startedAt"]
    assert (second["reason"], second["namespace"], second["values"]) == ("JobFailed", "local-1", {})
    assert [row["served"] for row in rows] == ["1.0", ""]
    assert call("trials", "tune").splitlines()[2].split() == [
        "2",
        "search",
        "Failed",
        "2",
        "JobFailed",
    ]
    assert "Completed" in call("status")
    assert len(json.loads(call("status", "tune", "-l", "role=search", "--json"))["items"]) == 1


def test_a_long_result_on_a_full_disk_is_one_clear_error():
    experiment = r.sizing(budget=200)
    r.store(experiment, r.searched(experiment, 200))

    with Path("/dev/full").open("w") as full:
        command = [*COMMAND, "trials", "tune", "--format", "csv"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)

    assert done.stderr == "error: cannot write to standard output: No space left on device\n"
    assert done.returncode == 1


def test_destroy_asks_first(call, monkeypatch):
    run(m.local_experiment(), local=True)
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))

    assert "nothing was destroyed" in call("destroy", "tune", "--purge", code=1)
    assert "baseline" in call("trials", "tune")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.yaml"], "absent.yaml"),
        (["run", "broken.yaml"], "broken.yaml:"),
        (["run", NGINX, "--budget", "0"], "budget must be"),
        (["run", NGINX, "--budget", "many"], "--budget"),
        (["run", NGINX, "--local"], "these need a cluster"),
        (["run", NGINX], "no kubeconfig"),
        (["render", NGINX, "--set", "cpus=1"], "cpu"),
        (["trials", "absent"], "no such experiment"),
        (["frobnicate"], "frobnicate"),
    ],
)
def test_bad_input_gets_one_message_and_exit_code_2(
    call, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.yaml").write_text("spec:\n  a: [1\n")

    assert message in call(*arguments, code=2)


def test_an_unreachable_cluster_and_an_unknown_context_are_named(call, tmp_path, monkeypatch):
    monkeypatch.setattr("kubetrial.trials.cluster.backend.CONNECT_TIMEOUT", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("KUBECONFIG", write_kubeconfig(tmp_path / "config", server))

        assert f"cannot reach context other ({server}): Connection refused" in call(
            "run", NGINX, code=1
        )
        assert "no context named prod" in call("run", NGINX, "--context", "prod", code=2)


@pytest.mark.slow
def test_offline_commands_load_nothing_heavy():
    script = (
        "import sys; from kubetrial.cli import main;"
        f"main(['validate', {NGINX!r}]); main(['render', {NGINX!r}]);"
        "heavy = {'prefect', 'kubernetes', 'pandas', 'scipy', 'sqlalchemy'};"
        "sys.exit(str(heavy & set(sys.modules)))"
    )

    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=False
        ).stderr
        == "set()\n"
    )
