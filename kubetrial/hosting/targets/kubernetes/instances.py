"""SageMaker's instance types as the resources of a pod."""

from math import ceil

from kubetrial.files.hosting import InstanceResources, KubernetesOptions, Variant
from kubetrial.spec.objects import Object, parse_quantity

_GIB_A_CORE = {"c5": 2, "c6i": 2, "c7i": 2, "m4": 4, "m5": 4, "m6i": 4, "m7i": 4}
_GIB_A_CORE |= {"r5": 8, "r6i": 8, "r7i": 8}
_CORES = {"large": 2, "xlarge": 4} | {f"{n}xlarge": 4 * n for n in (2, 4, 8, 9, 12, 16, 18, 24)}
_SHAPES = {  # cores, GiB and GPUs
    "ml.t2.medium": (2, 4, 0),
    "ml.t2.large": (2, 8, 0),
    "ml.t2.xlarge": (4, 16, 0),
    "ml.t2.2xlarge": (8, 32, 0),
    "ml.g4dn.xlarge": (4, 16, 1),
    "ml.g4dn.2xlarge": (8, 32, 1),
    "ml.g5.xlarge": (4, 16, 1),
    "ml.g5.2xlarge": (8, 32, 1),
} | {
    f"ml.{family}.{size}": (cores, cores * gib, 0)
    for family, gib in _GIB_A_CORE.items()
    for size, cores in _CORES.items()
}


def instance_types(options: KubernetesOptions) -> dict[str, InstanceResources]:
    return {name: _resources(*shape) for name, shape in _SHAPES.items()} | options.instance_types


def resources_of(variant: Variant, options: KubernetesOptions) -> InstanceResources:
    """A serverless variant gets its memory, and a core for each 2 GiB of that."""
    if not variant.serverless:
        return instance_types(options)[variant.instance_type]
    memory = variant.api_fields["serverlessConfig"]["memorySizeInMB"]
    amounts = {"cpu": f"{memory * 1000 // 2048}m", "memory": f"{memory}Mi"}
    return InstanceResources(requests=amounts, limits=amounts)


def cores_or_gpus(resources: Object) -> int:
    """How many GPUs a container has, or with none how many cores, rounded up. 0 if unknown."""
    amounts = resources.get("requests", {}) | resources.get("limits", {})
    gpus, cores = (ceil(parse_quantity(amounts.get(n, 0))) for n in ("nvidia.com/gpu", "cpu"))
    return gpus or cores


def shared_among(resources: InstanceResources, containers: int) -> list[Object]:
    """An instance's resources, split evenly. What cannot be split goes to the last container."""

    def share(amounts: Object, last: bool) -> Object:
        part = {name: str(amount) for name, amount in amounts.items() if last}
        for name, unit, scale in (("cpu", "m", 1000), ("memory", "", 1)):
            if name in amounts and containers > 1:
                whole = parse_quantity(amounts[name]) * scale
                part[name] = f"{max(int(whole / containers), 1)}{unit}"
        return part

    return [
        {
            field: share(each, index == containers - 1)
            for field, each in resources.to_object().items()
        }
        for index in range(containers)
    ]


def _resources(cores: int, gib: int, gpus: int) -> InstanceResources:
    amounts = {"cpu": cores, "memory": f"{gib}Gi"} | ({"nvidia.com/gpu": gpus} if gpus else {})
    return InstanceResources(requests=amounts, limits=amounts)
