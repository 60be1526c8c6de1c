"""Counts that an autoscaler owns, and the autoscalers that a file declares, on both targets."""

import pytest

from kubetrial.errors import InputError, KubetrialError
from tests.hosting.support import container, hosting, model, policy, split, variant

both = pytest.mark.parametrize(
    "world", ["sagemaker", pytest.param("kubernetes", marks=pytest.mark.long)], indirect=True
)
RETYPED = [variant("main", instanceType="ml.c5.large")]


def scaled(answer="v1", **spec):
    return hosting(answer, autoscalingPolicies=[policy()], **spec)


@both
def test_a_count_that_someone_elses_autoscaler_owns_is_left_alone(world):
    world.apply(hosting())
    world.add_autoscaler()
    world.autoscale(2)

    with world.without_writes():
        for _ in range(10):
            world.schedule()
        edited = world.run(hosting(count=3))
        edited.go()
    assert "an autoscaler owns" in edited.changes.warnings[0]

    world.apply(hosting("v2"))
    assert (world.shares(), world.instances()) == ({"v2": 1}, 2)


def test_a_count_under_sagemakers_managed_scaling_is_left_alone(sagemaker):
    managed = {"status": "ENABLED", "minInstanceCount": 1, "maxInstanceCount": 4}
    sagemaker.apply(hosting(productionVariants=[variant("main", managedInstanceScaling=managed)]))
    sagemaker.autoscale(3)

    with sagemaker.without_writes():
        for _ in range(10):
            sagemaker.schedule()

    assert sagemaker.instances() == 3


@both
def test_a_declared_policy_is_made_left_in_peace_changed_and_removed(world):
    world.apply(scaled())
    assert world.autoscalers() == [(1, 4)]
    world.autoscale(2)
    with world.without_writes():
        for _ in range(10):
            world.schedule()

    world.apply(hosting("v2", autoscalingPolicies=[policy(maxCapacity=3)]))
    assert (world.instances(), world.autoscalers()) == (2, [(1, 3)])

    world.apply(hosting("v2"))
    assert (world.instances(), world.autoscalers()) == (1, [])

    world.apply(scaled("v2"))
    world.destroy()
    assert not world.autoscalers()


@both
def test_an_edited_count_is_applied_although_counts_are_retained(world):
    world.apply(hosting(retainAllVariantProperties=True))

    world.apply(hosting(count=2, retainAllVariantProperties=True))
    assert world.instances() == 2

    world.autoscale(1)
    with world.without_writes():
        world.schedule()


def test_weights_and_each_count_go_in_requests_of_their_own(sagemaker):
    def resize(a, b):
        sagemaker.aws.requests.clear()
        sagemaker.apply(hosting(productionVariants=[a, b]))
        sent = sagemaker.sent("UpdateEndpointWeightsAndCapacities")
        return [request["DesiredWeightsAndCapacities"] for request in sent]

    resize(variant("A", "main", 1, 2), variant("B", "main", 1, 1))

    assert resize(variant("A", "main", 3, 2), variant("B", "main", 1, 1)) == [
        [{"VariantName": "A", "DesiredWeight": 3}]
    ]
    assert resize(variant("A", "main", 1, 1), variant("B", "main", 1, 2)) == [
        [{"VariantName": "B", "DesiredInstanceCount": 2}],
        [{"VariantName": "A", "DesiredWeight": 1}],
        [{"VariantName": "A", "DesiredInstanceCount": 1}],
    ]


def test_our_policy_makes_way_for_a_new_instance_type_and_comes_back(sagemaker):
    sagemaker.apply(scaled())
    sagemaker.autoscale(3)

    with pytest.raises(KubetrialError, match=sagemaker.cause):
        sagemaker.apply(scaled("broken", productionVariants=RETYPED))
    assert len(sagemaker.region.scaling.policies) == 1
    sagemaker.apply(scaled(productionVariants=RETYPED))

    assert sagemaker.aws.calls.count("DeregisterScalableTarget") == 2
    assert (sagemaker.instances(), len(sagemaker.region.scaling.policies)) == (3, 1)


@pytest.mark.long
def test_someone_elses_policy_is_never_removed_to_make_way(sagemaker):
    sagemaker.apply(scaled())
    sagemaker.add_autoscaler()

    for document in (scaled(productionVariants=RETYPED), split(1, 1)):
        with sagemaker.without_writes(), pytest.raises(InputError, match="deregister"):
            sagemaker.apply(document)

    sagemaker.apply(hosting())
    assert [name for _, name in sagemaker.region.scaling.policies] == ["theirs"]


@pytest.mark.long
def test_a_serverless_variant_has_no_count_to_correct(sagemaker):
    config = {"memorySizeInMB": 2048, "maxConcurrency": 5}
    serverless = {"variantName": "main", "modelName": "main", "serverlessConfig": config}
    sagemaker.apply(
        hosting(productionVariants=[serverless], models=[model("main", container("1"))])
    )

    with sagemaker.without_writes():
        sagemaker.schedule()

    (live,) = sagemaker.endpoint["ProductionVariants"]
    assert live["CurrentServerlessConfig"] == {"MemorySizeInMB": 2048, "MaxConcurrency": 5}
