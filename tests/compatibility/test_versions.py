"""The oldest and the newest Prefect and Kubernetes client that pyproject.toml allows."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.conftest import ROOT

REQUIRED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
RANGES = [each for each in REQUIRED if each.startswith(("prefect", "kubernetes"))]
OLDEST = [
    *(each.partition(",")[0].replace(">=", "==") for each in RANGES),
    "kfp",  # which holds the Kubernetes client below 31
    # Old releases of Prefect set no upper limits, and their server needs libraries of their time.
    "fastapi<0.122",
    "importlib-metadata",
    "pydantic-settings<2.12",
    "sqlalchemy<2.1",
]
TESTS = {
    "flows/test_flows.py": ["subflows_of_five_tasks", "from_async_code"],
    "flows/test_internals.py": ["test_internals"],
    "flows/test_work_pool.py": ["test_work_pool"],
    "served/test_runs.py": ["gets_no_commands", "(cleans_up and cancel)"],
    "served/test_schedules.py": ["replaces_its_namesake", "that_fell_due"],
    "kube/client/test_credentials.py": ["test_credentials"],
    "trials/cluster/test_metrics.py": ["services_and_objects_are_read"],
}


@pytest.mark.long
@pytest.mark.parametrize("pins", [OLDEST, []], ids=["oldest", "newest"])
def test_flows_serving_and_the_cluster_work_with(pins, cluster, tmp_path):
    uv, python = Path(sys.executable).with_name("uv"), tmp_path / "venv/bin/python"
    wanted = ["--editable", ROOT, "boto3", "hypothesis", "pytest", "pytest-timeout", *pins]
    subprocess.run([uv, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run([uv, "pip", "install", "--python", python, *wanted], check=True)
    # Prefect's database is of one version, so the embedded server cannot be the shared one.
    own = {"KUBETRIAL_TEST_HOME": str(tmp_path / "home"), "KUBETRIAL_TEST_KUBECONFIG": cluster}
    names = " or ".join(name for each in TESTS.values() for name in each)
    options = ["--long", "--no-skips", "--basetemp", tmp_path / "tests", "-k", names]

    done = subprocess.run(
        [python, "-m", "pytest", *options, *(ROOT / "tests" / file for file in TESTS)],
        cwd=ROOT,
        env=os.environ | own,
        check=False,
    )

    assert done.returncode == 0
