"""`--json` on the commands that print a result."""

import json

import pytest

from kubetrial.cli import app
from tests.support import manifests as m
from tests.support.command import kubetrial

ALWAYS_JSON = {"crds", "hints", "schema"}
PRINT_A_FILE = {"completion", "init"}


@pytest.fixture
def call(call):
    return lambda *arguments, code=0: json.loads(call(*arguments, "--json", code=code).out)


def test_every_command_that_prints_a_result_takes_json():
    commands = {name for name in app if not name.startswith("-")}
    without = {
        name for name in commands if "--json" not in app[name].assemble_argument_collection()
    }

    assert {"run", "sweep"} <= commands
    assert without <= ALWAYS_JSON | PRINT_A_FILE | {"serve"}


def test_validate_gives_a_verdict_on_each_file(call, tmp_path):
    good, bad = tmp_path / "good.yaml", tmp_path / "bad.yaml"
    good.write_text(m.local_experiment())
    bad.write_text("spec:\n  a: [1\n")

    first, second = call("validate", good, bad, code=2)

    assert (first["file"], first["valid"], first["warnings"]) == (str(good), True, [])
    assert not second["valid"]
    assert "bad.yaml:" in second["error"]


def test_a_run_prints_its_findings_and_nothing_else(prefect, call, tmp_path):
    file = tmp_path / "tune.yaml"
    file.write_text(m.local_experiment())

    found = json.loads(kubetrial("run", file, "--local", "--confirm=0", "--json").stdout)

    assert (found["phase"], found["spent"]) == ("Completed", 2)
    assert found["recommendation"]["assignments"]
    assert found == call("report", "tune")
    assert call("pause", "tune") == {"name": "tune", "result": "paused"}
    assert call("save", file)["name"].startswith("tune@")
    assert call("destroy", "tune", "--yes") == {
        "name": "tune",
        "result": "destroyed",
        "actions": [],
    }


def test_a_sweep_with_nothing_to_undo_prints_an_empty_list(call, kube):
    assert call("sweep", "-n", kube.namespace) == []
