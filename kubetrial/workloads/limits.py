"""What a namespace's LimitRanges and ResourceQuotas allow, for the ranges and for our own pods."""

import math
from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

from kubetrial.kube.namespace_policy import set_user
from kubetrial.spec.objects import Object, dig, parse_quantity
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.reservation import (
    RESOURCES,
    SUFFIXES,
    Resource,
    amount,
)

_LOADS_SHARE_OF_QUOTA = 0.25


class Allowed(NamedTuple):
    """What LimitRanges allow for one resource, in millicores or MiB."""

    least: int
    most: float
    ratio: float
    """Of the limit to the request, at most."""


def allowed(found: Workload, resource: Resource, *types: str) -> Allowed:
    """The tightest of the rules of these types, which are `Container` and `Pod`."""
    rules = [r for each in found.limit_ranges for r in each["spec"]["limits"] if r["type"] in types]

    def given(field: str) -> list[str]:
        return [value for rule in rules if (value := dig(rule, field, resource))]

    return Allowed(
        max((amount(resource, least) for least in given("min")), default=0),
        min((amount(resource, most, math.floor) for most in given("max")), default=math.inf),
        min((float(parse_quantity(r)) for r in given("maxLimitRequestRatio")), default=math.inf),
    )


def quota(found: Workload, resource: Resource, side: str = "requests") -> float:
    """The most that all the namespace's pods may have together."""
    return min(_quotas(found, resource, side), default=math.inf)


def admissible(job: Object, found: Workload) -> Object:
    """A Job of ours with the user, and its one container's resources, that the namespace admits."""
    job = deepcopy(job)
    set_user(job["spec"]["template"]["spec"], found.user_id)
    resources = job["spec"]["template"]["spec"]["containers"][0]["resources"]
    for resource in RESOURCES:
        least, most, ratio = allowed(found, resource, "Container", "Pod")
        wanted = {side: amount(resource, resources[side][resource]) for side in resources}
        request, limit = (
            min(wanted[side], most, quota(found, resource, side) * _LOADS_SHARE_OF_QUOTA)
            for side in ("requests", "limits")
        )
        limit = int(max(limit, least))
        request = math.ceil(min(max(request, least, limit / ratio), limit))
        resources["requests"][resource] = f"{request}{SUFFIXES[resource]}"
        resources["limits"][resource] = f"{limit}{SUFFIXES[resource]}"
    return job


def _quotas(found: Workload, resource: Resource, side: str) -> Iterator[int]:
    """Each quota's bound. One with scopes may not apply."""
    keys = [f"{side}.{resource}", *([resource] if side == "requests" else [])]
    for each in found.quotas:
        scoped = dig(each, "spec", "scopes") or dig(each, "spec", "scopeSelector")
        for key in () if scoped else keys:
            if hard := dig(each, "spec", "hard", key):
                yield amount(resource, hard)
