"""The releases that have been captured, and a way to run one from git's history."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
CAPTURED = sorted(path.parent for path in Path(__file__).parent.glob("*/store.sql"))


def extract(revision, folder):
    """Unpack a revision. Returns the environment in which Python imports that, and our tests."""
    archive = subprocess.check_output(["git", "archive", revision, ":!tests"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}", "PYTHONSAFEPATH": "1"}
