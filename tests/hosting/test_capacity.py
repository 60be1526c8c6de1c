"""A shortage is no fault of the spec, which the next pass tries again."""

import pytest

from kubetrial.errors import InfrastructureFault
from tests.hosting.support import hosting
from tests.support import manifests as m
from tests.support.kube import eventually

long = pytest.mark.long


@pytest.mark.parametrize(
    ("short", "reason", "answer"),
    [
        ("capacity", "InsufficientCapacity", "v2"),
        ("quota", "QuotaExceeded", "v1"),
        pytest.param("capacity", "InsufficientCapacity", "v1", marks=long),
        pytest.param("quota", "QuotaExceeded", "v2", marks=long),
    ],
)
def test_an_update_that_aws_has_no_room_for_is_tried_again(sagemaker, short, reason, answer):
    sagemaker.apply(hosting("v1"))
    setattr(sagemaker.region, short, 1)

    with pytest.raises(InfrastructureFault, match=f"{reason}.*next run tries again"):
        sagemaker.apply(hosting(answer, count=2))
    assert (sagemaker.shares(), sagemaker.instances()) == ({"v1": 1}, 1)

    setattr(sagemaker.region, short, 2)
    sagemaker.schedule()
    assert (sagemaker.shares(), sagemaker.instances()) == ({answer: 1}, 2)
    assert sagemaker.census() == sagemaker.expected()


@long
def test_an_endpoint_that_failed_for_want_of_capacity_is_made_again(sagemaker):
    sagemaker.region.capacity = 0
    with pytest.raises(InfrastructureFault, match="InsufficientInstanceCapacity"):
        sagemaker.apply(hosting())

    sagemaker.region.capacity = 1
    sagemaker.schedule()

    assert sagemaker.shares() == {"v1": 1}


@long
def test_an_update_that_the_cluster_has_no_room_for_is_tried_again(kubernetes):
    kube, impatient = kubernetes.kube, hosting("v2", options={"startupTimeout": 45})
    kubernetes.apply(hosting("v1"))
    kube.apply(m.core("ResourceQuota", "full", spec={"hard": {"pods": 3}}))
    eventually(lambda: kube.get("quota/full").get("status"))

    with pytest.raises(InfrastructureFault, match=r"ClusterFull.*next run tries again"):
        kubernetes.apply(impatient)

    kube("delete", "quota/full")
    kubernetes.schedule()
    assert kubernetes.shares() == {"v2": 1}
