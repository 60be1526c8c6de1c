"""What a release left behind when it was killed opens whole, resumes and is restored."""

import fcntl
import json
import os
from pathlib import Path

import pytest

from tests.compatibility import killed_run
from tests.compatibility.outputs import describe_outputs
from tests.compatibility.releases import CAPTURED, extract
from tests.compatibility.surface import broken
from tests.support.command import kubetrial, trials

pytestmark = pytest.mark.parametrize("release", CAPTURED, ids=lambda folder: folder.name)


@pytest.fixture
def original(kube):
    """The namespace with the application alone."""
    killed_run.install_app(kube)
    return kube.snapshot()


def cut_to(earlier, today):
    """`today` without the fields that have been added since `earlier`."""
    if isinstance(earlier, dict) and isinstance(today, dict):
        return {key: cut_to(earlier[key], today[key]) for key in today if key in earlier}
    if isinstance(earlier, list) and isinstance(today, list) and len(earlier) == len(today):
        return list(map(cut_to, earlier, today))
    return today


def assert_resumes(kube, earlier):
    assert [trial["phase"] for trial in earlier] == ["Completed", "Completed", "Running"]
    killed_run.let_the_job_finish(kube)

    kubetrial(*killed_run.run_command(kube))

    found = trials("tune")
    assert cut_to(earlier[:2], found[:2]) == earlier[:2]
    assert found[2]["assignments"] == earlier[2]["assignments"]
    assert found[2]["attempt"] == 1, "the Job was run again, not adopted"
    assert sorted((t["assignments"]["size"], t["phase"], t["values"]) for t in found) == [
        (size, "Completed", {"cost": size}) for size in (1, 2, 3, 4)
    ]


def test_a_sweep_restores_from_the_lease_and_the_annotation_alone(
    release, kube, original, tmp_path
):
    killed_run.load(release, kube, tmp_path / "on-another-machine.db")

    swept = kubetrial("sweep", "-n", kube.namespace).stdout

    assert f"update Deployment {kube.namespace}/web: restored" in swept
    kube.assert_back_to(original)


@pytest.mark.usefixtures("prefect")
def test_a_saved_run_opens_whole_resumes_and_restores(release, kube, original, tmp_path):
    earlier = killed_run.load(release, kube, tmp_path / "store.db")

    assert cut_to(earlier, trials("tune")) == earlier
    assert_resumes(kube, earlier)
    kube.assert_back_to(original)


@pytest.mark.usefixtures("prefect", "original")
def test_commands_still_print_every_json_field(release, kube, tmp_path):
    killed_run.load(release, kube, tmp_path / "store.db")
    released = json.loads((release / "outputs.json").read_text())

    # Tests take turns with the shared server's schedules.
    with Path(os.environ["KUBETRIAL_HOME"], "serving.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        problems = broken(released, describe_outputs(kube))

    assert not problems, "\n".join(problems)


@pytest.mark.long
@pytest.mark.usefixtures("prefect")
def test_a_run_of_the_release_itself_is_killed_and_resumed(release, kube, original, tmp_path):
    as_released = extract(release.name, tmp_path)
    killed_run.run_and_kill(kube, **as_released)

    assert_resumes(kube, trials("tune", **as_released))
    kube.assert_back_to(original)
