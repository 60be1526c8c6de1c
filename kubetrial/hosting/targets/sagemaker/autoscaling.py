"""Application Auto Scaling for one endpoint: who owns each count, and the file's own policies.

A variant that is registered as a scalable target has its count left alone, whoever registered it.
A policy is ours if the file declares it, or if an earlier spec did. Deregistering a variant deletes
all its policies and scheduled actions, so that is never done to one that has any of someone else's.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from kubetrial.errors import InputError, KubetrialError
from kubetrial.hosting.desired import DesiredState
from kubetrial.hosting.planner import satisfies
from kubetrial.hosting.targets.sagemaker import requests
from kubetrial.hosting.targets.sagemaker.client import SageMakerClient
from kubetrial.hosting.targets.sagemaker.service import AccessDenied
from kubetrial.spec.objects import Object, dig
from kubetrial.trials.backend import Action

log = logging.getLogger(__name__)

_COUNTS = {
    "ServiceNamespace": "sagemaker",
    "ScalableDimension": "sagemaker:variant:DesiredInstanceCount",
}
_TARGET_FIELDS = ("MinCapacity", "MaxCapacity", "SuspendedState")
_POLICY_FIELDS = ("PolicyName", "PolicyType", "TargetTrackingScalingPolicyConfiguration")


class ScalingChange(NamedTuple):
    """One request to Application Auto Scaling about a variant."""

    action: Literal["create", "update", "delete", "noop"]
    operation: str
    variant: str
    request: Object


class Autoscaling:
    """Keeps a SageMaker endpoint's scalable targets and policies as the file declares them."""

    def __init__(
        self, client: SageMakerClient, desired: DesiredState, report: Callable[[str], None]
    ) -> None:
        self._client, self._desired, self._report = client, desired, report
        here = desired.location
        self._endpoint, self._declared = here.endpoint, set(here.policies)
        self._ours = self._declared | {
            policy
            for location in desired.earlier_locations
            if (location.region, location.endpoint) == (here.region, here.endpoint)
            for policy in location.policies
        }
        self._targets: dict[str, Object] = {}
        self._policies: dict[str, dict[str, Object]] = {}
        self.warnings: list[str] = []

    def observe(self, endpoint: Object | None) -> None:
        self._targets, self._policies = {}, {}
        try:
            self._targets = scalable_targets(self._client, endpoint)
        except AccessDenied as denial:
            if self._ours:
                raise
            self.warnings = [f"counts are set as if nothing autoscaled them, because {denial}"]
        for variant in self._targets.keys() & {variant for variant, _ in self._ours}:
            listed = self._list("DescribeScalingPolicies", "ScalingPolicies", variant)
            self._policies[variant] = {policy["PolicyName"]: policy for policy in listed}
        log.debug("scalable variants of %s: %s", self._endpoint, sorted(self._targets))

    def owned_counts(self) -> set[str]:
        """The variants whose counts an autoscaler owns, once `removals` have been made."""
        leaving = {change.variant for change in self.removals() if not change.request}
        managed = {
            variant.variant_name
            for variant in self._desired.variants
            if dig(variant.api_fields, "managedInstanceScaling", "status") == "ENABLED"
        }
        return (self._targets.keys() - leaving) | managed | {name for name, _ in self._declared}

    def removals(self) -> list[ScalingChange]:
        """Of our policies that the file has dropped, with their targets if nothing else is left."""
        changes = []
        for variant, policies in self._policies.items():
            if not self._desired.deployment.spec.policies_of(variant) and self._is_ours(variant):
                changes.append(ScalingChange("delete", "DeregisterScalableTarget", variant, {}))
                continue
            changes += [
                ScalingChange("delete", "DeleteScalingPolicy", variant, {"PolicyName": name})
                for name in policies
                if (variant, name) in self._ours - self._declared
            ]
        return changes

    def additions(self) -> list[ScalingChange]:
        changes = []
        for variant in (each.variant_name for each in self._desired.variants):
            policies = self._desired.deployment.spec.policies_of(variant)
            for policy in policies[:1]:
                target, live = requests.target_request(policy), self._targets.get(variant)
                changes.append(_change("RegisterScalableTarget", variant, target, live))
            for policy in policies:
                live = self._policies.get(variant, {}).get(policy.policy_name)
                request = requests.policy_request(policy)
                changes.append(_change("PutScalingPolicy", variant, request, live))
        return changes

    def plan(self) -> list[Action]:
        return [self._action(change) for change in (*self.removals(), *self.additions())]

    def make(self, changes: Iterable[ScalingChange]) -> None:
        for change in (change for change in changes if change.action != "noop"):
            self._report(str(self._action(change)))
            self._call(change.operation, change.variant, **change.request)

    def obstacles(self, config_name: str, new_config: Object) -> list[str]:
        """The scalable variants that the new config retypes or removes, which SageMaker refuses."""
        config = self._targets and self._client.describe("EndpointConfig", config_name)
        old = requests.instance_types(config) if config else {}
        new = requests.instance_types(new_config)
        found = [name for name in self._targets if name in old and new.get(name) != old[name]]
        for variant in found:
            if not self._is_ours(variant):
                raise InputError(
                    f"SageMaker cannot remove variant {variant} or change its instance type while "
                    "it is autoscaled, and its autoscaling is not all from this file; deregister "
                    f"{_resource(self._endpoint, variant)}, or add its policies to the file"
                )
        return found

    @contextmanager
    def set_aside(self, variants: Collection[str]) -> Iterator[None]:
        """Deregister the variants for an update, and put them back as they were if that fails."""
        undo = []
        for variant in variants:
            target, policies = self._targets.pop(variant), self._policies.pop(variant)
            self.make([ScalingChange("delete", "DeregisterScalableTarget", variant, {})])
            undo.append(_change("RegisterScalableTarget", variant, _only(target, _TARGET_FIELDS)))
            undo += [
                _change("PutScalingPolicy", variant, _only(policy, _POLICY_FIELDS))
                for policy in policies.values()
            ]
        try:
            yield
        except KubetrialError:
            self.make(undo)
            raise

    def _is_ours(self, variant: str) -> bool:
        """Whether deregistering the variant would delete nothing of anyone else's."""
        return (
            variant in self._policies
            and all((variant, name) in self._ours for name in self._policies[variant])
            and not self._list("DescribeScheduledActions", "ScheduledActions", variant)
        )

    def _action(self, change: ScalingChange) -> Action:
        policy = change.request.get("PolicyName")
        name = "/".join(filter(None, (self._endpoint, change.variant, policy)))
        kind = "ScalingPolicy" if policy else "ScalableTarget"
        return Action(change.action, self._client.ref(kind, name))

    def _call(self, operation: str, variant: str, **request: Any) -> None:
        resource = _resource(self._endpoint, variant)
        self._client.autoscaling.call(operation, **_COUNTS, ResourceId=resource, **request)

    def _list(self, operation: str, field: str, variant: str) -> list[Object]:
        resource = _resource(self._endpoint, variant)
        return [*self._client.autoscaling.pages(operation, field, **_COUNTS, ResourceId=resource)]


def scalable_targets(client: SageMakerClient, endpoint: Object | None) -> dict[str, Object]:
    """By variant, those of the endpoint that is described."""
    if endpoint is None or not (variants := endpoint.get("ProductionVariants")):
        return {}
    resources = [_resource(endpoint["EndpointName"], each["VariantName"]) for each in variants]
    listed = client.autoscaling.pages(
        "DescribeScalableTargets", "ScalableTargets", **_COUNTS, ResourceIds=resources
    )
    return {target["ResourceId"].rpartition("/")[2]: target for target in listed}


def deregister_all(client: SageMakerClient, endpoint: Object) -> None:
    """For an endpoint that is about to be deleted."""
    for target in scalable_targets(client, endpoint).values():
        resource = target["ResourceId"]
        client.autoscaling.call("DeregisterScalableTarget", **_COUNTS, ResourceId=resource)


def _change(
    operation: str, variant: str, request: Object, live: Object | None = None
) -> ScalingChange:
    if live is None:
        return ScalingChange("create", operation, variant, request)
    same = satisfies(live, request)
    return ScalingChange("noop" if same else "update", operation, variant, request)


def _resource(endpoint: str, variant: str) -> str:
    return f"endpoint/{endpoint}/variant/{variant}"


def _only(source: Object, fields: Iterable[str]) -> Object:
    return {field: source[field] for field in fields if field in source}
