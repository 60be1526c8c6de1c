"""Seals the pods of a sandbox. Everything here is a pure function of what it is given.

There are three layers. A pod knows only the sandbox's names, on any cluster. NetworkPolicies stop
IP addresses too, where they are enforced. Where they are not, the gate closes the pod's own routes,
if the namespace lets it. The gate is the pod's first init container, and tries each layer.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from importlib.resources import files
from typing import NamedTuple

from kubetrial.kube.labels import GATE
from kubetrial.spec.objects import Object, all_containers, dig, parse_quantity
from kubetrial.spec.sandbox import Destination, Sandbox
from kubetrial.trials.cluster.copies.network import host_names
from kubetrial.trials.cluster.sandbox.openings import Host
from kubetrial.trials.cluster.sandbox.volumes import mounting

REFUSED = 3
"""The gate's exit code if the seal cannot be made to hold."""
NOBODY = 65534
_SCRIPT = files(__package__).joinpath("gate.sh").read_text()
_TO_KEEP_OWNERS = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"]
_WITHOUT_CLOUD_IDENTITY = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "GCE_METADATA_HOST": "metadata.google.internal",
    "GCE_METADATA_IP": "metadata.google.internal",
}


class Layer(StrEnum):
    """The strongest layer of the seal that held, which the gate gives as its last words."""

    POLICIES = "policies"
    ROUTES = "routes"
    NAMES = "names"


class Privileges(Enum):
    """The most that a namespace lets one of our containers have."""

    NETWORK = "root, and changing its pod's routes"
    ROOT = "root"
    NONE = "an ordinary user"


class HubAddresses(NamedTuple):
    """How a sandbox's pods find what the run's trials share."""

    name: str
    """Of the hub's Service, and of the Secret with the password of its store."""
    address: str
    canary_name: str
    canary_address: str


class Seed(NamedTuple):
    """Data that the gate puts in one of its pod's volumes."""

    volume: str
    files: tuple[str, ...]
    """In the hub's store: one for all pods, or one for each pod of a StatefulSet."""
    is_archive: bool


@dataclass(frozen=True)
class Demands:
    """What one pod's seal must do beyond hiding names, each with the refusal if it cannot."""

    addresses: str = ""
    policies: str = ""
    policies_are_opened: bool = False
    """Whether a policy of the namespace lets it out, so that the canary would prove too little."""


@dataclass(frozen=True)
class Seal:
    """All that the pods of one trial's sandbox can reach."""

    sandbox: Sandbox
    hub: HubAddresses
    hosts: dict[Host, list[str]]
    """The addresses of each name that they know."""
    links: dict[Host, int] = field(default_factory=dict)
    """The first port of each Service, for the variables by which old programs find it."""

    def applied(
        self,
        template: Object,
        namespaces: list[str],
        privileges: Privileges,
        demands: Demands,
        seeds: list[Seed],
    ) -> Object:
        """A sealed pod template. It knows the Services of `namespaces` by their bare names too."""
        template = deepcopy(template)
        spec = template["spec"]
        variables = (
            self._link_variables(namespaces[0]) if spec.get("enableServiceLinks", True) else {}
        )
        spec["enableServiceLinks"] = False  # those variables have the originals' addresses
        aliases = self._aliases(namespaces)
        if self.sandbox.is_sealed:
            spec["dnsPolicy"] = "None"
            spec["dnsConfig"] = {"nameservers": [self.hub.address]}
            variables["KUBERNETES_SERVICE_HOST"] = "kubernetes.default.svc"
            _forget_the_node(spec)
        else:
            aliases += spec.get("hostAliases") or ()
        spec["hostAliases"] = aliases
        if not self.sandbox.allow:
            variables |= _WITHOUT_CLOUD_IDENTITY
            _drop_tokens(template)
        for container in all_containers(spec):
            _set_defaults(container, variables)
        if self.sandbox.is_sealed or seeds:
            gate = self._gate(spec, privileges, demands, seeds)
            spec["initContainers"] = [gate, *(spec.get("initContainers") or ())]
        return template

    def _aliases(self, namespaces: list[str]) -> list[Object]:
        names_of: dict[str, list[str]] = {}
        for host, addresses in self.hosts.items():
            names = [host.name]
            if host.namespace:
                bare, *qualified = host_names(host.name, host.namespace)
                homes = (ns for ns in namespaces if Host(host.name, ns) in self.hosts)
                names = [bare, *qualified] if next(homes, None) == host.namespace else qualified
            if not Destination(host.name).is_ip_address:
                for address in addresses:
                    names_of.setdefault(address, []).extend(names)
        return [{"ip": address, "hostnames": names} for address, names in names_of.items()]

    def _link_variables(self, namespace: str) -> dict[str, str]:
        variables = {}
        for host, port in self.links.items():
            if host.namespace == namespace:
                prefix = host.name.upper().replace("-", "_")
                variables[f"{prefix}_SERVICE_HOST"] = self.hosts[host][0]
                variables[f"{prefix}_SERVICE_PORT"] = str(port)
        return variables

    def _gate(
        self, spec: Object, privileges: Privileges, demands: Demands, seeds: list[Seed]
    ) -> Object:
        reachable = [self.hub.address]
        for addresses in self.hosts.values():
            reachable += addresses
        user = user_of(spec, seeds[0].volume) if seeds else None
        has_foreign_user = privileges is Privileges.NONE and user is None
        variables = {
            "HUB": self.hub.address,
            "CANARY": self.hub.canary_address if self.sandbox.is_sealed else "",
            "CANARY_NAME": self.hub.canary_name,
            "REACHABLE": " ".join(dict.fromkeys(reachable)),
            "OPENED": "true" if demands.policies_are_opened else "",
            "NEEDS_ADDRESSES": demands.addresses,
            "NEEDS_POLICIES": demands.policies,
            "SEEDS": " ".join(map(_spelled, seeds)),
            "OPEN_FILES": "true" if has_foreign_user else "",
        }
        env: list[Object] = [{"name": name, "value": value} for name, value in variables.items()]
        if seeds:
            token = {"secretKeyRef": {"name": self.hub.name, "key": "token"}}
            env.append({"name": "TOKEN", "valueFrom": token})
        capabilities = list(_TO_KEEP_OWNERS) if seeds else []
        if privileges is Privileges.NETWORK and self.sandbox.is_sealed:
            capabilities.append("NET_ADMIN")
        return {
            "name": GATE,
            "image": self.sandbox.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", _SCRIPT.replace("$", "$$")],
            "env": env,
            "resources": _resources_within(spec),
            "securityContext": security_context(privileges, capabilities, user or user_of(spec)),
            "volumeMounts": [
                {"name": seed.volume, "mountPath": f"/seeded/{seed.volume}"} for seed in seeds
            ],
        }


def security_context(privileges: Privileges, capabilities: list[str], user: int | None) -> Object:
    """Root with these capabilities if they are needed and allowed, and otherwise `user`."""
    context: Object = {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "seccompProfile": {"type": "RuntimeDefault"},
        "capabilities": {"drop": ["ALL"]},
    }
    if capabilities and privileges is not Privileges.NONE:
        context["capabilities"]["add"] = capabilities
        return context | {"runAsUser": 0, "runAsNonRoot": False}
    return context | {"runAsUser": user or NOBODY, "runAsNonRoot": True}


def user_of(pod_spec: Object, volume: str | None = None) -> int | None:
    """The user that the pod names for the container which mounts that volume, or for its first."""
    containers = mounting(pod_spec, volume) if volume else pod_spec["containers"]
    for holder in (*containers[:1], pod_spec):
        if (user := dig(holder, "securityContext", "runAsUser")) is not None:
            return int(user)
    return None


def _spelled(seed: Seed) -> str:
    return ":".join(("unpack" if seed.is_archive else "fetch", seed.volume, *seed.files))


def _resources_within(pod_spec: Object) -> Object:
    """Those of the largest container, so that the pod's QoS class and its reservation stay."""

    def memory(container: Object) -> float:
        return float(parse_quantity(dig(container, "resources", "requests", "memory", default=0)))

    largest = max(pod_spec["containers"], key=memory)
    resources: Object = {}
    for section in ("requests", "limits"):
        for name in ("cpu", "memory"):
            if (amount := dig(largest, "resources", section, name)) is not None:
                resources.setdefault(section, {})[name] = amount
    return resources


def _set_defaults(container: Object, variables: dict[str, str]) -> None:
    """They go first, as a container's own variables may refer to them."""
    own = container.get("env") or []
    taken = {variable["name"] for variable in own}
    added = [
        {"name": name, "value": value} for name, value in variables.items() if name not in taken
    ]
    container["env"] = [*added, *own]


def _forget_the_node(pod_spec: Object) -> None:
    """A pod is told its node's address so that it can report to an agent there."""
    for container in all_containers(pod_spec):
        for variable in container.get("env") or ():
            path = dig(variable, "valueFrom", "fieldRef", "fieldPath")
            if path in ("status.hostIP", "status.hostIPs"):
                del variable["valueFrom"]
                variable["value"] = "127.0.0.1"


def _drop_tokens(template: Object) -> None:
    """The account stays, for its pull secrets and its rights of admission, but gives no token."""
    spec = template["spec"]
    spec["automountServiceAccountToken"] = False
    for volume in spec.get("volumes") or ():
        if projected := volume.get("projected"):
            sources = projected.get("sources") or ()
            projected["sources"] = [s for s in sources if "serviceAccountToken" not in s]
    names = [GATE, *(container["name"] for container in all_containers(spec))]
    template["metadata"]["annotations"]["eks.amazonaws.com/skip-containers"] = ",".join(names)
