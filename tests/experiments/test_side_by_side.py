"""`check` on a real cluster: batches, the long run, and what is not the change's fault."""

import json
import shlex
from datetime import datetime
from pathlib import Path

import pytest

from tests.loads.test_cases import deploy
from tests.support import light
from tests.support.command import background, kubetrial, trials
from tests.support.kube import eventually

pytestmark = pytest.mark.usefixtures("prefect")

SERVICES = Path(__file__).parent / "cases/services"
SMALLER = ("--set=memory=64Mi", "--lower-limits", "--json")


def arguments(kube, load, *more):
    return ("check", "deploy/web", "-n", kube.namespace, "--job", load, *SMALLER, *more)


def verdict_of(done):
    return json.loads(done.stdout)["verdict"]


def slow_load(tmp_path, seconds):
    return light.load_file(tmp_path, script=f"sleep {seconds}; wget -qO- http://NAME/")


@pytest.mark.long
def test_the_change_and_todays_settings_run_at_the_same_time(kube, tmp_path):
    kube.apply(*light.app(cpu="50m"))

    done = kubetrial(*arguments(kube, slow_load(tmp_path, 8), "--parallel=3", "--confirm=2"))

    runs = trials("web-check")
    assert verdict_of(done)["outcome"] == "holds"
    batch = ["today", "proposed", "proposed"]
    assert [run["assignments"]["settings"] for run in runs] == ["today", *batch * 3]
    for together in (runs[1:4], runs[4:7], runs[7:]):
        starts, ends = (
            [datetime.fromisoformat(run[field]) for run in together]
            for field in ("startTime", "completionTime")
        )
        assert max(starts) < min(ends)


@pytest.mark.long
def test_a_redeploy_during_the_run_is_named(kube, tmp_path):
    kube.apply(*light.app(cpu="50m"))

    with background(*arguments(kube, slow_load(tmp_path, 8))) as running:
        eventually(lambda: kube.list("jobs") and "Running" in running.output, 120)
        kube("set", "env", "deploy/web", "VERSION=2")
        output = running.finish(1)

    assert '"outcome": "redeployed"' in output
    assert "does not hold" not in output


@pytest.mark.long
def test_a_baseline_that_fails_is_named(kube, tmp_path):
    kube.apply(*light.app(cpu="50m"))

    done = kubetrial(*arguments(kube, light.load_file(tmp_path, script="exit 3")), code=1)

    assert verdict_of(done)["outcome"] == "baseline fails"
    assert "was not judged, as today's settings fail" in done.stderr


@pytest.mark.long
@pytest.mark.early
@pytest.mark.parametrize(
    ("service", "outcome", "said"),
    [("slow-leak.js", "does not hold", "leaks"), ("sessions.js", "holds", "had levelled off")],
)
def test_memory_that_climbs_gets_one_longer_run_and_an_answer(kube, service, outcome, said):
    deploy(kube, SERVICES / service, cpu="20m")  # its pods keep their room for many minutes
    steps = (SERVICES / service).read_text().partition("kubetrial ")[2].partition("\n")[0]

    briefly = ("--max-latency=20000", "--confirm=2", "--parallel=3")
    command = (*shlex.split(steps), "-n", kube.namespace, *briefly, "--lower-limits", "--json")
    verdict = verdict_of(kubetrial(*command, code=int(outcome != "holds")))

    assert verdict["outcome"] == outcome, verdict["summary"]
    assert said in verdict["summary"]
    assert [run["role"] for run in trials("web-check")].count("soak") == 1
