"""The run's own process is killed, interrupted, cancelled or suspended."""

import random
import signal
import time

import pytest

from kubetrial import KubetrialError
from tests.support.command import background, kubetrial
from tests.support.kube import eventually
from tests.support.prefect import Api
from tests.support.runs import run

pytestmark = pytest.mark.usefixtures("prefect")
long = pytest.mark.long


@long
def test_after_a_kill_the_same_command_adopts_the_job_and_goes_on(scene):
    scene.write(seconds=6)
    with background(*scene.command) as first:
        job = scene.reach_load(2)
        finished = scene.results()
        assert "already being run" in kubetrial(*scene.command, code=1).stderr
        first.kill()

    kubetrial(*scene.command)

    _, adopted = scene.assert_exact()
    assert adopted["attempt"] == 1
    assert adopted["startTime"] >= job["metadata"]["creationTimestamp"]
    assert finished.items() <= scene.results().items()


def test_a_kill_in_each_phase_of_a_trial_loses_nothing(scene):
    scene.write(sizes=(1, 2, 3), seconds=1)
    # A trial that is completed but not finished is being torn down.
    for phase in ("Setting up", "Patching", "Waiting", "Running", "Capturing", "Completed"):
        with background(*scene.command) as victim:
            scene.reach(phase)
            victim.kill()

    kubetrial(*scene.command)

    scene.assert_exact()


@long
def test_a_kill_during_restore_is_made_good_by_the_next_run(scene):
    with background(*scene.command) as first:
        eventually(lambda: "Restoring" in first.output, 180, every=0.005)
        first.kill()
    finished = scene.results()

    kubetrial(*scene.command)

    scene.assert_exact()
    assert scene.results() == finished


@long
@pytest.mark.parametrize("seed", range(3))
def test_ten_kills_at_random_moments_lose_nothing(scene, seed):
    scene.write(sizes=range(1, 7), seconds=1)
    moments, finished = random.Random(seed), {}
    for _ in range(10):
        with background(*scene.command) as victim:
            eventually(lambda: "Running on" in victim.output, 180)
            time.sleep(moments.uniform(0, 10))
        assert finished.items() <= scene.results().items()
        finished = scene.results()

    kubetrial(*scene.command)

    scene.assert_exact()
    assert finished.items() <= scene.results().items()


@pytest.mark.parametrize(
    "how", ["SIGINT", "Cancel", *(pytest.param(name, marks=long) for name in ("SIGTERM", "SIGHUP"))]
)
def test_a_stopped_run_restores_before_it_ends(scene, prefect, how):
    scene.write(seconds=600)
    with background(*scene.command, "-n", scene.kube.namespace) as running:
        scene.reach_load()
        if how == "Cancel":
            api, wanted = Api(prefect.url), {"state": {"type": {"any_": ["RUNNING"]}}}
            live = api.post("/flow_runs/filter", flow_runs=wanted)
            (ours,) = (r for r in live if r["parameters"].get("namespace") == scene.kube.namespace)
            api.set_state(ours, "CANCELLING")
            running.finish(1)
            assert [run["state_type"] for run in api.subflows(ours)] == ["CANCELLED"]
            assert api.ending(ours)["type"] == "CANCELLED"
        else:
            running.signal(getattr(signal, how))
            running.finish(130, -signal.SIGTERM)

    scene.assert_restored()
    assert scene.rows("SELECT phase FROM trials") == [("Interrupted",)]


@long
def test_a_sweep_restores_after_a_dead_run_without_its_store_and_spares_a_live_one(scene, tmp_path):
    scene.write(seconds=600)
    elsewhere = {"KUBETRIAL_STORE": f"sqlite:///{tmp_path}/other.db"}
    with background(*scene.command) as first:
        scene.reach_load()
        assert (
            "Nothing was left" in kubetrial("sweep", "-n", scene.kube.namespace, **elsewhere).stdout
        )
        assert scene.kube.get("job/tune-001")
        first.kill()

    swept = kubetrial("sweep", "-n", scene.kube.namespace, **elsewhere).stdout

    assert f"update Deployment {scene.kube.namespace}/web: restored" in swept
    scene.assert_restored()


@pytest.mark.long
def test_a_run_suspended_past_its_lease_stops_writing_when_it_wakes(scene, tmp_path):
    elsewhere = f"sqlite:///{tmp_path}/other.db"
    with background(*scene.command, KUBETRIAL_STORE=elsewhere) as sleeper:
        eventually(lambda: scene.kube.get("job/tune-001"), 180)
        sleeper.signal(signal.SIGSTOP)
        scene.write(sizes=(7, 8), seconds=8)
        with background(*scene.command) as successor:
            scene.reach_load()
            sleeper.signal(signal.SIGCONT)
            assert "has stopped writing" in sleeper.finish(1)
            successor.finish()

    assert [trial["attempt"] for trial in scene.assert_exact()] == [1, 1]
    assert "Completed" not in kubetrial("trials", "tune", KUBETRIAL_STORE=elsewhere).stdout


@long
def test_a_run_with_another_store_is_refused_a_namespace_in_use(scene, tmp_path):
    scene.write(seconds=600)
    with background(*scene.command, KUBETRIAL_STORE=f"sqlite:///{tmp_path}/other.db") as first:
        eventually(lambda: scene.kube.get("job/tune-001"), 180)
        with pytest.raises(KubetrialError, match="is in use by experiment"):
            run(scene.file)
        assert scene.kube.get("job/tune-001")
        first.signal(signal.SIGINT)
        first.finish(130)
    scene.assert_restored()
