"""The model of a HostingDeployment, field for field as AWS's operator defined it.

Required fields have empty defaults and are demanded by `checks`, so that one missing field does
not hide whatever else is wrong with a file.
"""

from typing import Annotated, Any, Literal

from pydantic import Field

from kubetrial.spec.base import ApiType, Metadata, Model, Seconds

API_VERSION = "sagemaker.aws.amazon.com/v1"
KIND = "HostingDeployment"
OPTIONS = "kubetrial.dev/kubernetes"
"""The annotation that holds `KubernetesOptions`, which keeps the file valid for other tools."""

Property = Literal["DesiredInstanceCount", "DesiredWeight", "DataCaptureConfig"]


class Tag(Model):
    key: str = ""
    value: str = ""


class Variable(Model):
    name: str = ""
    value: str = ""


class Container(Model):
    container_hostname: str = ""
    image: str = ""
    model_data_url: str = ""
    model_package_name: str = ""
    environment: tuple[Variable, ...] = ()
    mode: Literal["SingleModel", "MultiModel"] = "SingleModel"


class VpcConfig(Model):
    security_group_ids: tuple[str, ...] = ()
    subnets: tuple[str, ...] = ()


class HostedModel(Model):
    name: str = ""
    execution_role_arn: str = ""
    containers: tuple[Container, ...] = ()
    primary_container: str = ""
    enable_network_isolation: bool = False
    vpc_config: VpcConfig | None = None


class Variant(Model):
    variant_name: str = ""
    model_name: str = ""
    initial_instance_count: int = 0
    instance_type: str = ""
    initial_variant_weight: float = 1.0
    accelerator_type: str = ""


class Exclusion(Model):
    variant_property_type: Property | None = None


class HostingSpec(Model):
    region: str = ""
    sage_maker_endpoint: str = ""
    endpoint_name: str = ""
    kms_key_id: str = ""
    retain_all_variant_properties: bool = False
    exclude_retained_variant_properties: tuple[Exclusion, ...] = ()
    production_variants: tuple[Variant, ...] = ()
    models: tuple[HostedModel, ...] = ()
    tags: tuple[Tag, ...] = ()

    def retains(self, name: Property) -> bool:
        """Whether a live variant keeps this property, whatever the file says."""
        excluded = (each.variant_property_type for each in self.exclude_retained_variant_properties)
        return self.retain_all_variant_properties and name not in excluded


class HostingDeployment(Model):
    api_version: str
    kind: str
    metadata: Metadata = Metadata()
    spec: HostingSpec = HostingSpec()

    @property
    def name(self) -> str:
        return self.metadata.name


class Resources(Model):
    requests: dict[str, Annotated[Any, ApiType("quantity")]] = {}
    limits: dict[str, Annotated[Any, ApiType("quantity")]] = {}


class Images(Model):
    proxy: str = "nginx:1.27"
    s3: str = Field("amazon/aws-cli:2.17.0", alias="s3")
    https: str = "curlimages/curl:8.10.1"
    unpack: str = "busybox:1.36"


class KubernetesOptions(Model):
    """What the Kubernetes target needs to know, and a HostingDeployment has no field for."""

    instance_types: dict[str, Resources] = {}
    service_account_name: str = ""
    download_secret: str = ""
    startup_timeout: Annotated[Seconds, Field(ge=1)] = 480
    images: Images = Images()
