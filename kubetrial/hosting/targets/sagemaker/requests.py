"""The desired state in the terms of AWS's requests. Everything here is pure."""

from collections.abc import Collection
from math import isclose
from typing import Any

from kubetrial.files.hosting import ScalingPolicy, Variant
from kubetrial.hosting.desired import Capacity, DesiredState
from kubetrial.spec.objects import Object

_SIZES = ("initialInstanceCount", "initialVariantWeight")


def model_request(name: str, definition: Object) -> Object:
    inherited = ("region", "sageMakerEndpoint")
    request = _capitalised({k: v for k, v in definition.items() if k not in inherited})
    for container in request.get("Containers") or [request["PrimaryContainer"]]:
        if variables := container.get("Environment"):
            container["Environment"] = {each["Name"]: each.get("Value", "") for each in variables}
    return {"ModelName": name, **request}


def config_request(
    desired: DesiredState, endpoint: Object | None = None, autoscaled: Collection[str] = ()
) -> Object:
    """Counts and weights are no part of the name, as they are changed without a new config.

    A variant starts at the count that it should have, so an update does not undo an autoscaler.
    """
    spec, live = desired.deployment.spec, _capacities(endpoint)
    described = [_variant_fields(desired, variant) for variant in desired.variants]
    more = _capitalised({k: v for k, v in spec.api_fields.items() if k != "deploymentConfig"})
    content = [
        sorted(described, key=lambda each: each["VariantName"]),
        spec.kms_key_id,
        desired.location.endpoint,
        *([more] if more else []),
    ]
    variants = []
    for fields, variant in zip(described, desired.variants, strict=True):
        name = variant.variant_name
        wanted = desired.capacity(variant, live.get(name), autoscaled=name in autoscaled)
        count = {} if variant.serverless else {"InitialInstanceCount": max(wanted.instances, 1)}
        variants.append(fields | count | {"InitialVariantWeight": wanted.weight})
    name = desired.name_for(desired.deployment.name, content)
    key = {"KmsKeyId": spec.kms_key_id} if spec.kms_key_id else {}
    return {"EndpointConfigName": name, "ProductionVariants": variants, **key, **more}


def update_options(desired: DesiredState) -> Object:
    """What UpdateEndpoint takes besides the names."""
    spec, options = desired.deployment.spec, {}
    if strategy := spec.api_fields.get("deploymentConfig"):
        options["DeploymentConfig"] = _capitalised(strategy)
    if spec.retain_all_variant_properties:
        excluded = {each.variant_property_type for each in spec.exclude_retained_variant_properties}
        served = (desired.serving or desired.deployment).spec
        if served.api_fields.get("dataCaptureConfig") != spec.api_fields.get("dataCaptureConfig"):
            excluded.add("DataCaptureConfig")
        options["RetainAllVariantProperties"] = True
        options["ExcludeRetainedVariantProperties"] = [
            {"VariantPropertyType": kind} for kind in sorted(filter(None, excluded))
        ]
    return options


def adjustments(
    desired: DesiredState, endpoint: Object, autoscaled: Collection[str]
) -> list[list[Object]]:
    """The requests to UpdateEndpointWeightsAndCapacities that are due, each with only what differs.

    One request takes many weights, but one count. Variants grow before their traffic comes, and
    shrink after it has gone.
    """
    live = _capacities(endpoint)
    growing: list[list[Object]] = []
    shrinking: list[list[Object]] = []
    weights = []
    for variant in desired.variants:
        name = variant.variant_name
        if (actual := live.get(name)) is None:  # which only a new config can add
            continue
        wanted = desired.capacity(variant, actual, autoscaled=name in autoscaled)
        if not _same_weight(actual, wanted):
            weights.append({"VariantName": name, "DesiredWeight": wanted.weight})
        if not variant.serverless and wanted.instances != actual.instances:
            resize = [{"VariantName": name, "DesiredInstanceCount": wanted.instances}]
            (growing if wanted.instances > actual.instances else shrinking).append(resize)
    return [*growing, *([weights] if weights else []), *shrinking]


def resized(endpoint: Object, config: Object) -> list[str]:
    """In words, each count that would change if the endpoint were given this config."""
    old, new = _capacities(endpoint), _starts(config)
    return [
        f"{name} from {old[name].instances} to {new[name].instances} instances"
        for name in new
        if name in old and old[name].instances != new[name].instances
    ]


def starts_alike(config: Object, request: Object) -> bool:
    """Whether an existing config has the initial counts and weights of the request."""
    one, other = _starts(config), _starts(request)
    return all(
        one[name].instances == wanted.instances and _same_weight(one[name], wanted)
        for name, wanted in other.items()
    )


def instance_types(config: Object) -> dict[str, str | None]:
    return {each["VariantName"]: each.get("InstanceType") for each in config["ProductionVariants"]}


def target_request(policy: ScalingPolicy) -> Object:
    """What RegisterScalableTarget takes besides the variant."""
    return {
        "MinCapacity": policy.min_capacity,
        "MaxCapacity": policy.max_capacity,
        "SuspendedState": _capitalised(policy.suspended_state.model_dump(by_alias=True)),
    }


def policy_request(policy: ScalingPolicy) -> Object:
    """What PutScalingPolicy takes besides the variant. Defaults are sent, so that they compare."""
    tracking = policy.target_tracking_scaling_policy_configuration
    settings = tracking.model_dump(mode="json", by_alias=True, exclude_none=True)
    return {
        "PolicyName": policy.policy_name,
        "PolicyType": policy.policy_type,
        "TargetTrackingScalingPolicyConfiguration": _capitalised(settings),
    }


def _variant_fields(desired: DesiredState, variant: Variant) -> Object:
    fields = {k: v for k, v in variant.to_object().items() if k not in _SIZES}
    return dict(_capitalised(fields), ModelName=desired.backing_name(variant.model_name))


def _capacities(endpoint: Object | None) -> dict[str, Capacity]:
    return _sizes(endpoint or {}, "CurrentInstanceCount", "CurrentWeight")


def _starts(config: Object) -> dict[str, Capacity]:
    return _sizes(config, "InitialInstanceCount", "InitialVariantWeight")


def _sizes(owner: Object, count: str, weight: str) -> dict[str, Capacity]:
    return {
        each["VariantName"]: Capacity(each.get(count, 0), each.get(weight, 1.0))
        for each in owner.get("ProductionVariants", ())
    }


def _same_weight(one: Capacity, other: Capacity) -> bool:
    """The API's weights are single-precision."""
    return isclose(one.weight, other.weight, rel_tol=1e-6)


def _capitalised(value: Any) -> Any:
    """A file's fields as the API spells them."""
    if isinstance(value, dict):
        return {name[0].upper() + name[1:]: _capitalised(inner) for name, inner in value.items()}
    return [_capitalised(item) for item in value] if isinstance(value, list) else value
