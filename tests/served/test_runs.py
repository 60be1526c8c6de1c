"""Runs that reach `kubetrial serve` or a worker through Prefect's API."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support import manifests as m
from tests.support.command import background, kubetrial, trials
from tests.support.kube import eventually
from tests.support.ports import free_port
from tests.support.prefect import Api, stock_server

DEPLOYMENTS = Path(__file__).parents[2] / "deployments"


def endings(api, *submissions):
    started = [api.start(api.deployment("experiment"), **each) for each in submissions]
    return [eventually(lambda run=run: api.ending(run), 240, every=1) for run in started]


def test_a_served_run_gets_no_commands_secrets_or_files_of_the_host(api, serving):
    secret = m.core("Secret", "token", stringData={"a": "b"})
    with serving():
        local, with_secret, with_path = endings(
            api,
            {"experiment": m.local_experiment(), "local": True, "budget": None},
            {"experiment": m.local_experiment("true", (1,), secret)},
            {"experiment": "/etc/hostname"},
        )
        with pytest.raises(httpx.HTTPStatusError):
            api.start(api.deployment("experiment"), experiment="any", budget=0)

    assert "serve --local" in local["message"]
    assert "has a Secret" in with_secret["message"]
    assert "no experiment is saved as" in with_path["message"]


@pytest.mark.long
@pytest.mark.parametrize("how", ["cancel", "ctrl-c", "terminate"])
def test_a_saved_experiment_is_offered_and_stopping_its_run_cleans_up(
    api, serving, name, tmp_path, how
):
    task = {"name": "note", "command": ["sh", "-c", f"touch {tmp_path}/$0"]}
    source = m.local_experiment(
        f"touch {tmp_path}/load; sleep 600", name=name, trial={"setupTasks": [task]}
    )
    with serving("--local") as server:
        kubetrial("save", "-", stdin=source)
        eventually(lambda: name in str(api.deployment("experiment")["parameter_openapi_schema"]))
        run = api.start(api.deployment("experiment"), experiment=name, local=True)
        eventually((tmp_path / "load").exists, 180)
        if how == "cancel":
            api.set_state(run, "CANCELLING")
        elif how == "ctrl-c":
            server.signal(signal.SIGINT)
        else:
            server.process.terminate()

        eventually((tmp_path / "delete").exists)
        assert eventually(lambda: api.ending(run), every=1)["type"] == "CANCELLED"
        eventually(lambda: trials(name)[0]["phase"] == "Interrupted")


@pytest.mark.service
def test_serving_beyond_loopback_needs_a_password():
    said = kubetrial("serve", "--host=0.0.0.0", code=2).stderr

    assert "PREFECT_SERVER_API_AUTH_STRING" in said


@pytest.mark.long
@pytest.mark.service
def test_a_new_server_has_a_password_and_default_schedules(name, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBETRIAL_HOME", str(tmp_path / "home"))
    port, secret = free_port(), {"PREFECT_SERVER_API_AUTH_STRING": "me:sesame"}
    with background("serve", "--host=127.0.0.2", f"--port={port}", **secret) as server:
        eventually(lambda: "Serving" in server.output, 300)
        url = f"http://127.0.0.2:{port}"
        assert httpx.post(f"{url}/api/flows/filter").status_code == 401
        api = Api(url, auth=("me", "sesame"))

        listed = kubetrial("schedules").stdout
        (swept,) = eventually(lambda: api.runs_of(api.deployment("sweep"), "Skipped"), 240, every=1)
        kinds = {kind["slug"] for kind in api.post("/block_types/filter")}
        server.signal(signal.SIGINT)
        server.process.wait(120)

    assert ["sweep", "sweep", "every", "10m", "active"] in map(str.split, listed.splitlines())
    assert "no kubeconfig" in swept["state"]["message"]
    assert {"kubetrial-cluster", "kubetrial-store", "kubetrial-aws"} <= kinds


@pytest.mark.long
@pytest.mark.service
def test_prefect_deploy_and_a_process_worker_keep_templates_intact(name, tmp_path):
    settings = m.core("ConfigMap", "settings", data={"TWICE": "0"})
    patch = {
        "targetRef": {"kind": "ConfigMap", "name": "settings"},
        "patch": 'data: {TWICE: "{{ values.size * 2 }}"}',
    }
    job = m.job("echo size=$TWICE")
    job["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [
        {"configMapRef": {"name": "settings"}}
    ]
    source = m.local_experiment(
        "", (4,), settings, name=name, patches=[patch], trial={"jobTemplate": job}
    )
    saved = kubetrial("save", "-", stdin=source).stdout.strip()

    with stock_server(tmp_path / "stock") as port:
        api = Api(f"http://127.0.0.1:{port}")
        prefect = [sys.executable, "-m", "prefect", "--no-prompt"]
        added = {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api", "KUBETRIAL_ALLOW_LOCAL": "1"}
        where = {"env": os.environ | added, "cwd": tmp_path}
        for command in (
            ["work-pool", "create", "kubetrial", "--type=process"],
            ["deploy", "--all", f"--prefect-file={DEPLOYMENTS / 'prefect.yaml'}"],
        ):
            subprocess.run([*prefect, *command], check=True, **where)
        with subprocess.Popen([*prefect, "worker", "start", "--pool=kubetrial"], **where) as worker:
            try:
                given = {"local": True, "confirm": 0, "new": True}
                ended = [endings(api, {"experiment": each, **given})[0] for each in (saved, source)]
            finally:
                worker.kill()

    assert [each["type"] for each in ended] == ["COMPLETED"] * 2, ended
    for round_ in "12":
        assert trials(name, "--round", round_)[0]["values"] == {"served": 44}


def test_the_manifests_for_a_cluster_are_accepted(kube):
    accepted = kube("apply", "--dry-run=server", "-f", DEPLOYMENTS / "cluster" / "serve.yaml")

    assert "deployment.apps/kubetrial created" in accepted
