"""Answers on a real cluster, for services that do work which the load does not."""

import json
from pathlib import Path

import pytest
import yaml

from kubetrial import load_experiment
from tests.loads.support import CASES as LOAD_CASES
from tests.support import light, services
from tests.support import manifests as m
from tests.support.command import kubetrial, trials
from tests.support.kube import eventually

CASES = Path(__file__).parent / "cases"
BRIEFLY = ("--duration=4", "--env=WARM_UP_SECONDS=0", "--max-latency=20000", "--confirm=2")


def memory_range(kube, *options):
    drafted = kubetrial("init", "deploy/web", "-n", kube.namespace, "--path=/work", *options).stdout
    parameters = load_experiment(drafted).spec.parameters
    return next((p.min, p.max) for p in parameters if p.name == "memory")


def test_a_spike_that_only_the_live_pod_has_had_is_a_floor_even_on_the_users_word(kube):
    kube.apply(*light.app(cpu="20m"))
    kube("exec", "deploy/web", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=40M", "count=1")

    assert 46 <= memory_range(kube, "--lower-limits")[0] <= 64
    assert memory_range(kube)[0] == 128, "it is Guaranteed, and young"


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_young_guaranteed_pod_keeps_its_settings_and_is_told_how_to_save(kube, tmp_path):
    kube.apply(*light.app(cpu="100m"))
    where = ("deploy/web", "-n", kube.namespace, "--job", light.load_file(tmp_path))

    done = kubetrial("tune", *where, "--yes", "--json")

    found = json.loads(done.stdout)
    assert found["recommendation"]["assignments"] == {"cpu": 100, "memory": 128, "replicas": 1}
    assert "--lower-limits" in found["verdict"]["further"][0]
    confirmed = [trial["assignments"] for trial in trials("web") if trial["role"] == "confirm"]
    assert all(settings == found["recommendation"]["assignments"] for settings in confirmed)


def deploy(kube, script):
    services.load_images(kube, "node")
    objects = yaml.safe_load_all((LOAD_CASES / "services/web.yaml").read_text())
    kube.apply(m.core("ConfigMap", "web-source", data={"server.js": script}), *objects)


def tune(kube, path):
    where = ("deploy/web", "-n", kube.namespace, f"--path={path}", "--rate=5")
    return kubetrial("tune", *where, *BRIEFLY, "--budget=2", "--parallel=1", "--yes", "--json")


def deployed_answer(kube):
    kubetrial("promote", "web", "--apply", "--yes", "--for=0")
    kube.await_new_pod("web")
    # For a moment, the Service may still lead to the pod that has gone.
    pod = ("reach", "--rm", "-i", "--restart=Never", f"--image={m.BUSYBOX}")
    kube("run", *pod, "--", "sh", "-c", f"{m.FETCH} >/dev/null")
    return kube.get("deploy/web")["spec"]["template"]["spec"]["containers"][0]


def restarts(kube):
    (pod,) = kube.list("pods", "-l", "app=web")
    return pod["status"]["containerStatuses"][0]["restartCount"]


def mib(quantity):
    return int(quantity.removesuffix("Mi"))


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_cache_that_the_load_never_fills_still_fits_and_a_rerun_resumes(kube):
    def fill_the_cache(pages):
        script = f"Promise.all([...Array({pages}).keys()].map(n => fetch(`{url}/p/${{n}}`)))"
        kube(
            "run",
            "ask",
            "--rm",
            "-i",
            "--restart=Never",
            "--image=node:20",
            "--",
            "node",
            "-e",
            script,
        )

    url = "http://web"
    deploy(kube, (CASES / "services/cache.js").read_text())
    fill_the_cache(300)

    first = json.loads(tune(kube, "/p/1").stdout)
    fill_the_cache(303)
    again = tune(kube, "/p/1")
    container = deployed_answer(kube)
    fill_the_cache(300)

    assert first["verdict"]["proven"]
    assert json.loads(again.stdout)["round"] == 1
    assert "trial 1" not in again.stderr
    assert 300 * 1.15 <= mib(container["resources"]["requests"]["memory"]) < 512
    assert container["resources"]["limits"] == {"cpu": "500m", "memory": "512Mi"}
    assert "NODE_OPTIONS" not in str(container["env"])
    assert restarts(kube) == 0


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_reload_that_no_trial_lasts_long_enough_to_see_still_fits(kube):
    def has_reloaded():
        return "reloaded" in kube("logs", "deploy/web")

    script = (CASES / "services/timer.js").read_text().replace("120e3", "40e3")
    deploy(kube, script + "setInterval(() => console.log('reloaded'), 41e3);\n")
    eventually(has_reloaded, every=2)

    done = json.loads(tune(kube, "/work").stdout)
    container = deployed_answer(kube)
    eventually(lambda: restarts(kube) or has_reloaded(), every=2)

    assert done["verdict"]["proven"]
    assert trials("web")[0]["usage"][0]["peakMemoryMiB"] < 100, "the copy never reloaded"
    assert 150 * 1.15 <= mib(container["resources"]["requests"]["memory"]) < 512
    assert restarts(kube) == 0


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_cache_that_is_sized_by_the_limit_is_as_large_in_the_trial_as_when_deployed(kube):
    case = CASES / "limit-from-trial"
    services.load_images(kube, "node")
    kube.apply(*yaml.safe_load_all((case / "app.yaml").read_text()))
    where = ("deploy/shop", "-n", kube.namespace, "--job", case / "quick.yaml")

    done = kubetrial("check", *where, "--max-latency=9000", "--set=memory=128Mi", code=1)

    proposed = next(t for t in trials("shop-check") if t["assignments"]["settings"] == "proposed")
    assert "does not hold" in done.stdout
    assert proposed["brokenMetric"] == "memory_used_percent"
    assert proposed["usage"][0]["peakMemoryMiB"] > 160


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_fixed_load_that_is_lighter_than_productions_proves_nothing(kube, tmp_path):
    workload, service = light.app()
    container = workload["spec"]["template"]["spec"]["containers"][0]
    container["resources"] = {
        "requests": {"cpu": "100m", "memory": "128Mi"},
        "limits": {"cpu": "120m"},
    }
    kube.apply(workload, service)
    busy = "timeout 25 sh -c 'while :; do :; done' >/dev/null 2>&1 &"
    load = light.load_file(tmp_path, script=f"sleep 3; {m.FETCH}")
    where = ("deploy/web", "-n", kube.namespace, "--job", load, "--rate=1")
    kube("exec", "deploy/web", "--", "sh", "-c", busy)

    done = kubetrial("check", *where, "--set=memory=64Mi", "--confirm=2", code=1)

    assert "could not be proven" in done.stdout
    assert "times the" in done.stdout
    assert "A lighter load than theirs proves nothing" in done.stdout
