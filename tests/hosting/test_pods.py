"""The pods and autoscalers that the Kubernetes target asks for."""

import pytest

from kubetrial.files import read_hosting
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.targets.kubernetes.instance import rollout_timeout
from kubetrial.hosting.targets.kubernetes.manifests import Manifests
from kubetrial.hosting.targets.kubernetes.model_data import s3_url
from tests.hosting.support import container, hosting, model, policy, source, variant


def manifests_of(document, namespace=None):
    return Manifests(DesiredState(read_hosting(document).deployment, "ns", "uid"), {}, namespace)


def pod_of(document, namespace=None):
    return manifests_of(document, namespace).variants()[1]["spec"]["template"]["spec"]


def environment_of(document):
    return {each["name"]: each["value"] for each in pod_of(document)["containers"][0]["env"]}


@pytest.mark.parametrize(
    ("resources", "workers"),
    [
        ({"requests": {"cpu": "250m"}}, "1"),
        ({"requests": {"cpu": 1}, "limits": {"cpu": "2500m"}}, "3"),
        ({"limits": {"cpu": 8, "nvidia.com/gpu": 2}}, "2"),
        ({"limits": {"memory": "1Gi"}}, None),
    ],
)
def test_an_image_is_told_its_region_and_how_many_workers_fit(resources, workers):
    told = environment_of(hosting(options={"instanceTypes": {"ml.m5.large": resources}}))

    assert (told["AWS_REGION"], told.get("SAGEMAKER_MODEL_SERVER_WORKERS")) == (
        "us-east-1",
        workers,
    )


def test_the_files_own_variables_win():
    own = [{"name": "SAGEMAKER_MODEL_SERVER_WORKERS", "value": "7"}]

    told = environment_of(hosting(models=[model("main", container("v1", environment=own))]))

    assert told["SAGEMAKER_MODEL_SERVER_WORKERS"] == "7"


def test_timeouts_and_the_volume_size_are_honoured_and_a_hung_server_is_restarted():
    limits = {
        "containerStartupHealthCheckTimeoutInSeconds": 900,
        "modelDataDownloadTimeoutInSeconds": 600,
        "volumeSizeInGB": 30,
    }
    document = hosting(
        productionVariants=[variant("main", **limits)],
        models=[model("main", container("v1", **source("s3://bucket/model/")))],
    )

    manifests, pod = manifests_of(document), pod_of(document)

    assert rollout_timeout(manifests.desired.variants[0], manifests.options) == 1500
    assert pod["containers"][0]["startupProbe"]["failureThreshold"] >= 900
    assert pod["containers"][0]["livenessProbe"]["httpGet"] == {"path": "/ping", "port": 8080}
    assert {"name": "model-0", "emptyDir": {"sizeLimit": "30Gi"}} in pod["volumes"]


@pytest.mark.parametrize(
    ("url", "signed"),
    [
        ("https://my.bucket.s3.amazonaws.com/a%20b/m.tgz", "s3://my.bucket/a b/m.tgz"),
        ("https://bucket.s3.eu-west-1.amazonaws.com/m.tgz", "s3://bucket/m.tgz"),
        ("https://bucket.s3.dualstack.eu-west-1.amazonaws.com/m.tgz", "s3://bucket/m.tgz"),
        ("https://s3-us-west-2.amazonaws.com/bucket/m.tgz", "s3://bucket/m.tgz"),
        ("https://s3.cn-north-1.amazonaws.com.cn/bucket/m.tgz", "s3://bucket/m.tgz"),
        ("https://bucket.s3.amazonaws.com/m.tgz?X-Amz-Signature=1", None),
        ("https://bucket.s3.amazonaws.com.example.com/m.tgz", None),
    ],
)
def test_an_https_address_in_s3_is_fetched_by_the_aws_command(url, signed):
    models = [model("main", container("v1", modelDataUrl=url))]

    pod = pod_of(hosting(models=models, options={"serviceAccountName": "models"}))

    command = pod["initContainers"][0]["command"]
    assert (s3_url(url), command[0]) == (signed, "aws" if signed else "curl")
    assert (signed or url) in command


@pytest.mark.parametrize(
    ("metadata", "options", "users"),
    [
        ({}, {}, (None, 65534)),
        ({"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}, {}, (65534, 65534)),
        ({"annotations": {"openshift.io/sa.scc.uid-range": "1000680000/9"}}, {}, (1000680000,) * 2),
        ({}, {"runAsUser": 1000}, (1000, 1000)),
    ],
)
def test_a_model_keeps_its_images_user_unless_the_namespace_forbids(metadata, options, users):
    models = [model("main", container("v1", modelDataUrl="s3://bucket/m.tgz"))]

    pod = pod_of(hosting(models=models, options=options), {"metadata": metadata})

    contexts = [pod[kind][0]["securityContext"] for kind in ("containers", "initContainers")]
    assert tuple(context.get("runAsUser") for context in contexts) == users


def test_policies_become_one_autoscaler_for_their_variant():
    memory = {"metricName": "MemoryUtilization", "namespace": "n", "statistic": "Average"}
    tracking = {"targetValue": 80, "scaleInCooldown": 700, "customizedMetricSpecification": memory}
    second = policy(policyName="memory", targetTrackingScalingPolicyConfiguration=tracking)
    manifests = manifests_of(hosting(count=9, autoscalingPolicies=[policy(), second]))

    (autoscaler,), (_, deployment) = manifests.autoscalers(), manifests.variants()

    spec = autoscaler["spec"]
    assert spec["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    assert deployment["spec"]["replicas"] == spec["maxReplicas"] == 4
    assert [metric["resource"] for metric in spec["metrics"]] == [
        {"name": "cpu", "target": {"type": "AverageValue", "averageValue": "600m"}},
        {"name": "memory", "target": {"type": "Utilization", "averageUtilization": 80}},
    ]
    assert spec["behavior"]["scaleDown"]["stabilizationWindowSeconds"] == 700
