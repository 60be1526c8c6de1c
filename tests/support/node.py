"""Running a command on the test cluster's node."""

import os
import subprocess
from pathlib import Path

import pytest

_CLUSTER = Path(__file__).parents[2] / "tools/cluster.sh"


def is_test_cluster(kube):
    return Path(kube.kubeconfig).with_name(".test-cluster").exists()


def on_node(kube, *command, stdin=None):
    if not is_test_cluster(kube):
        pytest.skip("this needs the test cluster's node")
    environment = os.environ | {"CLUSTER_STATE": str(Path(kube.kubeconfig).parent)}
    return subprocess.check_output(
        [_CLUSTER, "exec", *command], input=stdin, text=True, env=environment
    )
