"""Prefect's server dies or refuses, around trials that must not suffer for it."""

import json
import os
import random
import signal

import pytest

from tests.support.command import background, kubetrial
from tests.support.prefect import stock_server
from tests.support.proxy import faulty

pytestmark = pytest.mark.long


def test_the_embedded_server_is_restarted_if_it_dies(scene, tmp_path):
    address = tmp_path / "home" / "prefect" / "address.json"
    with background(*scene.command, KUBETRIAL_HOME=str(tmp_path / "home")) as running:
        scene.reach_load()
        first = json.loads(address.read_text())
        os.kill(first["pid"], signal.SIGKILL)
        running.finish()

    assert json.loads(address.read_text())["pid"] != first["pid"]
    assert [trial["attempt"] for trial in scene.assert_exact()] == [1, 1]


def test_a_stock_server_that_answers_503_is_ridden_out(scene, tmp_path):
    # Beyond its own 503s, one subflow is refused for longer than Prefect's client retries.
    dice, refusals = random.Random(0), iter(range(7))

    def rule(head):
        blocked = head.startswith("POST /api/task_runs/") and next(refusals, None) is not None
        return (503, {}) if blocked or (head.startswith("POST") and dice.random() < 0.1) else None

    with stock_server(tmp_path / "stock") as port, faulty(port) as proxy:
        proxy.rule = rule
        said = kubetrial(*scene.command, PREFECT_API_URL=f"{proxy.url}/api").stderr

    assert "trying again" in said
    assert [trial["attempt"] for trial in scene.assert_exact()] == [1, 1]
