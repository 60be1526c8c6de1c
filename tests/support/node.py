"""Running a command on the test cluster's node."""

import os
import subprocess
from pathlib import Path

import pytest

_CLUSTER = Path(__file__).parents[2] / "tools/cluster.sh"


def on_node(kube, *command, stdin=None):
    state = Path(kube.kubeconfig).parent
    if not (state / ".test-cluster").exists():
        pytest.skip("this needs the test cluster's node")
    environment = os.environ | {"CLUSTER_STATE": str(state)}
    return subprocess.check_output(
        [_CLUSTER, "exec", *command], input=stdin, text=True, env=environment
    )
