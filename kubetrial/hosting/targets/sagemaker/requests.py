"""A goal in the terms of SageMaker's requests. Everything here is pure."""

from math import isclose

from kubetrial.hosting.desired import Capacity, DesiredState
from kubetrial.objects import Object

_CONTAINER_FIELDS = ("containerHostname", "image", "mode", "modelDataUrl", "modelPackageName")


def model_request(model: Object) -> Object:
    spec = model["spec"]
    request = {"ModelName": model["metadata"]["name"]}
    request |= _capitalised(spec, "executionRoleArn", "enableNetworkIsolation")
    if "vpcConfig" in spec:
        request["VpcConfig"] = _capitalised(spec["vpcConfig"], "securityGroupIds", "subnets")
    if "containers" in spec:
        return request | {"Containers": [_container(each) for each in spec["containers"]]}
    return request | {"PrimaryContainer": _container(spec["primaryContainer"])}


def config_request(desired: DesiredState) -> Object:
    """Counts and weights are no part of the name, as they are changed without a new config."""
    spec = desired.deployment.spec
    fleets = [
        _capitalised(variant.to_object(), "variantName", "instanceType", "acceleratorType")
        | {"ModelName": desired.backing_name(variant.model_name)}
        for variant in desired.variants
    ]
    content = [
        sorted(fleets, key=lambda f: f["VariantName"]),
        spec.kms_key_id,
        desired.trace.endpoint,
    ]
    variants = [
        fleet
        | {
            "InitialInstanceCount": variant.initial_instance_count,
            "InitialVariantWeight": variant.initial_variant_weight,
        }
        for fleet, variant in zip(fleets, desired.variants, strict=True)
    ]
    name = desired.name_for(desired.deployment.name, content)
    key = {"KmsKeyId": spec.kms_key_id} if spec.kms_key_id else {}
    return {"EndpointConfigName": name, "ProductionVariants": variants} | key


def retention(desired: DesiredState) -> Object:
    spec = desired.deployment.spec
    if not spec.retain_all_variant_properties:
        return {}
    excluded = [
        {"VariantPropertyType": each.variant_property_type}
        for each in spec.exclude_retained_variant_properties
    ]
    return {"RetainAllVariantProperties": True, "ExcludeRetainedVariantProperties": excluded}


def adjustments(desired: DesiredState, endpoint: Object) -> list[Object]:
    """What UpdateEndpointWeightsAndCapacities must be sent, if anything."""
    live = {
        each["VariantName"]: Capacity(
            each.get("CurrentInstanceCount", 0), each.get("CurrentWeight", 1.0)
        )
        for each in endpoint.get("ProductionVariants", ())
    }
    due = []
    for variant in desired.variants:
        actual = live.get(variant.variant_name)
        wanted = desired.capacity(variant, actual)
        if actual is None or not _same(actual, wanted):
            sizes = {"DesiredInstanceCount": wanted.instances, "DesiredWeight": wanted.weight}
            due.append({"VariantName": variant.variant_name} | sizes)
    return due


def starts_alike(config: Object, request: Object) -> bool:
    """Whether an existing config has the initial counts and weights of the request."""

    def sizes(of: Object) -> list[Capacity]:
        variants = sorted(of["ProductionVariants"], key=lambda each: each["VariantName"])
        return [
            Capacity(each["InitialInstanceCount"], each.get("InitialVariantWeight", 1.0))
            for each in variants
        ]

    return all(map(_same, sizes(config), sizes(request)))


def _same(one: Capacity, other: Capacity) -> bool:
    """The API's weights are single-precision."""
    return one.instances == other.instances and isclose(one.weight, other.weight, rel_tol=1e-6)


def _container(container: Object) -> Object:
    variables = {each["name"]: each.get("value", "") for each in container.get("environment", ())}
    environment = {"Environment": variables} if variables else {}
    return _capitalised(container, *_CONTAINER_FIELDS) | environment


def _capitalised(source: Object, *fields: str) -> Object:
    return {field[0].upper() + field[1:]: source[field] for field in fields if field in source}
