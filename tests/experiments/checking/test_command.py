"""`check` on a real cluster."""

import json
import re

import pytest
import yaml

from kubetrial.cli import main
from tests.support import light
from tests.support import manifests as m
from tests.support.command import kubetrial, trials


def check(kube, load, *arguments, **options):
    where = ("deploy/web", "-n", kube.namespace, "--job", load)
    return kubetrial("check", *where, *arguments, **options)


@pytest.mark.usefixtures("prefect")
def test_a_change_that_runs_out_of_memory_fails_after_one_run_of_it(kube, tmp_path):
    kube.apply(*light.app(cpu="200m", mib=48))
    before = kube.snapshot()

    done = check(kube, light.load_file(tmp_path), "--set=memory=24Mi", "--parallel=1", code=1)

    assert done.stdout.startswith(f"## The change to Deployment {kube.namespace}/web does not hold")
    assert "resources.limits.memory | 128Mi | 24Mi |" in done.stdout
    assert "OOMKilled" in done.stderr.splitlines()[-1]
    assert [t["assignments"]["settings"] for t in trials("web-check")] == ["today", "proposed"]
    assert kube.snapshot() == before


@pytest.mark.usefixtures("prefect")
def test_a_sound_manifest_holds_and_can_be_promoted(kube, tmp_path):
    today, proposed = light.app(cpu="200m"), light.app(cpu="100m", memory="64Mi")
    proposed[0]["spec"]["template"]["spec"]["containers"][0]["env"] += [
        {"name": "TEXT", "value": "{{ 1 }} {% raw %} é"}
    ]
    kube.apply(*today)
    (repo := tmp_path / "repo").mkdir()
    (repo / "web.yaml").write_text(yaml.safe_dump(today[0]))

    given = ("--from", "-", "--confirm=2", "--json", "--lower-limits", "--parallel=2")
    done = check(kube, light.load_file(tmp_path), *given, stdin=yaml.safe_dump_all(proposed))

    found = json.loads(done.stdout)
    assert (found["holds"], found["recommendation"]["verdict"]) == (True, "proven gain")
    assert found["monthlySaving"]["mean"] == pytest.approx(1.7 + 3 / 16)
    assert len(found["changes"]) == 5
    assert found["pullRequest"].splitlines()[0].endswith("web holds")
    tried = next(t for t in trials("web-check") if t["assignments"]["settings"] == "proposed")
    assert tried["usage"][0]["memoryRequestMiB"] == 64
    assert main(["promote", "web-check", "--write", str(repo)]) == 0
    assert yaml.safe_load((repo / "web.yaml").read_text()) == proposed[0]


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_timed_requests_fail_a_change_that_starves_cpu_and_pass_one_that_costs_more(kube, tmp_path):
    kube.apply(*light.app(cpu="200m"))
    load = light.load_file(tmp_path, script=light.TIMED)
    lenient = ("--max-latency=20000", "--confirm=2", "--parallel=1")

    starved = check(kube, load, "--set=cpu=10m", "--max-latency=3000", "--parallel=1", code=1)
    borrowing = check(kube, load, "--set=cpu=10m", "--set=cpu_limit=none", *lenient, code=1)
    larger = check(kube, load, "--set=cpu=300m", *lenient)

    assert re.search(r"p95_ms is \S+, above its max of 3000", starved.stdout)
    assert "broke the bound on cpu_used_percent" in borrowing.stdout
    assert "Costs 1.70 USD more a month" in larger.stdout


def test_what_cannot_be_checked_is_refused_before_any_run(kube, tmp_path, capsys):
    workload, service = light.app()
    workload["spec"]["template"]["spec"]["schedulingGates"] = [{"name": "never"}]
    kube("create", "-f", "-", stdin=yaml.safe_dump_all([workload, service]))
    (same := tmp_path / "same.yaml").write_text(yaml.safe_dump(workload))
    (other := tmp_path / "other.yaml").write_text(yaml.safe_dump(light.app("api")[0]))
    refusals = {
        "--set=cpu_limit=100m": "less than or equal to cpu limit",
        "--set=cpu=0.5": "already has these settings",
        f"--from={same}": "already has these settings",
        f"--from={other}": "neither KRR's JSON nor a VPA",
        "--from=vpa/absent": "VerticalPodAutoscaler",
    }

    for argument, message in refusals.items():
        assert main(["check", "deploy/web", "-n", kube.namespace, "--path=/", argument]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_cron_job_is_checked_by_running_it(kube):
    job = m.job("dd if=/dev/zero of=/dev/null bs=48M count=1")
    job["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    job["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"memory": "128Mi"}}
    cron = m.core("CronJob", "nightly", spec={"schedule": "@yearly", "jobTemplate": job})
    kube.apply(cron | {"apiVersion": "batch/v1"})

    done = kubetrial(
        "check", "cj/nightly", "-n", kube.namespace, "--set=memory=24Mi", "--lower-limits", code=1
    )

    assert "OOMKilled" in done.stdout


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("name", ["latency", "latency-abc123"], ids=["changed", "renamed"])
def test_a_config_map_in_the_manifest_reaches_only_the_copy(kube, tmp_path, name):
    def reading(name, size):
        container = {"env": [], "envFrom": [{"configMapRef": {"name": name}}]}
        return [m.core("ConfigMap", name, data={"SIZE": size}), m.workload(container=container)]

    kube.apply(*reading("latency", "10"), m.service())
    before, load = (
        kube.snapshot(),
        light.load_file(tmp_path, script=f"({m.FETCH}) | sed s/size/p95_ms/"),
    )

    check(kube, load, "--from=-", stdin=yaml.safe_dump_all(reading(name, "50")), code=1)

    seen = {(t["assignments"]["settings"], t["values"]["p95_ms"]) for t in trials("web-check")}
    assert seen == {("today", 10), ("proposed", 50)}
    assert kube.snapshot() == before
