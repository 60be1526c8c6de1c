"""The pod spec of a copy: the original's, less all by which it could disturb the original."""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from kubetrial.errors import InputError
from kubetrial.spec.objects import Object, dig, matches

_GRACE_SECONDS = 2
"""No user waits on a copy's last requests, so it need not drain for long."""
_OWN_VOLUMES = {"configMap", "secret", "projected", "downwardAPI", "emptyDir", "ephemeral", "image"}
_CONFIG_FIELDS = {
    "ConfigMap": ("configMap", "configMapRef", "configMapKeyRef"),
    "Secret": ("secret", "secretRef", "secretKeyRef"),
}

Renames = Mapping[tuple[str, str], str]
"""The name of each ConfigMap's or Secret's copy, by the original's kind and name."""


def harmless(pod_spec: Object, claim_templates: list[Object]) -> Object:
    """A pod spec that writes to no shared volume, takes no host port and preempts no pod."""
    spec = deepcopy(pod_spec)
    for container in (each for each in _containers(spec) if each.get("volumeDevices")):
        raise InputError(
            f"container {container['name']} has a raw block volume, which a copy would write to; "
            "use --live on a staging system"
        )
    emptied = emptied_volumes(spec, claim_templates)
    kept = [volume for volume in spec.get("volumes", ()) if volume["name"] not in emptied]
    if volumes := kept + [{"name": name, "emptyDir": {}} for name in emptied]:
        spec["volumes"] = volumes
    # A readiness gate waits for a load balancer, which will never hear of the copy.
    for field in ("priorityClassName", "priority", "readinessGates", "hostname", "subdomain"):
        spec.pop(field, None)
    for container in _containers(spec):
        for port in container.get("ports", ()):
            port.pop("hostPort", None)
    grace = spec.get("terminationGracePeriodSeconds", _GRACE_SECONDS)
    return spec | {"terminationGracePeriodSeconds": min(grace, _GRACE_SECONDS)}


def emptied_volumes(pod_spec: Object, claim_templates: list[Object]) -> list[str]:
    """The volumes that a copy gets empty: those that outlive the pod, unless it only reads them."""
    mounts = (m for container in _containers(pod_spec) for m in container.get("volumeMounts", ()))
    written = {mount["name"] for mount in mounts if not mount.get("readOnly")}
    shared = [
        volume["name"]
        for volume in pod_spec.get("volumes", ())
        if volume["name"] in written
        and not volume.keys() & _OWN_VOLUMES
        and not any(dig(source, "readOnly") for source in volume.values())
    ]
    return [*dict.fromkeys([*shared, *(claim["metadata"]["name"] for claim in claim_templates)])]


def relabelled(pod_spec: Object, before: dict[str, str], selector: Object) -> Object:
    """A pod spec that no longer depends on the labels that the copy has lost.

    A rule that spreads the original's pods now spreads the copy's, which `selector` selects.
    """
    spec = deepcopy(pod_spec)
    spreading = [dig(spec, "affinity", "podAntiAffinity"), spec.get("topologySpreadConstraints")]
    for term in _mappings(spreading):
        if term.get("labelSelector") and matches(term["labelSelector"], before):
            term["labelSelector"] = selector
    for variable in (v for container in _containers(spec) for v in container.get("env", ())):
        path = dig(variable, "valueFrom", "fieldRef", "fieldPath", default="")
        if (label := re.fullmatch(r"metadata\.labels\['(.*)'\]", path)) and label[1] in before:
            del variable["valueFrom"]
            variable["value"] = before[label[1]]
    return spec


def reading_copies(pod_spec: Object, renames: Renames) -> Object:
    """A pod spec that reads the copies of the ConfigMaps and Secrets that a trial patches."""
    spec = deepcopy(pod_spec)
    for parent in _mappings(spec):
        for kind, fields in _CONFIG_FIELDS.items():
            for source in filter(None, map(parent.get, fields)):
                key = "secretName" if "secretName" in source else "name"
                source[key] = renames.get((kind, source.get(key)), source.get(key))
    return spec


def _containers(pod_spec: Object) -> list[Object]:
    return [*pod_spec.get("initContainers", ()), *pod_spec["containers"]]


def _mappings(value: Any) -> Iterator[Object]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _mappings(item)
