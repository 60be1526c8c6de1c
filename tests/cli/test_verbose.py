"""`--verbose` shows requests and decisions on standard error, and never a secret."""

import json

import pytest

from kubetrial.cli import app, main
from tests.support import manifests as m
from tests.support.command import kubetrial


@pytest.mark.parametrize("command", [name for name in app if not name.startswith("-")])
def test_every_command_offers_it(command, capsys):
    assert main([command, "--help"]) == 0
    assert "--verbose" in capsys.readouterr().out


@pytest.mark.usefixtures("prefect")
@pytest.mark.long
def test_a_run_shows_its_requests_and_decisions_without_secrets(kube, tmp_path):
    kube.apply(m.workload(), m.service())
    secret = m.core("Secret", "login", stringData={"password": "correct-horse-battery"})
    file = tmp_path / "experiment.yaml"
    file.write_text(m.experiment(kube.namespace, [1], secret))
    token = kube("config", "view", "--raw", "-o", "jsonpath={.users[0].user.token}")

    done = kubetrial("run", file, "--confirm=0", "--json", "-v")

    assert f"/apis/apps/v1/namespaces/{kube.namespace}/deployments/web" in done.stderr
    assert "kubetrial.experiments" in done.stderr
    assert "correct-horse-battery" not in done.stderr
    assert token not in done.stderr
    assert json.loads(done.stdout)["phase"] == "Completed"
