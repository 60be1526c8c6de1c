"""What a valid file may still ask for that its target cannot give. Nothing is silently ignored."""

from collections.abc import Iterator

from kubetrial.files.hosting import (
    OPTIONS,
    HostingDeployment,
    api_fields_in,
    containers_in,
    options_of,
    placeholders,
)
from kubetrial.files.problems import Finding, warning
from kubetrial.files.syntax import Path
from kubetrial.hosting.targets.interface import TargetName
from kubetrial.hosting.targets.kubernetes.autoscaling import metric_of
from kubetrial.hosting.targets.kubernetes.instances import instance_types
from kubetrial.hosting.targets.kubernetes.model_data import data_of, s3_url, signed_url
from kubetrial.spec.objects import dig

_NEEDED_ON_KUBERNETES = (
    "image",
    "modelDataUrl",
    "endpointName",
    "variantName",
    "containerHostname",
    "s3Uri",
)
# Of the API's newer fields, Kubernetes honours the first set. Without the second, an endpoint would
# answer differently. Any other draws a warning.
_HONOURED = (
    "containerStartupHealthCheckTimeoutInSeconds",
    "modelDataDownloadTimeoutInSeconds",
    "modelDataSource",
    "volumeSizeInGB",
)
_REFUSED = (
    "additionalModelDataSources",
    "asyncInferenceConfig",
    "explainerConfig",
    "inferenceSpecificationName",
)
_PARTLY_HONOURED = {
    "deploymentConfig": "all traffic moves at once when the new pods are ready, and no alarm is "
    "watched; for a canary, add a variant with a small weight",
    "serverlessConfig": "one pod with that memory always runs, at any concurrency",
}


def check_support(deployment: HostingDeployment, target: TargetName) -> Iterator[Finding]:
    return _on_kubernetes(deployment) if target == "kubernetes" else _on_sagemaker(deployment)


def _on_sagemaker(deployment: HostingDeployment) -> Iterator[Finding]:
    yield from placeholders(deployment)
    if len(deployment.spec.tags) >= 50:
        yield Finding(("spec", "tags"), "one of SageMaker's 50 tags marks the owner; keep to 49")


def _on_kubernetes(deployment: HostingDeployment) -> Iterator[Finding]:
    spec, known = deployment.spec, instance_types(options_of(deployment))
    yield from (f for f in placeholders(deployment) if f.path[-1] in _NEEDED_ON_KUBERNETES)
    if spec.kms_key_id:
        yield _ineffective(("spec", "kmsKeyId"))
    for index, variant in enumerate(spec.production_variants):
        path: Path = ("spec", "productionVariants", index)
        if variant.accelerator_type:
            yield _refused((*path, "acceleratorType"), "`acceleratorType`")
        if not variant.serverless and variant.instance_type not in known:
            fix = f"give them under `instanceTypes` in the annotation {OPTIONS}"
            problem = f"the resources of {variant.instance_type} are not known"
            yield Finding((*path, "instanceType"), f"{problem}; {fix}")
    for index, model in enumerate(spec.models):
        path = ("spec", "models", index)
        if model.enable_network_isolation:
            yield _refused((*path, "enableNetworkIsolation"), "`enableNetworkIsolation`")
        if model.vpc_config:
            yield _ineffective((*path, "vpcConfig"))
    for path, container in containers_in(deployment):
        if container.mode == "MultiModel":
            yield _refused((*path, "mode"), "MultiModel")
        if container.model_package_name:
            yield _refused((*path, "modelPackageName"), "`modelPackageName`")
    yield from _check_api_fields(deployment)
    yield from _check_downloads(deployment)
    yield from _check_policies(deployment)


def _check_api_fields(deployment: HostingDeployment) -> Iterator[Finding]:
    for path, value, _ in api_fields_in(deployment):
        name = str(path[-1])
        if name == "inferenceExecutionConfig":
            yield from [_refused(path, "Direct invocation")] if value["mode"] == "Direct" else ()
        elif name in _REFUSED:
            yield _refused(path, f"`{name}`")
        elif name in _PARTLY_HONOURED:
            yield warning(path, f"`{name}` on the kubernetes target: {_PARTLY_HONOURED[name]}")
        elif name not in _HONOURED:
            yield _ineffective(path)


def _check_downloads(deployment: HostingDeployment) -> Iterator[Finding]:
    options = options_of(deployment)
    for path, container in containers_in(deployment):
        source = dig(container.api_fields, "modelDataSource", "s3DataSource", default={})
        for name in sorted(source.keys() - {"s3Uri", "s3DataType", "compressionType"}):
            yield _ineffective((*path, "modelDataSource", "s3DataSource", name))
        if (data := data_of(container.to_object())) is None or signed_url(data, options):
            continue
        here = (*path, "modelDataSource" if source else "modelDataUrl")
        if data.form == "folder":
            yield Finding(here, "only S3 can list a prefix; write it as s3://BUCKET/PREFIX/")
        elif url := s3_url(data.url):
            fix = f"write {url}, or name a `downloadSecret` or a `serviceAccountName`"
            yield warning(here, f"this is fetched unsigned, so it must be public; if not, {fix}")


def _check_policies(deployment: HostingDeployment) -> Iterator[Finding]:
    for index, policy in enumerate(deployment.spec.autoscaling_policies):
        path = ("spec", "autoscalingPolicies", index)
        if policy.min_capacity == 0:
            yield warning((*path, "minCapacity"), "the kubernetes target keeps at least one pod")
        if metric := dig(metric_of(policy), "pods", "metric", "name"):
            yield warning(
                (*path, "targetTrackingScalingPolicyConfiguration"),
                f"this scales only if the cluster's custom metrics API has `{metric}` for the "
                "pods; CPUUtilization and MemoryUtilization need only metrics-server",
            )


def _refused(path: Path, what: str) -> Finding:
    problem = f"the kubernetes target does not support {what}"
    return Finding(path, f"{problem}; remove it, or use --target sagemaker")


def _ineffective(path: Path) -> Finding:
    return warning(path, f"`{path[-1]}` has no effect on the kubernetes target")
