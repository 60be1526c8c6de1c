"""The model of a HostingDeployment and its scaling policies, as AWS's operator defined them.

The deployment's required fields have empty defaults and are demanded by `checks`, so that one
missing field does not hide whatever else is wrong with a file.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from kubetrial.files.syntax import Path
from kubetrial.spec.base import ApiType, Metadata, Model, Seconds
from kubetrial.spec.objects import Object

API_VERSION = "sagemaker.aws.amazon.com/v1"
KIND = "HostingDeployment"
OPTIONS = "kubetrial.dev/kubernetes"
"""The annotation that holds `KubernetesOptions`, which keeps the file valid for other tools."""

Property = Literal["DesiredInstanceCount", "DesiredWeight", "DataCaptureConfig"]
Count = Annotated[int, Field(ge=0, lt=2**31)]


class WithApiFields(Model):
    """A part of the file that also takes the newer fields that `api_fields.py` describes."""

    model_config = ConfigDict(extra="allow")

    @property
    def api_fields(self) -> Object:
        return self.model_extra or {}


class Tag(Model):
    """A tag for every object that is made on SageMaker."""

    key: str = ""
    value: str = ""


class Variable(Model):
    """An environment variable of a container."""

    name: str = ""
    value: str = ""


class ModelContainer(WithApiFields):
    """One container of a model, with the data that it loads."""

    container_hostname: str = ""
    image: str = ""
    model_data_url: str = ""
    model_package_name: str = ""
    environment: tuple[Variable, ...] = ()
    mode: Literal["SingleModel", "MultiModel"] = "SingleModel"


class VpcConfig(Model):
    """The network that a model's containers are put in."""

    security_group_ids: tuple[str, ...] = ()
    subnets: tuple[str, ...] = ()


class HostedModel(WithApiFields):
    """A model: one container, or several that form a pipeline."""

    name: str = ""
    execution_role_arn: str = ""
    containers: tuple[ModelContainer, ...] = ()
    primary_container: str = ""
    enable_network_isolation: bool = False
    vpc_config: VpcConfig | None = None


class Variant(WithApiFields):
    """A group of instances that serves one model, and gets a share of the traffic."""

    variant_name: str = ""
    model_name: str = ""
    initial_instance_count: int = 0
    instance_type: str = ""
    initial_variant_weight: float = 1.0
    accelerator_type: str = ""

    @property
    def serverless(self) -> bool:
        return "serverlessConfig" in self.api_fields


class Exclusion(Model):
    """A property of variants that the file decides, although the others are retained."""

    variant_property_type: Property | None = None


class ScaledVariant(Model):
    """Names a variant that a policy scales."""

    endpoint_name: str = ""
    variant_name: str


class SuspendedState(Model):
    """The kinds of scaling that are switched off for now."""

    dynamic_scaling_in_suspended: bool = False
    dynamic_scaling_out_suspended: bool = False
    scheduled_scaling_suspended: bool = False


class PredefinedMetric(Model):
    """One of the metrics that Application Auto Scaling knows by name."""

    predefined_metric_type: str = Field(pattern=r"^SageMaker[A-Za-z]+$")


class MetricDimension(Model):
    """A name and a value that narrow down a CloudWatch metric."""

    name: str
    value: str


class CustomizedMetric(Model):
    """Any CloudWatch metric."""

    metric_name: str = Field(min_length=1)
    namespace: str
    statistic: Literal["Average", "Minimum", "Maximum", "SampleCount", "Sum"]
    unit: str | None = None
    dimensions: tuple[MetricDimension, ...] = ()


class TargetTracking(Model):
    """The metric that a policy holds at a value, and how fast it may act."""

    target_value: float = Field(gt=0, lt=2**31)
    scale_in_cooldown: Count = 300
    scale_out_cooldown: Count = 300
    disable_scale_in: bool = False
    predefined_metric_specification: PredefinedMetric | None = None
    customized_metric_specification: CustomizedMetric | None = None


class ScalingPolicy(Model):
    """The spec of a HostingAutoscalingPolicy."""

    resource_id: tuple[ScaledVariant, ...]
    min_capacity: Count
    max_capacity: int = Field(ge=1, lt=2**31)
    target_tracking_scaling_policy_configuration: TargetTracking
    policy_name: str = Field("SageMakerEndpointInvocationScalingPolicy", pattern=r"^[ -~]{1,256}$")
    suspended_state: SuspendedState = SuspendedState()
    region: str = ""
    sage_maker_endpoint: str = ""
    policy_type: Literal["TargetTrackingScaling"] = "TargetTrackingScaling"
    service_namespace: Literal["sagemaker"] = "sagemaker"
    scalable_dimension: Literal["sagemaker:variant:DesiredInstanceCount"] | None = None


class HostingSpec(WithApiFields):
    """An endpoint: its models, its variants and how they scale."""

    region: str = ""
    sage_maker_endpoint: str = ""
    endpoint_name: str = ""
    kms_key_id: str = ""
    retain_all_variant_properties: bool = False
    exclude_retained_variant_properties: tuple[Exclusion, ...] = ()
    production_variants: tuple[Variant, ...] = ()
    models: tuple[HostedModel, ...] = ()
    tags: tuple[Tag, ...] = ()
    autoscaling_policies: tuple[ScalingPolicy, ...] = ()

    def policies_of(self, variant: str) -> list[ScalingPolicy]:
        return [
            policy
            for policy in self.autoscaling_policies
            if any(each.variant_name == variant for each in policy.resource_id)
        ]

    def retains(self, name: Property) -> bool:
        """Whether a live variant keeps this property, while the file's value stays the same."""
        excluded = (each.variant_property_type for each in self.exclude_retained_variant_properties)
        return self.retain_all_variant_properties and name not in excluded


class HostingDeployment(Model):
    """The document that declares an endpoint."""

    api_version: str
    kind: str
    metadata: Metadata = Metadata()
    spec: HostingSpec = HostingSpec()

    @property
    def name(self) -> str:
        return self.metadata.name


class InstanceResources(Model):
    """What the pod that replaces one instance of a type requests, and is limited to."""

    requests: dict[str, Annotated[Any, ApiType("quantity")]] = {}
    limits: dict[str, Annotated[Any, ApiType("quantity")]] = {}


class Images(Model):
    """The images of the containers that kubetrial adds, which a mirror may replace."""

    proxy: str = "nginx:1.27"
    s3: str = Field("amazon/aws-cli:2.17.0", alias="s3")
    https: str = "curlimages/curl:8.10.1"
    unpack: str = "busybox:1.36"


class KubernetesOptions(Model):
    """What the Kubernetes target needs to know, and a HostingDeployment has no field for."""

    instance_types: dict[str, InstanceResources] = {}
    service_account_name: str = ""
    download_secret: str = ""
    startup_timeout: Annotated[Seconds, Field(ge=1)] = 480
    service_port: int = Field(8080, ge=1, le=65535)
    run_as_user: int | None = Field(None, ge=1, lt=2**31)
    images: Images = Images()


def containers_in(deployment: HostingDeployment) -> Iterator[tuple[Path, ModelContainer]]:
    for index, model in enumerate(deployment.spec.models):
        for position, container in enumerate(model.containers):
            yield ("spec", "models", index, "containers", position), container
