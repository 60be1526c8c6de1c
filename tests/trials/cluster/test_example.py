"""The nginx example, as its page describes it, on a smaller budget."""

import pytest

from tests.conftest import ROOT
from tests.support.command import kubetrial, trials


@pytest.mark.long
@pytest.mark.alone  # its two trials request a whole core
def test_the_nginx_example_measures_in_two_namespaces_and_leaves_nothing(kube, prefect):
    done = kubetrial("run", ROOT / "examples/nginx/experiment.yaml", "--budget=2", "--confirm=0")

    found = trials("nginx")
    assert {trial["namespace"] for trial in found} == {"kubetrial-nginx-1", "kubetrial-nginx-2"}
    assert all(trial["values"]["latency_ms"] > 0 for trial in found)
    assert ["baseline", "best", "change"] in [line.split()[:3] for line in done.stdout.splitlines()]
    assert kube.list("namespaces", "-l", "experiment=nginx") == []
