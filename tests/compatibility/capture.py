"""Captures a release into a folder beside this file, where the tests then find it.

    KUBECONFIG=TEST_CLUSTER python -m tests.compatibility.capture REVISION

Capture a release once. Its files say what was promised, so never edit them to make a test pass.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.compatibility import killed_run
from tests.compatibility.outputs import describe_outputs
from tests.compatibility.releases import extract
from tests.compatibility.surface import as_text
from tests.support.kube import Kube


def capture(revision, scratch):
    folder, store = Path(__file__).with_name(revision), scratch / "store.db"
    release = extract(revision, scratch)
    release |= {"KUBETRIAL_HOME": str(scratch / "home"), "KUBETRIAL_STORE": f"sqlite:///{store}"}
    folder.mkdir(exist_ok=True)

    describe = [sys.executable, "-m", "tests.compatibility.surface"]
    (folder / "surface.json").write_bytes(
        subprocess.check_output(describe, env=os.environ | release)
    )
    kube = Kube.create(os.environ["KUBECONFIG"])
    try:
        killed_run.install_app(kube)
        killed_run.run_and_kill(kube, **release)
        killed_run.save(folder, kube, store, **release)
        (folder / "outputs.json").write_text(as_text(describe_outputs(kube, **release)))
    finally:
        kube.dispose()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        capture(sys.argv[1], Path(scratch))
