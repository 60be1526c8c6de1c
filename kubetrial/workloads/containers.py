"""Which container is the application, and what each container has once it is admitted."""

import re

from kubetrial.errors import InputError
from kubetrial.spec.objects import Object, annotations_of, dig
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.reservation import stages

_SIDECAR = re.compile(
    r"sidecar|proxy|envoy|istio|linkerd|exporter|fluent|filebeat|promtail|otel|agent|reloader"
    r"|\blog(s|ger|ging)?\b"
)


def main_container(found: Workload, wanted: str | None) -> Object:
    containers = next(stages(found.template["spec"]))
    names = [container["name"] for container in containers]
    if wanted and wanted not in names:
        raise InputError(f"{found.ref} has no container {wanted}; it has {', '.join(names)}")
    default = annotations_of(found.template).get("kubectl.kubernetes.io/default-container")

    def likelihood(container: Object) -> tuple[bool, ...]:
        name = container["name"]
        return (
            name == wanted,
            name == default,
            name == found.ref.name,
            not (_SIDECAR.search(name) or "restartPolicy" in container),
            bool(container.get("ports") or container.get("readinessProbe")),
        )

    return max(containers, key=likelihood)


def admitted_spec(found: Workload) -> Object:
    """The pod spec with what admission adds: default resources, sidecars and overhead."""
    spec, running = dict(found.template["spec"]), dig(found.pod, "spec", default={})
    for field in ("initContainers", "containers"):
        added = {container["name"]: container for container in running.get(field, ())}
        own = [_with_defaults(c, added.pop(c["name"], {})) for c in spec.get(field, ())]
        spec[field] = [*own, *added.values()]
    return spec | {"overhead": running.get("overhead")}


def _with_defaults(container: Object, admitted: Object) -> Object:
    own = {side: dig(container, "resources", side, default={}) for side in ("requests", "limits")}
    defaults = {side: dig(admitted, "resources", side, default={}) for side in own}
    resources = {
        "requests": defaults["requests"] | own["limits"] | own["requests"],
        "limits": defaults["limits"] | own["limits"],
    }
    return container | {"resources": resources}
