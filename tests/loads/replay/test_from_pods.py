"""Replays on a real cluster: from pods' own logs, and from files through the commands."""

import gzip
import json
import re
import signal

import pytest
import yaml

from kubetrial import load_experiment
from kubetrial.loads.replay.load import plan_in
from tests.loads.replay.logs import WRITERS, Hit, shop
from tests.loads.support import CASES
from tests.support import light, services
from tests.support import manifests as m
from tests.support.command import background, kubetrial, trials
from tests.support.kube import eventually

SERVER = """
require('http').createServer((request, response) => {
  const status = request.url.startsWith('/admin') && !request.headers['x-admin'] ? 401 : 200;
  if (request.url.startsWith('/export')) Buffer.alloc(60 << 20, 1);
  response.writeHead(status).end('ok');
  const { method, url } = request;
  console.log(JSON.stringify({ time: Date.now(), method, url, status }));
}).listen(8080);
"""
BRIEFLY = ("--duration=4", "--env=WARM_UP_SECONDS=2", "--max-latency=20000", "--lower-limits")
IN_TURNS = ("--confirm=2", "--parallel=1")


def test_the_pods_log_is_the_default_load_and_other_output_is_refused(kube):
    kube.apply(*light.app(cpu="10m"))
    init = ("init", "deploy/web", "-n", kube.namespace)

    refusal = kubetrial(*init, code=2).stderr
    log = WRITERS["combined"]([*shop(20), Hit(target="/reset?token=hunter2")])
    kube("exec", "-i", "deploy/web", "--", "sh", "-c", "cat >/proc/1/fd/1", stdin=log)
    eventually(lambda: "hunter2" in kube("logs", "deploy/web"))
    done = kubetrial(*init)

    assert all(way in refusal for way in ("no access log", "--replay", "--k6", "--path"))
    experiment = load_experiment(done.stdout)
    assert experiment.spec.scope.traffic.requests == 201
    assert "/reset?token=hunter2" in {r.target for r in plan_in(experiment.resources).requests}
    assert "hunter2" not in done.stdout + done.stderr
    assert re.search(r"201 of \d+ lines were used", done.stderr)
    assert "misses POST /orders: no body is known" in done.stderr


def deploy(kube):
    services.load_images(kube, "node")
    objects = yaml.safe_load_all((CASES / "services/web.yaml").read_text())
    kube.apply(m.core("ConfigMap", "web-source", data={"server.js": SERVER}), *objects)


def visit(kube, *paths):
    fetch = "await fetch('http://127.0.0.1:8080' + path); await new Promise(r => setTimeout(r, 80))"
    script = f"(async () => {{ for (const path of {json.dumps(paths)}) {{ {fetch} }} }})()"
    kube("exec", "deploy/web", "--", "node", "-e", script)


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_tune_from_the_pods_log_resumes_although_the_log_has_grown(kube, tmp_path):
    deploy(kube)
    visit(kube, "/export?token=hunter2", *(f"/products/{number}" for number in range(60)))
    tune = ("tune", "deploy/web", "-n", kube.namespace, *BRIEFLY, *IN_TURNS, "--budget=2", "-y")

    with background(*tune) as first:
        eventually(lambda: "trial 1 " in first.output or first.process.poll(), seconds=400)
        first.signal(signal.SIGINT)
        interrupted = first.finish(1, 130)
    visit(kube, *["/new"] * 30)
    done = kubetrial(*tune, "--json")

    result = json.loads(done.stdout)
    assert result["round"] == 1
    evidence = " ".join(result["verdict"]["evidence"])
    assert "reproduces 100% of the log's requests, and 2 of its 2 routes" in evidence
    assert "of CPU in the replay" in evidence
    kubetrial("report", "web", "-n", kube.namespace, "--output", tmp_path / "report.html")
    shown = [interrupted, done.stderr, done.stdout, str(trials("web", "-n", kube.namespace))]
    assert "hunter2" not in " ".join([*shown, (tmp_path / "report.html").read_text()])
    assert not kube.list("secrets")


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_change_is_unproven_until_the_replay_has_a_login(kube, tmp_path):
    deploy(kube)
    kube.apply(m.core("Secret", "login", stringData={"key": "open-sesame"}))
    reads = [hit for hit in shop(20) if hit.method == "GET"]
    hits = [*reads, *(hit._replace(target="/admin/users") for hit in reads[::2])]
    (tmp_path / "log.gz").write_bytes(gzip.compress(WRITERS["ingress-nginx"](hits).encode()))
    check = ("check", "deploy/web", "-n", kube.namespace, "--replay", tmp_path / "log.gz")
    check += (*BRIEFLY, *IN_TURNS, "--set=memory=400Mi")

    without = kubetrial(*check, code=1).stdout
    logged_in = kubetrial(*check, "--header=X-Admin: secret:login/key").stdout

    assert "could not be proven" in without
    assert "misses GET /admin/users: the statuses were unlike" in " ".join(without.split())
    assert "reproduces 100% of the log's requests" in " ".join(logged_in.split())
