"""The SageMaker target against moto, which others wrote, as far as moto goes."""

import boto3
import pytest

from tests.hosting.support import World, container, hosting, model, variant

VPC = {"securityGroupIds": ["sg-1"], "subnets": ["subnet-1"]}


@pytest.fixture
def moto():
    from moto.server import ThreadedMotoServer  # slow to import

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


def test_a_deployment_is_made_reweighted_retagged_and_destroyed(kube, requests, moto):
    def apply(weight, team):
        data = container("v1", modelDataUrl="s3://bucket/model.tar.gz")
        stages = container("a", "first"), container("b", "second")
        document = hosting(
            sageMakerEndpoint=moto,
            endpointName="Shop",
            tags=[{"key": "team", "value": team}],
            models=[model("One_model", data, vpcConfig=VPC), model("pipe.line", *stages)],
            productionVariants=[variant("A", "One_model", weight), variant("B", "pipe.line", 1, 2)],
        )
        return world.apply(document)

    world, aws = (
        World(kube, requests, "sagemaker"),
        boto3.client("sagemaker", "us-east-1", endpoint_url=moto),
    )

    names = apply(1, "search")
    single, pipeline = (aws.describe_model(ModelName=name) for name in names.values())
    assert single["PrimaryContainer"]["ModelDataUrl"] == "s3://bucket/model.tar.gz"
    assert single["VpcConfig"] == {"SecurityGroupIds": ["sg-1"], "Subnets": ["subnet-1"]}
    assert [each["ContainerHostname"] for each in pipeline["Containers"]] == ["first", "second"]
    variants = aws.describe_endpoint(EndpointName="Shop")["ProductionVariants"]
    assert [each["CurrentInstanceCount"] for each in variants] == [1, 2]

    # moto forgets the count of a variant that is given only a weight, though the count is optional.
    assert apply(0.5, "ads") == names
    endpoint = aws.describe_endpoint(EndpointName="Shop")
    assert [each["CurrentWeight"] for each in endpoint["ProductionVariants"]] == [0.5, 1]
    for arn in (endpoint["EndpointArn"], single["ModelArn"]):
        assert {"Key": "team", "Value": "ads"} in aws.list_tags(ResourceArn=arn)["Tags"]

    world.destroy()
    assert not aws.list_endpoints()["Endpoints"]
    assert not aws.list_endpoint_configs()["EndpointConfigs"]
    assert not aws.list_models()["Models"]
    assert not world.models()
