"""The pod spec of a copy: the original's, less all by which it could disturb the original."""

import json
import re
from collections.abc import Mapping
from copy import deepcopy

from kubetrial.errors import InputError
from kubetrial.spec.objects import (
    Object,
    all_containers,
    annotations_of,
    dig,
    labels_of,
    mappings_in,
    matches,
)

_GRACE_SECONDS = 2
"""No user waits on a copy's last requests, so it need not drain for long."""
_OWN_VOLUMES = {"configMap", "secret", "projected", "downwardAPI", "emptyDir", "ephemeral", "image"}
_NODE_SOCKETS = re.compile(r"/|(/var)?/run(/.*)?|.*\.sock(et)?")
"""Paths on the node through which a pod talks to the node's daemons, even if mounted read-only."""
_OWN_METADATA = re.compile(r"metadata\.(labels|annotations)(?:\['(.*)'\])?")
_CONFIG_FIELDS = {
    "ConfigMap": ("configMap", "configMapRef", "configMapKeyRef"),
    "Secret": ("secret", "secretRef", "secretKeyRef"),
}

Renames = Mapping[tuple[str, str], str]
"""The name of each ConfigMap's or Secret's copy, by the original's kind and name."""


def harmless(pod_spec: Object, claim_templates: list[Object], *, drains: bool = False) -> Object:
    """A pod spec that writes to no shared volume, takes no host port and preempts no pod.

    A copy that `drains` keeps its grace period, as it may hold real work when it is stopped.
    """
    spec = deepcopy(pod_spec)
    _refuse_ways_to_the_node(spec)
    emptied = emptied_volumes(spec, claim_templates)
    kept = [volume for volume in spec.get("volumes", ()) if volume["name"] not in emptied]
    for volume in kept:
        if claim := volume.get("persistentVolumeClaim"):
            claim["readOnly"] = True  # or the kubelet may change the owner of its files
    if volumes := kept + [{"name": name, "emptyDir": {}} for name in emptied]:
        spec["volumes"] = volumes
    # A readiness gate waits for a load balancer, which will never hear of the copy.
    for field in ("priorityClassName", "priority", "readinessGates", "hostname", "subdomain"):
        spec.pop(field, None)
    for container in all_containers(spec):
        for port in container.get("ports", ()):
            port.pop("hostPort", None)
    if not drains:
        grace = spec.get("terminationGracePeriodSeconds", _GRACE_SECONDS)
        spec["terminationGracePeriodSeconds"] = min(grace, _GRACE_SECONDS)
    return spec


def _refuse_ways_to_the_node(pod_spec: Object) -> None:
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if pod_spec.get(field):
            raise InputError(
                f"a pod with `{field}` shares the node with production, so no sandbox can hold it; "
                "use --live on a staging system"
            )
    for container in all_containers(pod_spec):
        if container.get("volumeDevices"):
            raise InputError(
                f"container {container['name']} has a raw block volume, which a copy would write "
                "to; use --live on a staging system"
            )


def emptied_volumes(pod_spec: Object, claim_templates: list[Object]) -> list[str]:
    """The volumes that a copy may not share: those that outlive the pod, unless only read."""
    written = set()
    for container in all_containers(pod_spec):
        for mount in container.get("volumeMounts", ()):
            if not mount.get("readOnly"):
                written.add(mount["name"])
    emptied = []
    for volume in pod_spec.get("volumes", ()):
        is_shared = not volume.keys() & _OWN_VOLUMES
        is_read_only = any(dig(source, "readOnly") for source in volume.values())
        if (is_shared and volume["name"] in written and not is_read_only) or _has_sockets(volume):
            emptied.append(volume["name"])
    emptied += [claim["metadata"]["name"] for claim in claim_templates]
    return list(dict.fromkeys(emptied))


def _has_sockets(volume: Object) -> bool:
    host_path = volume.get("hostPath", {})
    is_socket = host_path.get("type") == "Socket"
    return is_socket or bool(_NODE_SOCKETS.fullmatch(host_path.get("path", "")))


def spreading_among_copies(pod_spec: Object, before: dict[str, str], selector: Object) -> Object:
    """A rule that spread the original's pods now spreads the copy's, which `selector` selects."""
    spec = deepcopy(pod_spec)
    spreading = [dig(spec, "affinity", "podAntiAffinity"), spec.get("topologySpreadConstraints")]
    for term in mappings_in(spreading):
        if term.get("labelSelector") and matches(term["labelSelector"], before):
            term["labelSelector"] = selector
    return spec


def seeing_metadata_of(original: Object, template: Object) -> Object:
    """A pod template in which the downward API gives the `original` template's labels.

    A volume can hold only what the pod's metadata does, so each value goes in an annotation.
    """
    template = deepcopy(template)
    before = {"labels": labels_of(original), "annotations": annotations_of(original)}
    annotations = template["metadata"].setdefault("annotations", {})
    for container in all_containers(template["spec"]):
        for variable in container.get("env", ()):
            value = _value_of(dig(variable, "valueFrom", "fieldRef", default={}), before)
            if value is not None:
                del variable["valueFrom"]
                variable["value"] = value.replace("$", "$$")
    items = [item for item in mappings_in(template["spec"].get("volumes")) if "fieldRef" in item]
    for index, item in enumerate(items):
        if (value := _value_of(item["fieldRef"], before)) is not None:
            key = f"kubetrial.dev/downward-{index}"
            annotations[key] = value
            item["fieldRef"]["fieldPath"] = f"metadata.annotations['{key}']"
    return template


def _value_of(field_ref: Object, metadata: dict[str, dict[str, str]]) -> str | None:
    match = _OWN_METADATA.fullmatch(field_ref.get("fieldPath", ""))
    if match is None:
        return None
    section, key = match.groups()
    if key is not None:
        return metadata[section].get(key)
    if section == "annotations":  # most of which the kubelet and webhooks add later
        return None
    return "\n".join(
        f"{key}={json.dumps(value)}" for key, value in sorted(metadata[section].items())
    )


def reading_copies(pod_spec: Object, renames: Renames) -> Object:
    """A pod spec that reads the copies of the ConfigMaps and Secrets that a trial patches."""
    spec = deepcopy(pod_spec)
    for parent in mappings_in(spec):
        for kind, fields in _CONFIG_FIELDS.items():
            for source in filter(None, map(parent.get, fields)):
                key = "secretName" if "secretName" in source else "name"
                source[key] = renames.get((kind, source.get(key)), source.get(key))
    return spec
