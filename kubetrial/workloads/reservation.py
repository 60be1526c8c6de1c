"""What the scheduler reserves for a pod, which is what the pod costs.

It is not the sum of the containers' requests: an init container may need more than all the rest, a
native sidecar runs beside both, and the pod's own `resources` replace the whole sum.
"""

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Literal, NamedTuple

from kubetrial.spec.objects import Object, all_containers, dig, is_sidecar, parse_quantity

Resource = Literal["cpu", "memory"]

RESOURCES: tuple[Resource, ...] = ("cpu", "memory")
SUFFIXES = {"cpu": "m", "memory": "Mi"}
_UNITS = {"cpu": Decimal("0.001"), "memory": Decimal(2**20)}


class Reservation(NamedTuple):
    """The CPU and memory that a node sets aside for one pod."""

    cpu_millicores: int
    memory_mib: int


def reserved(pod_spec: Object) -> Reservation:
    return Reservation(*(_reserved(pod_spec, resource) for resource in RESOURCES))


def amount(
    resource: Resource, quantity: str | float | None, rounded: Callable[[Decimal], int] = math.ceil
) -> int:
    """A quantity in whole millicores or MiB."""
    return rounded(parse_quantity(quantity or 0) / _UNITS[resource])


def request_of(holder: Object, resource: Resource) -> int:
    """What a container, or a pod's own `resources`, requests. A lone limit is the request too."""
    limit = dig(holder, "resources", "limits", resource)
    return amount(resource, dig(holder, "resources", "requests", resource, default=limit))


def limit_of(holder: Object, resource: Resource) -> int:
    """The limit of a container, or of a pod's own `resources`. It is 0 if there is none."""
    return amount(resource, dig(holder, "resources", "limits", resource))


def is_guaranteed(pod_spec: Object) -> bool:
    """Whether the pod is in the class that is evicted last, where every request is a limit too."""
    containers = all_containers(pod_spec)
    holders = [pod_spec] if pod_spec.get("resources") else containers
    return all(
        0 < limit_of(holder, resource) == request_of(holder, resource)
        for holder in holders
        for resource in RESOURCES
    )


def stages(pod_spec: Object) -> Iterator[list[Object]]:
    """The containers that run together: first while the pod serves, then at each init container."""
    inits = pod_spec.get("initContainers") or []
    yield [*pod_spec["containers"], *filter(is_sidecar, inits)]
    for index, container in enumerate(inits):
        if not is_sidecar(container):
            yield [container, *filter(is_sidecar, inits[:index])]


def _reserved(pod_spec: Object, resource: Resource) -> int:
    largest = max(sum(request_of(c, resource) for c in stage) for stage in stages(pod_spec))
    if dig(pod_spec, "resources", "requests", resource) or not largest:
        largest = request_of(pod_spec, resource)
    return largest + amount(resource, dig(pod_spec, "overhead", resource))
