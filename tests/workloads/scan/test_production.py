"""Load like production: the rate that matches what the live pods used."""

import json
import random
import re

import pytest

from kubetrial.experiments.request import Request
from kubetrial.experiments.tuning.calibration import (
    MOST_STEPS,
    LoadCalibration,
    next_percent,
)
from kubetrial.experiments.tuning.draft import compose
from kubetrial.experiments.tuning.evidence import Evidence
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions
from tests.support import light
from tests.support.command import kubetrial, trials
from tests.support.history import Container, prometheus_with
from tests.workloads.support import Drafted, service, workload


@pytest.mark.parametrize("seed", range(20))
def test_a_few_steps_find_the_load_despite_idle_use_and_noise(seed):
    pick = random.Random(seed)
    idle, each, best = pick.uniform(0, 20), pick.uniform(0.2, 3), pick.uniform(100, 5000)
    wanted, steps = idle + each * best, {}

    for _ in range(MOST_STEPS):
        percent = next_percent(steps, wanted)
        steps[percent] = (idle + each * percent) * pick.uniform(0.97, 1.03)

    assert any(cpu == pytest.approx(wanted, rel=0.15) for cpu in steps.values())


@pytest.mark.parametrize("seed", range(50))
def test_after_too_light_a_load_and_too_heavy_a_one_the_next_lies_between_them(seed):
    pick, wanted = random.Random(seed), 120
    lighter, heavier = pick.randrange(150, 300, 5), pick.randrange(400, 900, 5)
    steps = {100: pick.uniform(20, 100), lighter: pick.uniform(20, 100)}
    steps[heavier] = pick.uniform(140, 400)

    assert lighter < next_percent(steps, wanted) < heavier


def test_a_job_is_scaled_whatever_words_its_file_has(tmp_path):
    job = light.load_file(tmp_path, script="GENERATE_REPORT=1 run-load")
    found, options = Workload(workload(), [service()]), WorkloadOptions(job=str(job))
    request = Request(compose(found, options, copy=True).experiment())
    calibration = LoadCalibration(found, options, Evidence(busy_cpu=100), request)

    load = Drafted(options=vars(calibration.with_load(300))).load

    assert (load["env"]["LOAD_PERCENT"], load["env"]["RATE"]) == ("300", "60")


def test_an_idle_workload_still_gets_the_load_as_it_was_written():
    assert next_percent({100: 50}, 1) == 100


def test_headroom_comes_on_top_of_the_matched_load():
    load = Drafted(options={"env": ("LOAD_PERCENT=300",), "headroom": 10}).load

    assert load["env"]["LOAD_PERCENT"] == "330"


@pytest.mark.long
@pytest.mark.alone  # beside other tests, the CPU that a request takes varies by a third
@pytest.mark.usefixtures("prefect")
def test_tune_loads_the_copy_as_hard_as_all_pods_worked_and_keeps_their_memory(kube):
    kube.apply(*light.app(cpu="400m"))
    history = [
        Container(kube.namespace, f"web-5d4f8b7c9-{suffix}", busy, mib)
        for suffix, mib in (("bcdfg", 80), ("hjklm", 20))
        for busy in [lambda hours_ago: 0.06 if 5 < hours_ago < 8 else 0.002]
    ]
    load = ("--path=/cgi-bin/work?1000", "--duration=8", "--env=WARM_UP_SECONDS=0")
    tune = ("tune", "deploy/web", "-n", kube.namespace, "-y", "--max-latency=20000", *load)
    tune += ("--lower-limits",)

    with prometheus_with(history) as url:
        briefly = ("--prometheus", url, "--budget=2", "--confirm=0", "--json")
        first, again = kubetrial(*tune, *briefly), kubetrial(*tune, *briefly)
        unknown = kubetrial(*tune, *briefly, "--prometheus-label=cluster=other", code=2)

    said = r"At (\d+) requests a second, today's settings use (\d+)m.* times the 120m"
    rate, cpu = map(int, re.search(said, first.stderr).groups())
    baseline, tried = (trial for trial in trials("web") if trial["role"] != "control")
    assert cpu == pytest.approx(120, rel=0.3)
    assert baseline["values"]["requests_per_second"] == pytest.approx(rate, rel=0.2)
    assert 80 * 1.15 <= tried["assignments"]["memory"] < 128
    assert json.loads(again.stdout)["round"] == 1
    assert "trial 1" not in again.stderr
    assert "no history" in unknown.stderr
