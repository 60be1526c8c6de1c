"""The ways through the seal that the user has asked for: allowed hosts, and stand-ins."""

import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from kubetrial.kube.client.api import Api
from kubetrial.spec.objects import Object, Ref, dig, labels_of
from kubetrial.spec.sandbox import Destination, Sandbox
from kubetrial.trials.cluster.copies.labels import selector_of

ENDPOINT_SLICES = Ref("discovery.k8s.io/v1", "EndpointSlice")
DATABASE_PORTS = {1433, 1521, 3306, 5432, 6379, 6432, 9042, 26257, 27017}


class Host(NamedTuple):
    """A name as pods use it. One in the cluster has a namespace, and so several spellings."""

    name: str
    namespace: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.name}.{self.namespace}.svc.cluster.local" if self.namespace else self.name


def find_service(api: Api, name: str, namespace: str) -> tuple[Host, Object | None]:
    """What a name means to a pod in that namespace, and the Service that it belongs to, if any."""
    for host in _readings(name, namespace):
        ref = Ref("v1", "Service", host.namespace, host.name.rpartition(".")[2])
        service = api.get_if_allowed(ref)
        is_pod_name = "." in host.name
        if service and (not is_pod_name or dig(service, "spec", "clusterIP") == "None"):
            return host, service
    return Host(name), None


def _readings(name: str, namespace: str) -> Iterator[Host]:
    """`a.b` may be Service `a` in namespace `b`, or pod `a` of Service `b`."""
    if Destination(name).is_ip_address:
        return
    short = name.removesuffix(".cluster.local").removesuffix(".svc")
    parts = short.split(".")
    if len(parts) in (2, 3):
        yield Host(".".join(parts[:-1]), parts[-1])
    if short == name and len(parts) <= 2:
        yield Host(name, namespace)


@dataclass(frozen=True)
class Opening:
    """One host outside the sandbox that its pods may reach."""

    name: Host
    """What the pods call it."""
    target: Host
    """What answers."""
    port: int | None = None
    service: Object | None = None
    """The target's Service, if it is in the cluster."""
    endpoints: tuple[str, ...] = ()
    """The addresses behind a Service that selects no pods."""

    @classmethod
    def read(cls, api: Api, name: str, target: Destination, namespace: str) -> Self:
        host, service = find_service(api, target.host, namespace)
        endpoints = []
        if service and selector_of(service) is None:
            slices = api.find_if_allowed(ENDPOINT_SLICES._replace(namespace=host.namespace))
            for endpoint_slice in slices or ():
                if labels_of(endpoint_slice).get("kubernetes.io/service-name") == host.name:
                    for endpoint in endpoint_slice.get("endpoints") or ():
                        endpoints += endpoint["addresses"]
        known_as = host if name == target.host else find_service(api, name, namespace)[0]
        return cls(known_as, host, target.port, service, tuple(endpoints))

    @classmethod
    def to_service(cls, service: Object) -> Self:
        host = Host(Ref.of(service).name, Ref.of(service).namespace)
        return cls(host, host, None, service)

    @property
    def address(self) -> str | None:
        """Its IP address, unless that has to be looked up in the cluster's DNS."""
        if Destination(self.target.name).is_ip_address:
            return self.target.name
        cluster_ip = dig(self.service, "spec", "clusterIP", default="None")
        return None if cluster_ip in ("None", "") else str(cluster_ip)

    @property
    def service_ports(self) -> list[Object]:
        """Those of its Service's ports that are allowed."""
        ports = dig(self.service, "spec", "ports", default=())
        return [port for port in ports if self.port in (None, port["port"])]

    @property
    def is_database(self) -> bool:
        numbers = {self.port}
        for port in self.service_ports:
            numbers |= {port["port"], port.get("targetPort")}
        return bool(numbers & DATABASE_PORTS)

    def egress_rule(self, addresses: list[str]) -> Object:
        """Policies see a connection after a Service has passed it on, to a pod's own port."""
        ports = [{"port": self.port, "protocol": protocol} for protocol in ("TCP", "UDP")]
        if self.service_ports:
            ports = [
                {"port": port.get("targetPort", port["port"]), "protocol": port["protocol"]}
                for port in self.service_ports
            ]
        if self.service and (selector := selector_of(self.service)):
            namespace = {"matchLabels": {"kubernetes.io/metadata.name": self.target.namespace}}
            peers: list[Object] = [{"namespaceSelector": namespace, "podSelector": selector}]
        else:
            networks = map(ipaddress.ip_network, (*addresses, *self.endpoints))
            peers = [{"ipBlock": {"cidr": str(network)}} for network in networks]
        return {"to": peers, "ports": ports} if self.port else {"to": peers}


def read_openings(
    api: Api, sandbox: Sandbox, namespace: str
) -> tuple[list[Opening], list[Opening]]:
    """The hosts that are allowed, and the stand-ins."""
    allowed = [Opening.read(api, target.host, target, namespace) for target in sandbox.allowed]
    stand_ins = [
        Opening.read(api, stand_in.name, Destination.parse(stand_in.host), namespace)
        for stand_in in sandbox.stand_ins
    ]
    return allowed, stand_ins
