"""Which container is the application, and what a JVM in it needs."""

import math
import re
from collections.abc import Iterator, Mapping

from kubetrial.errors import InputError
from kubetrial.objects import Object, annotations_of, dig
from kubetrial.workloads.discovery import Workload

_SIDECAR = re.compile(
    r"sidecar|proxy|envoy|istio|linkerd|exporter|fluent|filebeat|promtail|otel|agent|reloader"
    r"|\blog(s|ger|ging)?\b"
)
_HEAP = re.compile(r"(?:-Xmx|-XX:MaxHeapSize=)(\d+)([kmgtKMGT]?)\b")
_MIB = {"": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}


def main_container(found: Workload, wanted: str | None) -> Object:
    containers: list[Object] = found.template["spec"]["containers"]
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
            not _SIDECAR.search(name),
            bool(container.get("ports") or container.get("readinessProbe")),
        )

    return max(containers, key=likelihood)


def other_containers(found: Workload, main: Object) -> list[Object]:
    """All else that runs for the pod's whole life, injected sidecars included."""
    spec = found.pod["spec"] if found.pod else found.template["spec"]
    native = [c for c in spec.get("initContainers", ()) if c.get("restartPolicy") == "Always"]
    return [c for c in (*spec["containers"], *native) if c["name"] != main["name"]]


def resources_of(found: Workload, container: Object) -> Object:
    """Its requests and limits, with a LimitRange's defaults for a resource that it leaves out."""
    running = dig(found.pod, "spec", "containers", default=())
    admitted = next((c for c in running if c["name"] == container["name"]), None)
    own = {side: dig(container, "resources", side, default={}) for side in ("requests", "limits")}
    defaults = {side: dig(admitted, "resources", side, default={}) for side in own}
    return {
        "requests": defaults["requests"] | own["limits"] | own["requests"],
        "limits": defaults["limits"] | own["limits"],
    }


def heap_mib(found: Workload, container: Object) -> int | None:
    """The largest heap that the container's command line or environment allows a JVM."""
    texts = (*container.get("command", ()), *container.get("args", ()))
    sizes = _HEAP.findall(" ".join((*texts, *_variables(container, found.config_maps))))
    return max((math.ceil(int(size) * _MIB[unit.lower()]) for size, unit in sizes), default=None)


def _variables(container: Object, config_maps: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    for source in container.get("envFrom", ()):
        yield from config_maps.get(dig(source, "configMapRef", "name"), {}).values()
    for variable in container.get("env", ()):
        key = dig(variable, "valueFrom", "configMapKeyRef", default={})
        yield variable.get("value") or config_maps.get(key.get("name"), {}).get(key.get("key"), "")
