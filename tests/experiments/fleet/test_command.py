"""`tune --top N` and `tune -l` on a real cluster, with `report` and `promote` for the whole run."""

import json
import signal

import pytest
import yaml

from kubetrial.cli import main
from tests.support import light
from tests.support import manifests as m
from tests.support.command import background, kubetrial, trials
from tests.support.kube import eventually
from tests.support.prefect import Api
from tests.trials.scheduling.pools import PoolWorker
from tests.trials.scheduling.support import scheduler

ONE_TRIAL = ("--budget=1", "--confirm=0")


def deploy(kube, folder, scripts=None, **cpus):
    """Deploys from `folder`, and returns the file with their loads."""
    entries = {}
    for name, cpu in cpus.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump_all(light.app(name, cpu, team="shop")))
        kube("apply", "-f", folder / f"{name}.yaml")
        load = light.load_file(folder, name, (scripts or {}).get(name))
        entries[f"deployment/{name}"] = {"job": load.name, "lower-limits": True}
    kube("wait", "deploy", "--all", "--for=condition=Available", "--timeout=120s")
    (folder / "kubetrial-loads.yaml").write_text(yaml.safe_dump(entries))
    return folder / "kubetrial-loads.yaml"


def tune(kube, loads, *arguments, code=0):
    command = ("tune", "-n", kube.namespace, "--yes", "--json", *arguments)
    return json.loads(kubetrial(*command, cwd=loads.parent, code=code).stdout)


def states(report):
    return {each["name"]: each["state"] for each in report["workloads"]}


def test_the_best_are_tuned_as_subflows_and_one_failure_stops_no_other(kube, prefect, tmp_path):
    cpus = {"optout": "200m", "broken": "150m", "sound": "100m", "small": "20m"}
    loads = deploy(kube, tmp_path, {"broken": "echo no route; false"}, **cpus)
    loads.write_text(loads.read_text().replace("job: optout-load.json", "skip: true"))
    before = kube.snapshot()

    report = tune(kube, loads, "--top=2", *ONE_TRIAL, code=1)

    assert list(states(report).items()) == [
        ("optout", "skipped"),
        ("broken", "failed"),
        ("sound", "tuned"),
    ]
    assert trials("sound")[0]["values"]["p95_ms"] == 10
    assert kube.snapshot() == before
    api, mine = Api(prefect.url), {"any_": ["fleet"]}
    runs = api.post("/flow_runs/filter", flows={"name": mine}, sort="START_TIME_DESC")
    run = next(run for run in runs if run["parameters"]["namespace"] == kube.namespace)
    subflows = {each["name"]: each["state_type"] for each in api.subflows(run)}
    assert (run["state_type"], subflows) == (
        "FAILED",
        {"deployment/broken": "FAILED", "deployment/sound": "COMPLETED"},
    )
    eventually(lambda: {"scan", "pick", "report"} <= api.tasks(run).keys())
    assert "Proven saving: 0.00 USD a month, from 0 of 2 workloads" in api.artifacts(run)


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_the_proven_saving_is_written_and_only_what_changed_is_redone(kube, tmp_path):
    loads = deploy(kube, tmp_path, web="200m", api="150m", jobs="100m")
    arguments = ("-l", "team=shop", "--budget=2", "--confirm=2", "--at-once=3")

    first = tune(kube, loads, *arguments)
    again = tune(kube, loads, *arguments)
    page = kubetrial("report", "-o", "-").stdout
    text = kubetrial("promote", "--write", tmp_path, "--skip=api", "--skip=deployment/jobs").stdout
    kube("apply", "-f", tmp_path / "web.yaml")
    kube("rollout", "status", "deploy/web", "--timeout=120s")
    light.load_file(tmp_path, "api", "echo p95_ms=5")
    third = tune(kube, loads, "-l", "team=shop", *ONE_TRIAL)

    savings = [each["experiment"]["monthlySaving"]["mean"] for each in first["workloads"]]
    assert min(savings) > 0
    assert first["provenSaving"] == again["provenSaving"] == round(sum(savings), 2)
    assert set(states(again).values()) == {"unchanged"}
    assert f"Proven saving: {sum(savings):.2f} USD a month, from 3 of 3" in page
    assert text.startswith("# Tune web\n")
    assert states(third) == {"web": "tuned", "api": "tuned", "jobs": "unchanged"}
    assert third["provenSaving"] == round(savings[2], 2)


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_run_that_is_cut_short_cleans_up_and_goes_on_with_the_same_workloads(kube, tmp_path):
    loads = deploy(kube, tmp_path, web="150m", api="100m")
    job = json.loads((file := tmp_path / "web-load.json").read_text())
    go = m.hang_until_go(job["spec"]["template"])
    file.write_text(json.dumps(job))
    arguments, before = ("--top=2", "--at-once=1", *ONE_TRIAL), kube.snapshot()

    timed_out = tune(kube, loads, *arguments, "--time-budget=20s")
    assert kube.snapshot() == before
    command = ("tune", "-n", kube.namespace, "-y", "--loads", loads, *arguments)
    with background(*command) as running:
        eventually(lambda: kube.list("jobs"), 300)
        assert "already being run" in kubetrial(*command, code=1).stderr
        running.signal(signal.SIGINT)
        running.finish(130)
    assert kube.snapshot() == before
    kube.apply(go)
    kube.apply(*light.app("large", "250m"))  # which a new pick would put first
    resumed = tune(kube, loads, *arguments)

    assert states(timed_out) == {"web": "unfinished", "api": "unfinished"}
    assert "time budget of 20s" in timed_out["workloads"][0]["reason"]
    assert states(resumed) == {"web": "tuned", "api": "tuned"}
    assert resumed["workloads"][0]["experiment"]["round"] == 1
    assert trials("web")[-1]["finishedAt"] < trials("api")[0]["startedAt"]


@pytest.mark.long
@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_fleets_trials_go_to_a_work_pool(kube, prefect, url, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBETRIAL_STORE", url)
    loads, pool = deploy(kube, tmp_path, web="100m"), kube.namespace
    kubetrial("pool", pool)
    forwarding = ("grpc", {"endpoint": {"address": f"trial/{pool}"}})
    (file := tmp_path / "pool.json5").write_text(json.dumps(scheduler((), forwarding)))

    with PoolWorker(prefect, pool, "only", tmp_path):
        report = tune(kube, loads, "--top=1", "--scheduler", file, *ONE_TRIAL)

    api = Api(prefect.url)
    assert states(report) == {"web": "tuned"}
    assert api.runs_of(api.deployment(pool), "Completed", "Running")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tune", "name a workload"),
        ("tune deploy/web --top=3", "--top is for many workloads"),
        ("tune deploy/web --at-once=0", "--at-once is for many workloads"),
        ("tune --top=0", "--top must be 1 or more"),
        ("tune --top=3 --live", "only on copies"),
        ("tune --top=3 -A -n shop", "not both"),
        ("tune --top=3 --k6=load.js", "fits one workload"),
        ("tune --top=3 --time-budget=30", "with a unit"),
        ("tune --top=3 --loads=absent.yaml", "absent.yaml: no such file"),
        ("promote", "only --write DIR works"),
        ("promote --write=.", "no such fleet run"),
        ("promote web --skip=api", "--skip is for a whole fleet run"),
        ("report", "no such fleet run"),
        ("check deploy/web", "say what to check"),
    ],
)
def test_mistakes_are_refused_before_any_cluster_is_asked(arguments, message, capsys):
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
