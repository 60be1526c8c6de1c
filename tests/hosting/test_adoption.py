"""Taking over an endpoint that kubetrial did not make, or made for a namespace that is gone."""

import boto3
import pytest

from kubetrial.errors import InputError, KubetrialError
from tests.hosting.support import IMAGE, ROLE, OnSageMaker, hosting
from tests.support import manifests as m


@pytest.fixture
def theirs(sagemaker):
    """The endpoint `shop`, made as a script would make it, with three instances and autoscaling."""
    aws = boto3.client("sagemaker", "us-east-1", endpoint_url=sagemaker.aws.url)
    container = {"Image": IMAGE, "Environment": {"ANSWER": "theirs"}}
    aws.create_model(ModelName="theirs", ExecutionRoleArn=ROLE, PrimaryContainer=container)
    fleet = {"VariantName": "main", "ModelName": "theirs", "InstanceType": "ml.m5.large"}
    aws.create_endpoint_config(
        EndpointConfigName="theirs", ProductionVariants=[fleet | {"InitialInstanceCount": 3}]
    )
    aws.create_endpoint(EndpointName="shop", EndpointConfigName="theirs")
    sagemaker.region.finish("shop")
    sagemaker.add_autoscaler()


def test_an_endpoint_made_elsewhere_is_adopted_updated_and_destroyed(sagemaker, theirs):
    with sagemaker.without_writes():
        with pytest.raises(InputError, match=r"not ours.*--adopt"):
            sagemaker.run(hosting(endpointName="shop"))
        run = sagemaker.run(hosting(endpointName="shop"), adopt=True)
    assert "adopted" in str(run.changes.actions[-1])
    assert "config theirs" in run.changes.warnings[0]

    with sagemaker.under_load() as replies:
        run.go()
        sagemaker.apply(hosting("v2", endpointName="shop"))
    assert list(dict.fromkeys(replies)) == ["theirs", "v1", "v2"]
    assert sagemaker.instances() == 3

    sagemaker.destroy()
    left = {kind: list(objects) for kind, objects in sagemaker.region.objects.items()}
    assert left == {"Endpoint": [], "EndpointConfig": ["theirs"], "Model": ["theirs"]}
    assert not sagemaker.autoscalers()


@pytest.mark.long
def test_an_adoption_that_fails_leaves_the_endpoint_to_its_owner(sagemaker, theirs):
    with pytest.raises(KubetrialError, match=sagemaker.cause):
        sagemaker.apply(hosting("broken", endpointName="shop"), adopt=True)

    sagemaker.destroy()

    assert (sagemaker.shares(), sagemaker.autoscalers()) == ({"theirs": 1}, [(1, 9)])


@pytest.mark.long
def test_an_adoption_that_was_stopped_is_finished_by_the_next_pass(sagemaker, theirs):
    run = sagemaker.run(hosting(endpointName="shop"), adopt=True)
    sagemaker.aws.interfere = lambda operation: operation == "UpdateEndpoint" and run.stop.set()
    with pytest.raises(KubetrialError, match="stopped"):
        run.go()

    sagemaker.schedule()

    assert sagemaker.shares() == {"v1": 1}
    assert "kubetrial.dev/owner" in sagemaker.region.tags[sagemaker.endpoint["EndpointArn"]]


@pytest.mark.long
def test_an_endpoint_orphaned_by_a_new_namespace_is_named_and_adopted(sagemaker):
    sagemaker.apply(hosting())
    name = sagemaker.endpoint["EndpointName"]
    rebuilt = OnSageMaker(sagemaker.kube.sibling("new"), sagemaker.requests, sagemaker.aws)

    assert f"endpointName: {name}" in rebuilt.run(hosting()).changes.warnings[0]
    with pytest.raises(InputError, match=f"to adopt.*endpointName: {name}"):
        rebuilt.run(hosting(), adopt=True)
    rebuilt.apply(hosting("v2", endpointName=name), adopt=True)

    sagemaker.destroy()
    assert rebuilt.shares() == {"v2": 1}
    assert rebuilt.census() == rebuilt.expected()


@pytest.mark.long
def test_a_service_is_adopted_without_dropping_a_request(kubernetes):
    kube = kubernetes.kube
    ready = {"httpGet": {"path": "/ping", "port": 8080}, "periodSeconds": 1}
    server = {"image": IMAGE, "command": ["serve"], "readinessProbe": ready}
    kube.apply(m.workload(container=server | {"env": [{"name": "ANSWER", "value": "theirs"}]}))
    kube("expose", "deployment/web", "--name=shop", "--port=8080")
    kube("expose", "deployment/web", "--name=other", "--port=80")

    with pytest.raises(InputError, match="servicePort: 80"):
        kubernetes.run(hosting(endpointName="other"), adopt=True)
    with kubernetes.under_load() as replies:
        kubernetes.apply(hosting("v1"), adopt=True)
        kubernetes.apply(hosting("v2"))

    assert set(replies) == {"theirs", "v1", "v2"}
    kubernetes.destroy()
    assert not kube.get("service/shop")
    assert kube.get("deployment/web")
