import pytest

from kubetrial.search.space import SearchSpace
from tests.search.experiments import COST, LOSS, experiment


def resources(*names, metric=COST, **spec):
    parameters = [{"name": name, "min": 1, "max": 9} for name in names]
    return SearchSpace(experiment(parameters, [metric], **spec)).resources


@pytest.mark.parametrize(
    ("names", "copies"),
    [
        (("cpu", "memory", "replicas"), {0: 2, 1: 2}),
        (("apiCpuLimit", "db_cpu", "api-replicas"), {0: 2}),
        (("app_cpu", "app_mem", "replicaCount"), {0: 2, 1: 2}),
    ],
)
def test_cpu_and_memory_are_paired_with_their_workloads_replicas(names, copies):
    assert resources(*names).replicas_of == copies


def test_settings_that_only_mention_a_resource_are_not_one():
    assert resources("memory", "work_mem", "targetCPUUtilization", "memory_percent").all == [0]


def test_a_name_counts_only_where_a_cost_or_a_patch_shows_a_resource():
    patches = [{"patch": "spec: {replicas: {{ values.replicas }}}"}]

    assert resources("cores", "replicas", metric=LOSS).all == []
    assert resources("cores", "replicas", metric=LOSS, patches=patches).all == [1]
