"""Fitting kubetrial's own pods to what a namespace demands of every pod.

A ResourceQuota refuses pods that leave out what it counts, a LimitRange those outside its bounds,
and OpenShift those that run as a user outside the namespace's range.
"""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Self

from kubetrial.kube.client.api import Api
from kubetrial.spec.objects import Object, Ref, all_containers, annotations_of, dig, parse_quantity

KINDS = ("LimitRange", "ResourceQuota")

_UID_RANGE = "openshift.io/sa.scc.uid-range"  # such as 1000680000/10000
_USUAL = {
    "requests": {"cpu": "50m", "memory": "64Mi"},
    "limits": {"cpu": "500m", "memory": "512Mi"},
}
_SMALLEST = {"cpu": Decimal("0.001"), "memory": Decimal(1)}
_DEFAULTS = {"requests": "defaultRequest", "limits": "default"}


@dataclass(frozen=True)
class NamespacePolicy:
    """The rules of one namespace that decide whether a pod is admitted."""

    quotas: Sequence[Object] = ()
    limit_ranges: Sequence[Object] = ()
    user_id: int | None = None
    """The user that pods must run as, on OpenShift."""

    @classmethod
    def read(cls, api: Api, namespace: str) -> Self:
        """What we may not read is taken to be absent."""
        ranges, quotas = (api.find_if_allowed(Ref("v1", kind, namespace)) or () for kind in KINDS)
        return cls(quotas, ranges, assigned_user_id(api, namespace))

    def fitted(self, obj: Object) -> Object:
        """A copy of a pod, or of an object with a pod template, that the namespace will admit."""
        obj = deepcopy(obj)
        pod = obj["spec"] if obj["kind"] == "Pod" else obj["spec"]["template"]["spec"]
        for container in all_containers(pod):
            for resource in ("cpu", "memory"):
                self._fit(container, resource, len(pod["containers"]))
        set_user(pod, self.user_id)
        return obj

    def _fit(self, container: Object, resource: str, containers: int) -> None:
        request, limit = (self._wanted(container, section, resource) for section in _USUAL)
        least = max(self._bounds("min", resource, containers), default=Decimal(0))
        most = min(self._bounds("max", resource, containers), default=None)
        most = most and most.quantize(_SMALLEST[resource], ROUND_FLOOR)  # the rest is rounded up
        if limit is not None:
            limit = max(limit, least, request or least)
            limit = min(limit, most or limit)
        if request is not None:
            ratio = min(self._bounds("maxLimitRequestRatio", resource, 1), default=None)
            request = max(request, least, limit / ratio if limit and ratio else least)
            request = min(request, limit or request)
        for section, amount in (("requests", request), ("limits", limit)):
            if amount is not None:
                amounts = container.setdefault("resources", {}).setdefault(section, {})
                amounts[resource] = _quantity(resource, amount)

    def _wanted(self, container: Object, section: str, resource: str) -> Decimal | None:
        """Its own amount, else the namespace's default, else a usual one if it must have some.

        A limit that nothing asks for is not added, as it could starve a user's setup image.
        """
        given = [dig(container, "resources", section, resource)]
        given += [dig(item, _DEFAULTS[section], resource) for item in self._items("Container")]
        if self._demands(section, resource):
            given.append(_USUAL[section][resource])
        return next((parse_quantity(amount) for amount in given if amount is not None), None)

    def _demands(self, section: str, resource: str) -> bool:
        counted = {name for quota in self.quotas for name in dig(quota, "spec", "hard", default=())}
        names = {f"limits.{resource}"}
        bounds = ["max", "maxLimitRequestRatio"]
        if section == "requests":  # beside a limit too, which would otherwise be the request
            names |= {f"requests.{resource}", resource}
            bounds.append("min")
        return bool(counted & names) or any(self._bounds(bound, resource, 1) for bound in bounds)

    def _bounds(self, bound: str, resource: str, containers: int) -> list[Decimal]:
        """A bound on the whole pod is shared out evenly."""
        return [
            parse_quantity(amount) / share
            for kind, share in (("Container", 1), ("Pod", containers))
            for item in self._items(kind)
            if (amount := dig(item, bound, resource)) is not None
        ]

    def _items(self, kind: str) -> list[Object]:
        listed = (dig(each, "spec", "limits", default=()) for each in self.limit_ranges)
        return [item for items in listed for item in items if item.get("type") == kind]


def fitted(api: Api, obj: Object) -> Object:
    """One of our own objects, with its pods, if it has any, made to suit its namespace."""
    if obj["kind"] != "Pod" and not dig(obj, "spec", "template"):
        return obj
    return NamespacePolicy.read(api, obj["metadata"]["namespace"]).fitted(obj)


def assigned_user_id(api: Api, namespace: str) -> int | None:
    """The user that the namespace's pods must run as, if there is one and we may read that."""
    return user_id_of(api.get_if_allowed(Ref("v1", "Namespace", "", namespace)))


def user_id_of(namespace: Object | None) -> int | None:
    """The first of the user ids that OpenShift has given the namespace."""
    first = re.match(r"\d+", annotations_of(namespace).get(_UID_RANGE, ""))
    return int(first[0]) if first else None


def set_user(pod_spec: Object, user_id: int | None) -> None:
    """Put an assigned id, if there is one, in place of each that the pod asks for."""
    if user_id is None:
        return
    for holder in (pod_spec, *all_containers(pod_spec)):
        context = holder.get("securityContext", {})
        context |= dict.fromkeys(context.keys() & {"runAsUser", "fsGroup"}, user_id)
        context.pop("runAsGroup", None)  # images made for OpenShift count on group 0


def _quantity(resource: str, amount: Decimal) -> str:
    if resource == "cpu":
        return f"{int((amount * 1000).to_integral_value(ROUND_CEILING))}m"
    whole = int(amount.to_integral_value(ROUND_CEILING))
    return str(whole) if whole % 2**20 else f"{whole // 2**20}Mi"
