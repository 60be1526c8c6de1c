"""Plain Kubernetes documents: the basics that can be checked without a server."""

import base64
import binascii
from collections.abc import Iterator

from kubetrial.files.problems import Finding, Problems, warning
from kubetrial.files.syntax import (
    Node,
    Note,
    Path,
    conform,
    current_version,
    kind_shape,
    known_kinds,
    suggestion,
)
from kubetrial.redaction import remember
from kubetrial.spec.objects import Object, dig

BOOKKEEPING = (
    "clusterName",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_WORKLOADS = ("DaemonSet", "Deployment", "Job", "ReplicaSet", "StatefulSet")
_POD_SPECS = dict.fromkeys(_WORKLOADS, ("spec", "template", "spec")) | {
    "CronJob": ("spec", "jobTemplate", "spec", "template", "spec"),
    "Pod": ("spec",),
}


def drop_bookkeeping(owner: Node) -> None:
    """Remove what a server added to an object's metadata, as in the output of `kubectl get`."""
    metadata = owner.get("metadata")
    for key in BOOKKEEPING:
        metadata.fields.pop(key, None)
    metadata.get("annotations").fields.pop(_LAST_APPLIED, None)


def remember_secrets(root: Node, problems: Problems) -> None:
    """Register a Secret's values for redaction. Call it before anything is said about the file."""
    for node in root.get("stringData").fields.values():
        remember(node.text)
    for node in root.get("data").fields.values():
        try:
            decoded = base64.b64decode("".join(remember(node.text).split()), validate=True)
            remember(decoded.decode(errors="replace"))
        except (binascii.Error, ValueError):
            problems.error(
                node, f"{node.label} is not base64; encode it, or move it to `stringData`"
            )


def read_resource(root: Node, problems: Problems) -> Object:
    kind, version = root.get("kind").value, root.get("apiVersion")
    if (current := current_version(version.value, kind)) != version.value:
        problems.warn(
            version, f"{version.value} is no longer served; write `apiVersion: {current}`"
        )
        version.value = current
    if "." not in current.partition("/")[0] and kind not in known_kinds():
        fix = suggestion(kind, known_kinds(), "check `kind` and `apiVersion`")
        problems.warn(root.get("kind"), f"{current} has no known kind `{kind}`; {fix}")
    if root.get("metadata", "uid").value:
        drop_bookkeeping(root)
        root.fields.pop("status", None)
    root.get("metadata", "annotations").fields.pop(_LAST_APPLIED, None)
    shape = kind_shape(current, kind)
    problems.extend(conform(root, shape))
    if not root.get("metadata", "name").value and kind not in ("Component", "Kustomization"):
        problems.error(root.get("metadata", "name"), f"the {kind} has no `metadata.name`; add it")
    resource: Object = root.plain()
    if kind in _POD_SPECS and shape.fields:
        for path, message, fatal in check_pod(resource, _POD_SPECS[kind]):
            problems.add(Note(root.get(*path), message, fatal))
    return resource


def check_pod(owner: Object, path: tuple[str, ...]) -> Iterator[Finding]:
    """What the server would refuse in the pod spec at `path`, and is easily got wrong."""
    pod = dig(owner, *path, default={})
    if not pod.get("containers"):
        yield Finding(path, "the pod has no `containers`; add one")
    volumes = [*pod.get("volumes", ()), *dig(owner, "spec", "volumeClaimTemplates", default=())]
    mountable = [volume.get("name") or dig(volume, "metadata", "name") or "" for volume in volumes]
    names = set()
    for field in ("initContainers", "containers"):
        for index, container in enumerate(pod.get(field, ())):
            here = (*path, field, index)
            if (name := container.get("name")) in names and name:
                yield Finding(here, f"two containers are called `{name}`; rename one")
            names.add(name)
            yield from _check_container(container, here)
            yield from check_mounts(container.get("volumeMounts", ()), mountable, here, "volumes")
    if owner["kind"].endswith("Job") and pod.get("restartPolicy") not in ("Never", "OnFailure"):
        yield Finding((*path, "restartPolicy"), "a Job's pods must end; set `restartPolicy: Never`")


def _check_container(container: Object, path: Path) -> Iterator[Finding]:
    if not container.get("name"):
        yield Finding(path, "the container has no `name`; add it")
    if not container.get("image"):
        message = "the container has no `image`, which a cluster needs; add it"
        yield warning(path, message) if container.get("command") else Finding(path, message)
    for index, entry in enumerate(container.get("env", ())):
        if not entry.get("name"):
            yield Finding((*path, "env", index), "the variable has no `name`; add it")


def check_mounts(
    mounts: tuple[Object, ...], volumes: list[str], path: Path, field: str
) -> Iterator[Finding]:
    for index, mount in enumerate(mounts):
        here = (*path, "volumeMounts", index)
        if (name := mount.get("name", "")) not in volumes:
            fix = suggestion(name, volumes, f"add it to `{field}`")
            yield Finding(here, f"there is no volume `{name}`; {fix}")
        if not mount.get("mountPath"):
            yield Finding(here, "the mount has no `mountPath`; add it")
