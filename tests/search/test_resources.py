import pytest

from kubetrial.search.space import Space
from tests.search.experiments import experiment


def resources(*names):
    return Space(experiment([{"name": name, "min": 1, "max": 9} for name in names])).resources


@pytest.mark.parametrize(
    ("names", "copies"),
    [
        (("cpu", "memory", "replicas"), {0: 2, 1: 2}),
        (("apiCpuLimit", "db_cpu", "api-replicas"), {0: 2}),
        (("app_cpu", "app_mem", "replicaCount"), {0: 2, 1: 2}),
    ],
)
def test_cpu_and_memory_are_paired_with_their_workloads_replicas(names, copies):
    assert resources(*names).copies == copies


def test_settings_that_only_mention_a_resource_are_not_one():
    assert resources("memory", "work_mem", "targetCPUUtilization", "memory_percent").all == [0]
