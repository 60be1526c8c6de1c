"""What a valid file may still ask for that its target cannot give. Nothing is silently ignored."""

from collections.abc import Iterator

from kubetrial.hosting.targets.interface import TargetName
from kubetrial.hosting.targets.kubernetes.instances import instance_types
from kubetrial.reader.hosting import (
    OPTIONS,
    HostingDeployment,
    containers_in,
    options_of,
    placeholders,
)
from kubetrial.reader.problems import Finding, warning
from kubetrial.spec.syntax import Path

_NEEDED_ON_KUBERNETES = (
    "image",
    "modelDataUrl",
    "endpointName",
    "variantName",
    "containerHostname",
)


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
        if variant.instance_type not in known:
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


def _refused(path: Path, what: str) -> Finding:
    problem = f"the kubernetes target does not support {what}"
    return Finding(path, f"{problem}; remove it, or use --target sagemaker")


def _ineffective(path: Path) -> Finding:
    return warning(path, f"`{path[-1]}` has no effect on the kubernetes target")
