"""Finds what runs behind a Service that is to be cloned, and what its clone is made from."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Self

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.labels import OWNER
from kubetrial.kube.status import pods, workloads
from kubetrial.spec.objects import (
    Object,
    Ref,
    all_containers,
    annotations_of,
    dig,
    labels_of,
    matches,
)
from kubetrial.trials.cluster.changes.targets import serves
from kubetrial.trials.cluster.copies import labels
from kubetrial.trials.cluster.copies.network import target_port
from kubetrial.trials.cluster.sandbox.cloners import CLONERS, Cloner, cloner_for

SEED_VOLUME = "kubetrial-clone"
"""A clone's volume for its seed, which is the file `seed`, and for its data."""
_FOLDER = "/kubetrial"
_KEPT_OF_CONTAINER = (
    *("name", "image", "imagePullPolicy", "env", "envFrom", "ports"),
    *("resources", "securityContext", "volumeMounts"),
)
_SETTINGS_VOLUMES = {"configMap", "secret", "projected", "downwardAPI", "emptyDir", "image"}


class CannotClone(InputError):
    """Nothing that could be copied runs behind a Service."""


@dataclass(frozen=True)
class Server:
    """A live database or queue, and the cloner that can copy it."""

    cloner: Cloner
    container: Object
    port: int


@dataclass(frozen=True)
class CloneSource:
    """What runs behind a Service in production."""

    service: Object
    pod: Object
    """One of its pods that is ready: the first, if they are numbered."""
    workload: Object | None
    """None if an operator, or nothing, owns the pod."""
    server: Server | None
    """None for an application, whose clone starts as the original does."""

    @classmethod
    def read(cls, api: Api, ref: Ref, cloner_name: str = "") -> Self:
        service = api.get(ref)
        if service is None:
            raise CannotClone(f"there is no {ref} to clone")
        selector = labels.selector_of(service)
        if selector is None:
            raise CannotClone(f"{ref} selects no pods of its own, so it cannot be cloned")
        serving = []
        for pod in api.find(workloads.pods_in(ref.namespace)):
            is_real = OWNER not in labels_of(pod) and not pods.is_leaving(pod)
            if is_real and matches(selector, labels_of(pod)) and pods.is_ready(pod):
                serving.append(pod)
        if not serving:
            raise CannotClone(f"no pod of {ref} is ready, so there is nothing to clone")
        pod = min(serving, key=lambda pod: str(pod["metadata"]["name"]))
        return cls(service, pod, _workload_of(api, pod), _server_in(pod, service, cloner_name))

    @property
    def ref(self) -> Ref:
        """What is cloned. Two Services that have the same share one clone."""
        return Ref.of(self.workload or self.pod)

    @property
    def seed_file(self) -> str:
        return f"{self.ref.namespace}_{self.ref.kind}_{self.ref.name}.dump"

    def original(self) -> Object:
        """The workload of which the clone is a copy. A server's is one pod, run by its cloner."""
        if self.workload and self.server is None:
            return self.workload
        template = {"metadata": {"labels": labels_of(self.pod)}, "spec": self._pod_spec()}
        # An operator goes by its labels, so the clone of one's pod must have none of them.
        selector = dig(self.workload, "spec", "selector") or {"matchLabels": labels_of(self.pod)}
        spec: Object = {"replicas": 1, "selector": selector, "template": template}
        kind = "Deployment"
        if self.workload and self.workload["kind"] == "StatefulSet":
            kind = "StatefulSet"
            spec["serviceName"] = self.workload["spec"].get("serviceName")
        metadata = {"name": self.ref.name, "namespace": self.ref.namespace}
        return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}

    def on_trial(self, patched: Object) -> Object:
        """A server's clone with a trial's resources, for when the server is itself what is tuned.

        Its cloner starts it with production's settings, so no other change would have an effect.
        """
        assert self.workload, "only a workload is patched"
        template = patched["spec"]["template"]
        today = self.workload["spec"]["template"]["spec"]
        if _without_resources(template["spec"]) != _without_resources(today):
            raise InputError(
                f"{self.ref} runs as its own clone, which takes a trial's CPU and memory and no "
                "other change; try that on an empty copy, under a --job that fills it"
            )
        clone = deepcopy(self.original())
        own = clone["spec"]["template"]
        own["metadata"]["annotations"] = annotations_of(template)
        own["metadata"]["labels"] |= labels_of(template)
        (container,) = own["spec"]["containers"]
        changed = next(c for c in template["spec"]["containers"] if c["name"] == container["name"])
        for holder, wanted in ((container, changed), (own["spec"], template["spec"])):
            for field, amounts in (wanted.get("resources") or {}).items():
                if field in ("requests", "limits"):
                    holder.setdefault("resources", {}).setdefault(field, {}).update(amounts)
        return clone

    def _pod_spec(self) -> Object:
        assigned = ("nodeName", "ephemeralContainers", "overhead", "preemptionPolicy")
        spec = {key: value for key, value in self.pod["spec"].items() if key not in assigned}
        spec["restartPolicy"] = "Always"
        if self.server is None:
            return spec
        container = _run_by_cloner(self.server)
        mounted = {mount["name"] for mount in container["volumeMounts"]}
        volumes = [{"name": SEED_VOLUME, "emptyDir": {}}]
        for volume in spec.get("volumes", ()):
            if volume["name"] in mounted:
                has_settings = volume.keys() & _SETTINGS_VOLUMES
                volumes.append(volume if has_settings else {"name": volume["name"], "emptyDir": {}})
        return spec | {"initContainers": [], "containers": [container], "volumes": volumes}


def _without_resources(pod_spec: Object) -> Object:
    bare = deepcopy(pod_spec)
    for holder in (bare, *all_containers(bare)):
        holder.pop("resources", None)
    return bare


def shell_command(script: str) -> list[str]:
    """A container's command for a script, in which Kubernetes must expand nothing."""
    return ["sh", "-ec", script.replace("$", "$$")]


def _run_by_cloner(server: Server) -> Object:
    original, cloner = server.container, server.cloner
    container = {key: original[key] for key in _KEPT_OF_CONTAINER if key in original}
    variables = f"export PORT={server.port} SEED={_FOLDER}/seed DATA={_FOLDER}/data\n"
    prepare = 'rm -rf "$DATA"; mkdir "$DATA"\n'
    container["command"] = shell_command(variables + prepare + cloner.start)
    mount = {"name": SEED_VOLUME, "mountPath": _FOLDER}
    container["volumeMounts"] = [*original.get("volumeMounts", ()), mount]
    probe: Object = {"tcpSocket": {"port": server.port}}
    if cloner.ready:
        probe = {"exec": {"command": ["sh", "-ec", variables + cloner.ready]}, "timeoutSeconds": 20}
    # A startup probe is not repeated, and so takes nothing from the clone during the load.
    container["startupProbe"] = probe | {"periodSeconds": 1, "failureThreshold": 86400}
    return container


def _server_in(pod: Object, service: Object, cloner_name: str) -> Server | None:
    if cloner_name and cloner_name not in CLONERS:
        raise InputError(f"there is no cloner {cloner_name}; choose one of {', '.join(CLONERS)}")
    ports = [target_port(port, pod["spec"]) for port in dig(service, "spec", "ports", default=())]
    containers = pod["spec"]["containers"]
    listening = []
    for container in containers:
        if any(port["containerPort"] in ports for port in container.get("ports", ())):
            listening.append(container)
    for container in (*listening, *containers):
        cloner = cloner_for(container)
        # An application may have a cache as a sidecar, to which its Service does not lead.
        is_served = container in (listening or containers[:1]) or (cloner and cloner.port in ports)
        if cloner and is_served and cloner_name in ("", cloner.name):
            return _server(cloner, container, ports)
    if cloner_name:
        return _server(CLONERS[cloner_name], (listening or containers)[0], ports)
    return None


def _server(cloner: Cloner, container: Object, ports: list[int]) -> Server:
    return Server(cloner, container, cloner.port if cloner.port in ports or not ports else ports[0])


def _workload_of(api: Api, pod: Object) -> Object | None:
    namespace = pod["metadata"]["namespace"]
    kinds = [Ref("apps/v1", kind, namespace) for kind in workloads.KINDS]
    if serves(api, workloads.ROLLOUT):
        kinds.append(workloads.ROLLOUT._replace(namespace=namespace))
    for kind in kinds:
        for workload in api.find_if_allowed(kind) or ():
            if workloads.pods_of(workload, [pod]) and not workloads.missing_template(workload):
                return workload
    return None
