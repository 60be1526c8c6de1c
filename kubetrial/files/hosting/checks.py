"""The rules of a HostingDeployment that hold on every target. The limits are SageMaker's."""

import re
from collections.abc import Iterator, Sequence, Sized

from kubetrial.files.hosting.api_fields import check_api_fields
from kubetrial.files.hosting.autoscaling import check_policies
from kubetrial.files.hosting.spec import (
    HostedModel,
    HostingDeployment,
    HostingSpec,
    ModelContainer,
    Variant,
)
from kubetrial.files.problems import Finding, warning
from kubetrial.files.syntax import Path, suggestion
from kubetrial.spec.objects import dig

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME = (r"(?=.{1,63}$)[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*", "up to 63 letters, digits and inner hyphens")
_TAG = r"[\w .:/=+@-]"
_FORMS = {
    "name": (rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*", "up to 253 of a-z, 0-9, inner - and ."),
    "namespace": (rf"(?=.{{1,63}}$){_LABEL}", "up to 63 of a-z, 0-9 and inner -"),
    "region": (r"[a-z]+(-[a-z0-9]+)+", "a region such as us-east-1"),
    "sageMakerEndpoint": (r"https?://[^\s/]+\S*", "a URL that starts with https://"),
    "endpointName": _NAME,
    "variantName": _NAME,
    "containerHostname": _NAME,
    "instanceType": (r"ml\.[a-z0-9-]+\.[a-z0-9-]+", "a type such as ml.m5.large"),
    "executionRoleArn": (r"\S{20,2048}", "a role's ARN, such as arn:aws:iam::123456789012:role/x"),
    "image": (r"\S{1,255}", "up to 255 characters with no spaces"),
    "modelDataUrl": (r"(?=.{1,1024}$)(s3|https)://[^/\s]+.*", "an s3:// or https:// URL"),
    "key": (rf"(?!aws:|kubetrial\.dev/){_TAG}{{1,128}}", "up to 128 letters, digits, spaces and "
            "_.:/=+-@, not starting with aws: or kubetrial.dev/"),
    "value": (rf"{_TAG}{{1,256}}", "up to 256 letters, digits, spaces and _.:/=+-@"),
}  # fmt: skip
_PLACEHOLDER = re.compile(r"\{[A-Z][A-Z0-9_]*\}")
_SPEC: Path = ("spec",)


def check_hosting(deployment: HostingDeployment) -> Iterator[Finding]:
    metadata, spec = deployment.metadata, deployment.spec
    yield from _text(("metadata", "name"), metadata.name, required=True, literal=True)
    yield from _text(("metadata", "namespace"), metadata.namespace, literal=True)
    yield from _text((*_SPEC, "region"), spec.region, required=True)
    yield from _text((*_SPEC, "sageMakerEndpoint"), spec.sage_maker_endpoint)
    yield from _text((*_SPEC, "endpointName"), spec.endpoint_name)
    yield from _check_tags(spec)
    yield from _check_retention(spec)
    yield from _check_variants(spec)
    yield from _count((*_SPEC, "models"), spec.models, least=1)
    yield from _unique((*_SPEC, "models"), "name", [model.name for model in spec.models])
    for index, model in enumerate(spec.models):
        yield from _check_model((*_SPEC, "models", index), model)
    yield from check_policies(deployment)
    yield from check_api_fields(deployment)
    for path, message, _ in placeholders(deployment):
        yield warning(path, message)


def placeholders(deployment: HostingDeployment) -> Iterator[Finding]:
    """Text such as `{ROLE_ARN}`, left from a template. Environment values may mean it."""

    def search(path: Path, value: object) -> Iterator[Finding]:
        if isinstance(value, str) and (found := _PLACEHOLDER.search(value)):
            yield Finding(path, f"{found[0]} is a placeholder; put the real value in its place")
        elif isinstance(value, dict | list) and path[-1] != "environment":
            for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from search((*path, step), inner)

    return search(_SPEC, deployment.spec.to_object())


def _check_tags(spec: HostingSpec) -> Iterator[Finding]:
    path = (*_SPEC, "tags")
    yield from _count(path, spec.tags, most=50)
    yield from _unique(path, "key", [tag.key for tag in spec.tags])
    for index, tag in enumerate(spec.tags):
        yield from _text((*path, index, "key"), tag.key, required=True)
        yield from _text((*path, index, "value"), tag.value)


def _check_retention(spec: HostingSpec) -> Iterator[Finding]:
    path, excluded = (
        (*_SPEC, "excludeRetainedVariantProperties"),
        spec.exclude_retained_variant_properties,
    )
    kinds = [each.variant_property_type or "" for each in excluded]
    yield from _unique(path, "variantPropertyType", kinds)
    for index, kind in enumerate(kinds):
        yield from _text((*path, index, "variantPropertyType"), kind, required=True)
    if excluded and not spec.retain_all_variant_properties:
        yield warning(path, "nothing is retained; set `retainAllVariantProperties`, or remove this")


def _check_variants(spec: HostingSpec) -> Iterator[Finding]:
    path, variants = (*_SPEC, "productionVariants"), spec.production_variants
    models = [model.name for model in spec.models if model.name]
    yield from _count(path, variants, least=1, most=10)
    yield from _unique(path, "variantName", [variant.variant_name for variant in variants])
    for index, variant in enumerate(variants):
        here, name = (*path, index), variant.model_name
        yield from _text((*here, "variantName"), variant.variant_name, required=True)
        yield from _text((*here, "modelName"), name, required=True)
        yield from _check_instances(here, variant)
        if name and models and name not in models:
            fix = suggestion(name, models, f"add it, or use one of {', '.join(models[:10])}")
            yield Finding(
                (*here, "modelName"), f"the model `{name}` is not defined in `models`; {fix}"
            )
        if not 0 <= variant.initial_variant_weight <= 1e38:  # the API's are single-precision
            yield Finding((*here, "initialVariantWeight"), "make the weight from 0 to 1e38")
    if variants and not any(variant.initial_variant_weight for variant in variants):
        yield Finding(path, "every weight is 0, so nothing would be served; raise one")


def _check_instances(path: Path, variant: Variant) -> Iterator[Finding]:
    if not variant.serverless:
        yield from _text((*path, "instanceType"), variant.instance_type, required=True)
        if not 1 <= variant.initial_instance_count < 2**31:
            fix = "set `initialInstanceCount` to 1 or more"
            yield Finding((*path, "initialInstanceCount"), fix)
    elif variant.instance_type or variant.initial_instance_count:
        fix = "remove `instanceType` and `initialInstanceCount`"
        yield Finding((*path, "serverlessConfig"), f"a serverless variant has no instances; {fix}")


def _check_model(path: Path, model: HostedModel) -> Iterator[Finding]:
    if not 1 <= len(model.name) <= 253:
        yield Finding((*path, "name"), "every model needs a `name`, of up to 253 characters")
    yield from _text((*path, "executionRoleArn"), model.execution_role_arn, required=True)
    hostnames = [container.container_hostname for container in model.containers]
    yield from _count((*path, "containers"), hostnames, least=1, most=15)
    yield from _unique((*path, "containers"), "containerHostname", hostnames)
    for index, container in enumerate(model.containers):
        yield from _check_container((*path, "containers", index), container)
    primary, here = model.primary_container, (*path, "primaryContainer")
    if primary and len(hostnames) > 1:
        yield warning(here, "several containers run as a pipeline; remove `primaryContainer`")
    elif primary and any(hostnames) and primary not in hostnames:
        yield Finding(here, f"the primary container `{primary}` is unknown; use `{hostnames[0]}`")
    if vpc := model.vpc_config:
        here = (*path, "vpcConfig")
        yield from _count((*here, "securityGroupIds"), vpc.security_group_ids, least=1, most=5)
        yield from _count((*here, "subnets"), vpc.subnets, least=1, most=16)


def _check_container(path: Path, container: ModelContainer) -> Iterator[Finding]:
    yield from _text((*path, "containerHostname"), container.container_hostname, required=True)
    yield from _text((*path, "image"), container.image, required=not container.model_package_name)
    yield from _check_source((*path, "modelDataSource"), container)
    many = container.mode == "MultiModel" and "modelDataSource" not in container.api_fields
    yield from _text((*path, "modelDataUrl"), container.model_data_url, required=many)
    path, variables = (*path, "environment"), container.environment
    yield from _count(path, variables, most=100)
    yield from _unique(path, "name", [variable.name for variable in variables])
    for index, variable in enumerate(variables):
        if not re.fullmatch(r"[a-zA-Z_]\w{0,1023}", variable.name, re.ASCII):
            rule = "a variable needs a `name` of letters, digits and _, with no digit first"
            yield Finding((*path, index, "name"), f"{rule}; correct it")
        if len(variable.value) > 1024:
            yield Finding((*path, index, "value"), "a value is up to 1024 characters; shorten it")


def _check_source(path: Path, container: ModelContainer) -> Iterator[Finding]:
    """The rules that AWS's reference states, but botocore's service model lacks."""
    source = dig(container.api_fields, "modelDataSource", "s3DataSource", default={})
    if source and container.model_data_url:
        yield Finding(path, "the container also has a `modelDataUrl`; keep one of them")
    if source.get("s3DataType") == "S3Prefix":
        if not source.get("s3Uri", "/").endswith("/"):
            yield Finding((*path, "s3DataSource", "s3Uri"), "a prefix ends in /; add it")
        if source.get("compressionType") == "Gzip" and container.mode != "MultiModel":
            fix = "use None, or name one archive as an S3Object"
            here = (*path, "s3DataSource", "compressionType")
            yield Finding(here, f"a prefix cannot be compressed; {fix}")


def _text(
    path: Path, value: str, *, required: bool = False, literal: bool = False
) -> Iterator[Finding]:
    """Unless it must be `literal`, a value with a placeholder need not match the pattern."""
    field = str(path[-1])
    if not value and required:
        yield Finding(path, f"`{field}` is missing; add it")
    elif value and field in _FORMS and (literal or not _PLACEHOLDER.search(value)):
        pattern, form = _FORMS[field]
        if not re.fullmatch(pattern, value):
            yield Finding(path, f"`{field}` cannot be {value[:80]!r}; make it {form}")


def _count(path: Path, items: Sized, least: int = 0, most: int | None = None) -> Iterator[Finding]:
    if len(items) < least:
        yield Finding(path, f"there are no `{path[-1]}`; add at least one")
    if most and len(items) > most:
        yield Finding(path, f"`{path[-1]}` has {len(items)} items; keep it to {most}")


def _unique(path: Path, field: str, values: Sequence[str]) -> Iterator[Finding]:
    seen = set()
    for index, value in enumerate(values):
        if value and value in seen:
            problem = f"two `{path[-1]}` have the {field} `{value}`"
            yield Finding((*path, index, field), f"{problem}; make each unique")
        seen.add(value)
