"""Pure judgements about Deployments, StatefulSets, DaemonSets and Argo Rollouts, and their pods."""

from collections.abc import Iterable, Iterator
from typing import Any

from kubetrial.spec.objects import Object, Ref, dig, labels_of, matches

KINDS = ("Deployment", "StatefulSet", "DaemonSet")
"""The built-in kinds of workload."""
ROLLOUT = Ref("argoproj.io/v1alpha1", "Rollout")
WITH_REPLICA_SETS = ("Deployment", "Rollout")
ROLLOUT_HASH = "rollouts-pod-template-hash"
"""A label on a Rollout's pods, which its controller also adds to the selectors of its Services."""

_HASH_LABELS = {"Deployment": "pod-template-hash", "Rollout": ROLLOUT_HASH}

# Fields of a pod spec that name a ConfigMap or a Secret.
_USES = {
    "ConfigMap": ("configMap", "configMapRef", "configMapKeyRef"),
    "Secret": ("secret", "secretRef", "secretKeyRef"),
}


def is_workload(ref: Ref) -> bool:
    return (ref.api_version == "apps/v1" and ref.kind in KINDS) or ref[:2] == ROLLOUT[:2]


def pods_in(namespace: str) -> Ref:
    return Ref("v1", "Pod", namespace)


def is_child(child: Object, parent: Object) -> bool:
    owners = dig(child, "metadata", "ownerReferences", default=())
    return any(owner["uid"] == parent["metadata"]["uid"] for owner in owners)


def pods_of(obj: Object, pods: Iterable[Object]) -> list[Object]:
    """The object's pods. Where we know how a kind owns pods, matching labels are not enough."""
    if obj["kind"] == "Pod":
        return [obj]
    if label := _HASH_LABELS.get(obj["kind"]):
        return [pod for pod in pods if _workload_of(pod, label) == obj["metadata"]["name"]]
    if obj["kind"] in (*KINDS, "ReplicaSet", "Job"):
        return [pod for pod in pods if is_child(pod, obj)]
    selector = dig(obj, "spec", "selector")
    if not selector or not isinstance(selector, dict):
        return []
    if not selector.keys() <= {"matchLabels", "matchExpressions"}:
        selector = {"matchLabels": selector}
    return [pod for pod in pods if matches(selector, labels_of(pod))]


def desired_pods(obj: Object) -> int:
    if obj["kind"] == "DaemonSet":
        return int(dig(obj, "status", "desiredNumberScheduled", default=0))
    return int(dig(obj, "spec", "replicas", default=1))


def is_observed(obj: Object) -> bool:
    """Whether the object's controller has seen its latest spec."""
    return is_current(dig(obj, "status", "observedGeneration", default=0), obj)


def is_current(observed: object, obj: Object) -> bool:
    """Argo Rollouts gives the generation as text. Its early versions gave a hash, which passes."""
    text = str(observed)
    return not text.isdecimal() or int(text) >= obj["metadata"].get("generation", 0)


def rollout_remaining(obj: Object) -> str | None:
    """What the workload's own status says is left of its rollout."""
    if not is_observed(obj):
        return "its controller to see the change"
    status, wanted = obj.get("status", {}), desired_pods(obj)
    daemon = obj["kind"] == "DaemonSet"
    updated = status.get("updatedNumberScheduled" if daemon else "updatedReplicas", 0)
    available = status.get("numberAvailable" if daemon else "availableReplicas", 0)
    if updated < wanted:
        return f"new pods ({updated} of {wanted})"
    if status.get("replicas", 0) > updated:
        return "old pods to stop"
    if available < wanted:
        return f"pods to be ready ({available} of {wanted})"
    if obj["kind"] == "Rollout" and status.get("phase", "Healthy") != "Healthy":
        return f"it to be Healthy ({status.get('message') or status['phase']})"
    return None


def obstacle(obj: Object) -> str | None:
    """Why this workload could never have all its pods replaced."""
    if dig(obj, "spec", "paused"):
        return "is paused; run `kubectl rollout resume` on it"
    if dig(obj, "spec", "updateStrategy", "rollingUpdate", "partition"):
        return "has an update partition, which would keep old pods serving; set it to 0"
    if problem := missing_template(obj):
        return problem
    steps = dig(obj, "spec", "strategy", "canary", "steps", default=())
    manual = dig(obj, "spec", "strategy", "blueGreen", "autoPromotionEnabled") is False
    if manual or any(step.get("pause") == {} for step in steps):
        return "waits to be promoted by hand; remove that pause for the length of the run"
    return None


def missing_template(obj: Object) -> str | None:
    """Why the workload has no pod template to patch or to copy."""
    if not dig(obj, "spec", "workloadRef"):
        return None
    return "takes its pods from a `workloadRef`, which trials cannot follow; give it a `template`"


def uses(workload: Object, source: Ref) -> bool:
    """Whether the workload's pods read that ConfigMap or Secret."""
    return source.name in used_by(dig(workload, "spec", "template", "spec"), source.kind)


def used_by(pod_spec: Object, kind: str) -> set[str]:
    """The names of the ConfigMaps, or of the Secrets, that a pod reads."""
    return set(_names(pod_spec, _USES[kind]))


def _names(value: Any, fields: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _names(item, fields)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in fields and isinstance(item, dict):
                yield item.get("name") or item.get("secretName", "")
            else:
                yield from _names(item, fields)


def _workload_of(pod: Object, hash_label: str) -> str | None:
    """A ReplicaSet is named after its workload and the hash of its pod template."""
    suffix = f"-{labels_of(pod).get(hash_label)}"
    for owner in dig(pod, "metadata", "ownerReferences", default=()):
        if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
            return str(owner["name"].removesuffix(suffix))
    return None
