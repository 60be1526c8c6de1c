"""The newer fields of SageMaker's API and the operator's scaling policies, from file to request."""

import json
import runpy

import pytest
import yaml

from kubetrial.errors import InputError, KubetrialError
from kubetrial.files import read_either, read_hosting, validate_file
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.targets.sagemaker.requests import config_request, update_options
from tests.conftest import ROOT
from tests.hosting.support import container, hosting, judged, model, policy, source, variant

CAPTURE = {
    "initialSamplingPercentage": 20,
    "destinationS3Uri": "s3://bucket/captured",
    "captureOptions": [{"captureMode": "Input"}],
}
ROUTING = {
    "type": "CANARY",
    "waitIntervalInSeconds": 60,
    "canarySize": {"type": "CAPACITY_PERCENT", "value": 10},
}
CANARY = {
    "blueGreenUpdatePolicy": {"trafficRoutingConfiguration": ROUTING},
    "autoRollbackConfiguration": {"alarms": [{"alarmName": "errors"}]},
}
STEP = {"type": "CAPACITY_PERCENT", "value": 25}
STEPS = {"type": "LINEAR", "waitIntervalInSeconds": 60, "linearStepSize": STEP}
LINEAR = {"blueGreenUpdatePolicy": {"trafficRoutingConfiguration": STEPS}}
ROLLING = {"rollingUpdatePolicy": {"maximumBatchSize": STEP, "waitIntervalInSeconds": 60}}
QUEUED = {"outputConfig": {"s3OutputPath": "s3://bucket/out"}}
SERVERLESS = {"memorySizeInMB": 2048, "maxConcurrency": 5}
INVOCATIONS = {
    "targetValue": 70,
    "predefinedMetricSpecification": {
        "predefinedMetricType": "SageMakerVariantInvocationsPerInstance"
    },
}


def with_variant(**fields):
    return hosting(productionVariants=[variant("main", **fields)])


def with_container(**fields):
    return hosting(models=[model("main", container("v1", **fields))])


def with_policies(*policies):
    return hosting(autoscalingPolicies=[*policies])


def test_the_table_is_what_botocore_describes():
    cut = runpy.run_path(str(ROOT / "tools/sagemaker_shapes.py"))["table"]()

    assert json.loads((ROOT / "kubetrial/files/hosting/sagemaker.json").read_text()) == cut


INVALID = {
    "from 1 to 512 for `volumeSizeInGB`, not 513": with_variant(volumeSizeInGB=513),
    "`volumeSizeInGB` must be a whole number": with_variant(volumeSizeInGB="big"),
    "did you mean `volumeSizeInGB`": with_variant(volumeSizeGB=1),
    "serverless variant has no instances": with_variant(serverlessConfig=SERVERLESS),
    "`asyncInferenceConfig` has no `outputConfig`": hosting(asyncInferenceConfig={}),
    "`destinationS3Uri` cannot be 'here'": hosting(
        dataCaptureConfig=CAPTURE | {"destinationS3Uri": "here"}
    ),
    "from 1 to 32 items": hosting(dataCaptureConfig=CAPTURE | {"captureOptions": []}),
    "`colour` is not a field here": hosting(dataCaptureConfig=CAPTURE | {"colour": 1}),
    "did you mean `Gzip`": with_container(**source("s3://b/m", "S3Object", "gz")),
    "a prefix ends in /": with_container(**source("s3://b/m")),
    "a prefix cannot be compressed": with_container(**source("s3://b/m/", "S3Prefix", "Gzip")),
    "keep one of them": with_container(**source("s3://b/m/"), modelDataUrl="s3://b/m"),
    "no variant `mian`; did you mean `main`": with_policies(policy("mian")),
    "above `maxCapacity`": with_policies(policy(minCapacity=5)),
    "the deployment is in us-east-1": with_policies(policy(region="eu-west-1")),
    "its own `policyName`": with_policies(policy(), policy()),
    "make them agree": with_policies(policy(), policy(policyName="b", maxCapacity=9)),
    "give either": with_policies(
        policy(targetTrackingScalingPolicyConfiguration={"targetValue": 1})
    ),
    "endpoint is `shop`, not `other`": with_policies(
        policy(resourceId=[{"endpointName": "other", "variantName": "main"}])
    ),
}


@pytest.mark.parametrize("error", INVALID)
def test_each_rule_names_its_cause(error):
    with pytest.raises(InputError, match=error):
        read_hosting(INVALID[error])


def test_a_policy_document_joins_its_deployment_and_keeps_its_lines(tmp_path):
    def written(**fields):
        kind = {"apiVersion": "sagemaker.aws.amazon.com/v1", "kind": "HostingAutoscalingPolicy"}
        document = kind | {"metadata": {"name": "scale"}, "spec": policy(**fields)}
        (alone := tmp_path / "policy.yaml").write_text(yaml.safe_dump(document))
        (both := tmp_path / "shop.yaml").write_text(yaml.safe_dump_all([document, hosting()]))
        return alone, both

    alone, both = written()
    assert read_hosting(both).deployment == read_hosting(with_policies(policy())).deployment
    assert "HostingAutoscalingPolicy" in validate_file(alone).summary
    with pytest.raises(InputError, match="there is no HostingDeployment here"):
        read_either(alone)

    _, both = written(minCapacity=5)
    line = both.read_text().splitlines().index("  minCapacity: 5") + 1
    with pytest.raises(InputError, match=f"shop.yaml:{line}: `minCapacity` is above"):
        read_hosting(both)


NAMED_ON_KUBERNETES = {
    "`dataCaptureConfig` has no effect": hosting(dataCaptureConfig=CAPTURE),
    "all traffic moves at once": hosting(deploymentConfig=CANARY),
    "no alarm is watched": hosting(deploymentConfig=LINEAR),
    "for a canary, add a variant": hosting(deploymentConfig=ROLLING),
    "`routingConfig` has no effect": with_variant(routingConfig={"routingStrategy": "RANDOM"}),
    "one pod with that memory": with_variant(
        serverlessConfig=SERVERLESS, instanceType=None, initialInstanceCount=None
    ),
    "at least one pod": with_policies(policy(minCapacity=0)),
    "`sagemaker_variant_invocations_per_instance`": with_policies(
        policy(targetTrackingScalingPolicyConfiguration=INVOCATIONS)
    ),
    "write s3://b/m.tar.gz": with_container(modelDataUrl="https://b.s3.amazonaws.com/m.tar.gz"),
}


@pytest.mark.parametrize("warning", NAMED_ON_KUBERNETES)
def test_kubernetes_names_what_it_cannot_honour(warning):
    assert not judged(NAMED_ON_KUBERNETES[warning], "sagemaker")
    assert warning in judged(NAMED_ON_KUBERNETES[warning], "kubernetes")


def test_kubernetes_refuses_an_endpoint_that_would_answer_differently():
    with pytest.raises(InputError, match="does not support `asyncInferenceConfig`"):
        judged(hosting(asyncInferenceConfig=QUEUED), "kubernetes")


def state_of(document, serving=None):
    earlier = serving and read_hosting(serving).deployment
    return DesiredState(read_hosting(document).deployment, "ns", "0123456789ab", serving=earlier)


def test_a_file_without_the_newer_fields_keeps_the_names_that_it_had():
    """Or else upgrading kubetrial would replace every fleet."""
    config = config_request(state_of(hosting()))

    assert config["EndpointConfigName"] == "shop-0123456789ab-de3443c40d"
    assert config["ProductionVariants"][0]["ModelName"] == "main-0123456789ab-00f63785fc"


def test_data_capture_is_retained_only_until_it_is_edited():
    def excluded(percentage):
        before, after = (
            hosting(retainAllVariantProperties=True, dataCaptureConfig=capture)
            for capture in (CAPTURE, CAPTURE | {"initialSamplingPercentage": percentage})
        )
        return update_options(state_of(after, before))["ExcludeRetainedVariantProperties"]

    assert (excluded(20), excluded(50)) == ([], [{"VariantPropertyType": "DataCaptureConfig"}])


def test_the_newer_fields_reach_sagemaker_and_an_alarm_rolls_back(sagemaker):
    def modern(prefix):
        limits = {"volumeSizeInGB": 30, "containerStartupHealthCheckTimeoutInSeconds": 600}
        return hosting(
            productionVariants=[variant("main", **limits)],
            models=[model("main", container("v1", **source(prefix)))],
            dataCaptureConfig=CAPTURE,
            asyncInferenceConfig=QUEUED,
            deploymentConfig=CANARY,
        )

    sagemaker.apply(modern("s3://bucket/v1/"))
    with sagemaker.without_writes():
        sagemaker.schedule()
    assert sagemaker.managed().record.message.endswith("/async-invocations")
    sagemaker.region.alarms.add("errors")
    with pytest.raises(KubetrialError, match=r"was rolled back.*alarms.*--retry"):
        sagemaker.apply(modern("s3://bucket/v2/"))

    (config,), (served,) = (
        sagemaker.region.objects[k].values() for k in ("EndpointConfig", "Model")
    )
    assert served["PrimaryContainer"]["ModelDataSource"]["S3DataSource"]["S3Uri"].endswith("/v1/")
    assert config["ProductionVariants"][0]["VolumeSizeInGB"] == 30
    assert config["DataCaptureConfig"]["CaptureOptions"] == [{"CaptureMode": "Input"}]
    assert config["AsyncInferenceConfig"] == {"OutputConfig": {"S3OutputPath": "s3://bucket/out"}}
    strategy = sagemaker.endpoint["LastDeploymentConfig"]["BlueGreenUpdatePolicy"]
    assert strategy["TrafficRoutingConfiguration"]["CanarySize"]["Value"] == 10
