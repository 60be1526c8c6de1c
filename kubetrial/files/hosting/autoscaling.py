"""HostingAutoscalingPolicy documents, which share the file of the deployment that they scale.

Each is moved into the deployment's `spec.autoscalingPolicies`, so that one document is stored,
patched and rolled back.
"""

from collections.abc import Iterator

from kubetrial.files.hosting.spec import KIND, HostingDeployment, ScalingPolicy
from kubetrial.files.problems import Finding, warning
from kubetrial.files.syntax import Node, Path, suggestion

POLICY_KIND = "HostingAutoscalingPolicy"

_FIELD = "autoscalingPolicies"


def with_policies_moved(documents: list[Node]) -> list[Node]:
    """The documents, without the policies if there is a deployment to take them."""
    specs = [node.get("spec") for node in documents if node.get("kind").value == KIND]
    policies = [node for node in documents if node.get("kind").value == POLICY_KIND]
    if not (policies and specs and specs[0].fields):
        return documents
    moved = [p.get("spec") if p.get("spec").value else p.child("spec", {}) for p in policies]
    written = specs[0].get(_FIELD)
    kept = written.items if written.form == "list" else [written] * (written.value is not None)
    specs[0].fields[_FIELD] = specs[0].child(_FIELD, [*kept, *moved])
    return [node for node in documents if node not in policies]


def check_policies(deployment: HostingDeployment) -> Iterator[Finding]:
    earlier: dict[str, list[ScalingPolicy]] = {}
    for index, policy in enumerate(deployment.spec.autoscaling_policies):
        path = ("spec", _FIELD, index)
        yield from _check_policy(path, policy, deployment)
        for position, resource in enumerate(policy.resource_id):
            here, name = (*path, "resourceId", position), resource.variant_name
            yield from _check_resource(here, resource.endpoint_name, name, deployment)
            others = earlier.setdefault(name, [])
            if any(other.policy_name == policy.policy_name for other in others):
                problem = f"variant `{name}` has two policies called {policy.policy_name}"
                yield Finding(here, f"{problem}; give each its own `policyName`")
            elif others and _bounds(others[0]) != _bounds(policy):
                problem = f"the policies of variant `{name}` differ in capacity or suspension"
                yield Finding(here, f"{problem}; make them agree")
            others.append(policy)


def _bounds(policy: ScalingPolicy) -> object:
    return policy.min_capacity, policy.max_capacity, policy.suspended_state


def _check_policy(
    path: Path, policy: ScalingPolicy, deployment: HostingDeployment
) -> Iterator[Finding]:
    spec, tracking = deployment.spec, policy.target_tracking_scaling_policy_configuration
    if policy.region not in ("", spec.region):
        yield Finding((*path, "region"), f"the deployment is in {spec.region}; use that region")
    if policy.sage_maker_endpoint not in ("", spec.sage_maker_endpoint):
        yield warning((*path, "sageMakerEndpoint"), "only the deployment's URL is used; remove it")
    if not policy.resource_id:
        yield Finding((*path, "resourceId"), "name the variants to scale under `resourceId`")
    if policy.min_capacity > policy.max_capacity:
        yield Finding((*path, "minCapacity"), "`minCapacity` is above `maxCapacity`; lower it")
    metrics = tracking.predefined_metric_specification, tracking.customized_metric_specification
    if sum(metric is not None for metric in metrics) != 1:
        yield Finding(
            (*path, "targetTrackingScalingPolicyConfiguration"),
            "give either `predefinedMetricSpecification` or `customizedMetricSpecification`",
        )


def _check_resource(
    path: Path, endpoint: str, name: str, deployment: HostingDeployment
) -> Iterator[Finding]:
    own = deployment.spec.endpoint_name or deployment.name
    variants = {each.variant_name: each for each in deployment.spec.production_variants}
    if endpoint not in ("", own):
        problem = f"this file's endpoint is `{own}`, not `{endpoint}`"
        fix = "set the deployment's `endpointName`, or move this to the other endpoint's file"
        yield Finding((*path, "endpointName"), f"{problem}; {fix}")
    elif name not in variants:
        fix = suggestion(name, variants)
        yield Finding((*path, "variantName"), f"there is no variant `{name}`; {fix}")
    elif variants[name].serverless:
        yield Finding(path, f"variant `{name}` is serverless, and scales by itself; remove this")
