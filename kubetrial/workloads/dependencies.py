"""Finds what a workload depends on, and decides what becomes of each in its sandbox.

Dependencies come from the pods' settings and from the live pods' connections. What both miss shows
when the sealed copy asks for it. Whatever is missed is blocked, so a mistake here harms nothing.
"""

import ipaddress
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cache
from typing import NamedTuple

from kubetrial.errors import InfrastructureFault, InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.streams import CommandFailed, CommandStream
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import OWNER
from kubetrial.spec.objects import Object, Ref, dig, labels_of
from kubetrial.spec.sandbox import MOST_CLONES, Clone, Destination, Sandbox
from kubetrial.trials.cluster.copies import pods as copied_pods
from kubetrial.trials.cluster.copies.builder import POLICIES
from kubetrial.trials.cluster.copies.labels import selecting
from kubetrial.trials.cluster.copies.network import host_names, target_port
from kubetrial.trials.cluster.sandbox.cloners import CLONERS
from kubetrial.trials.cluster.sandbox.clones import CloneSource
from kubetrial.trials.cluster.sandbox.openings import DATABASE_PORTS, Host, find_service
from kubetrial.trials.cluster.sandbox.policies import let_in
from kubetrial.trials.cluster.sandbox.settings import Mention, PodSettings
from kubetrial.workloads.discovery import Workload

_EXEC_TIMEOUT = 20
_MOST_NAMES = 300
"""How many different names in the settings are looked up in the cluster."""
_MOST_LISTED = 20
_WEB_PORTS = {80, 443}
_LISTENING = "0A"
_PLATFORM_NAMESPACES = ("kube-system", "istio-system", "linkerd", "consul", "dapr-system")
_TELEMETRY_PORTS = {3100, 4317, 4318, 6831, 8125, 8126, 9091, 9411, 14250, 14268, 24224}
"""Those of collectors of traces, metrics and logs, which no request waits for."""
_READ_SOCKETS = "cat /proc/net/tcp; cat /proc/net/tcp6 || true"
_READ_PROGRAMS = "cat /proc/[0-9]*/comm || true"


class Client(NamedTuple):
    """Pods whose dependencies are looked for."""

    namespace: str
    pod_spec: Object
    labels: dict[str, str]
    live_pod: Object | None = None


def sandbox_for(
    api: Api, workload: Workload, asked: Sandbox, other_pod_specs: Iterable[Object] = ()
) -> Sandbox:
    """What the user has `asked` for, with every other dependency cloned or listed as blocked.

    `other_pod_specs` are those of the load, and of the workload as a change would leave it.
    """
    if not asked.is_sealed:
        return asked
    namespace, labels = workload.ref.namespace, labels_of(workload.template)
    search = _Search(api, workload, asked)
    for clone in asked.clone:
        search.add_by_name(clone)
    search.add_client(Client(namespace, workload.template["spec"], labels, workload.pod))
    for pod_spec in other_pod_specs:
        search.add_client(Client(namespace, pod_spec, labels))
    clones = [search.clones[ref] for ref in sorted(search.clones)]
    return asked.model_copy(update={"clone": tuple(clones), "blocked": search.blocked()})


class _Search:
    """Follows dependencies from pod to pod, and sorts them into those cloned and those blocked."""

    def __init__(self, api: Api, workload: Workload, asked: Sandbox) -> None:
        self._api, self._namespace = api, workload.ref.namespace
        self._find_service = cache(lambda name, namespace: find_service(api, name, namespace))
        self._get = cache(api.get)
        self._listed = cache(lambda kind: api.find_if_allowed(kind) or [])
        self._seen = {Ref.of(service) for service in workload.services}
        self._sources: set[Ref] = set()
        self._blocked = set(map(Destination.parse, asked.blocked))
        self._unexplained: set[Destination] = set()
        self._outside_ports: set[int | None] = set()
        decided = [*asked.allowed, *self._blocked]
        decided += [Destination(stand_in.name) for stand_in in asked.stand_ins]
        self._decided = {self._find_service(d.host, self._namespace)[0] for d in decided}
        self.clones: dict[Ref, Clone] = {}

    def add_by_name(self, clone: Clone) -> None:
        ref = Ref("v1", "Service", clone.namespace or self._namespace, clone.service)
        service = self._get(ref)
        if service is None:
            raise InputError(f"there is no {ref} to clone; give --clone NAME or NAME.NAMESPACE")
        self._seen.add(ref)
        self._clone(service)

    def add_client(self, client: Client) -> None:
        settings = PodSettings.read(client.pod_spec, client.namespace, self._get)
        mentions = sorted(dict.fromkeys(settings.mentions()), key=lambda m: not m.is_certain)
        for mention in mentions[:_MOST_NAMES]:
            self._add_mention(mention, client)
        if client.live_pod:
            for remote in live_connections(self._api, client.live_pod) or ():
                self._add_connection(remote, client.namespace)

    def blocked(self) -> tuple[str, ...]:
        """A connection to an unknown address is put down to a named host with the same port."""
        blocked = set(self._blocked)
        for remote in self._unexplained:
            has_usual_port = remote.port in _WEB_PORTS | DATABASE_PORTS
            if remote.port not in self._outside_ports and not (
                has_usual_port and None in self._outside_ports
            ):
                blocked.add(remote)
        cloned = {name for ref in self.clones for name in host_names(ref.name, ref.namespace)[1:]}
        blocked = {destination for destination in blocked if destination.host not in cloned}
        with_ports = {destination.host for destination in blocked if destination.port}
        listed = [d for d in blocked if d.port or d.host not in with_ports]
        listed.sort(key=lambda destination: (not destination.is_ip_address, str(destination)))
        return tuple(map(str, listed[:_MOST_LISTED]))

    def _add_mention(self, mention: Mention, client: Client) -> None:
        destination = mention.destination
        if destination.is_ip_address:
            if mention.is_certain and _is_remote(destination.host):
                self._block(Host(destination.host), destination)
            return
        host, service = self._find_service(destination.host, client.namespace)
        if service:
            ports = {port["port"] for port in dig(service, "spec", "ports", default=())}
            is_meant = mention.is_certain or destination.port in ports
            if is_meant and self._is_barred(client, service):
                self._block(host, destination)
            elif is_meant:
                self._add_service(service, destination.port)
            if dig(service, "spec", "type") == "ExternalName":
                self._outside_ports.add(destination.port)
        elif mention.is_certain and "." in destination.host:
            self._outside_ports.add(destination.port)
            self._block(host, destination)

    def _is_barred(self, client: Client, service: Object) -> bool:
        """Naming another namespace's Service must not get a pod data that policies deny it."""
        home = Ref.of(service).namespace
        if home == client.namespace:
            return False
        own_label = {"kubernetes.io/metadata.name": client.namespace}
        namespace = {"metadata": {"name": client.namespace, "labels": own_label}}
        with suppress(ApiError):
            namespace = self._get(Ref("v1", "Namespace", "", client.namespace)) or namespace
        existing = self._listed(POLICIES._replace(namespace=home))
        template = {"metadata": {"labels": client.labels}}
        for pod in self._listed(Ref("v1", "Pod", home)):
            if list(selecting(labels_of(pod), [service])):
                return not let_in(existing, pod, template, namespace)
        return False

    def _add_connection(self, remote: Destination, namespace: str) -> None:
        services = self._listed(Ref("v1", "Service")) or self._listed(
            Ref("v1", "Service", namespace)
        )
        for service in services:
            if remote.host in dig(service, "spec", "clusterIPs", default=()):
                return self._add_service(service, remote.port)
        for pod in self._listed(Ref("v1", "Pod", namespace)):
            if dig(pod, "status", "podIP") == remote.host and not pod["spec"].get("hostNetwork"):
                nearby = [s for s in services if Ref.of(s).namespace == Ref.of(pod).namespace]
                for service in selecting(labels_of(pod), nearby):
                    ports = dig(service, "spec", "ports", default=())
                    if remote.port in [target_port(port, pod["spec"]) for port in ports]:
                        return self._add_service(service, remote.port)
        if Host(remote.host) not in self._decided and remote.port not in _TELEMETRY_PORTS:
            self._unexplained.add(remote)
        return None

    def _add_service(self, service: Object, port: int | None) -> None:
        ref = Ref.of(service)
        host = Host(ref.name, ref.namespace)
        if ref in self._seen or host in self._decided or OWNER in labels_of(service):
            return None
        self._seen.add(ref)
        if ref.namespace not in _PLATFORM_NAMESPACES and port not in _TELEMETRY_PORTS:
            try:
                return self._clone(service)
            except ApiError as error:
                if not error.denied:
                    raise
            except _TooMany:
                raise
            except InputError:
                pass  # nothing that could be copied runs behind it
        name = ref.name if ref.namespace == self._namespace else f"{ref.name}.{ref.namespace}"
        return self._block(host, Destination(name, port))

    def _clone(self, service: Object) -> None:
        ref = Ref.of(service)
        source = CloneSource.read(self._api, ref)
        if source.server is None and (cloner_name := self._cloner_by_process(source)):
            source = CloneSource.read(self._api, ref, cloner_name)
        if source.ref in self._sources:
            return
        pod_spec = source.original()["spec"]["template"]["spec"]
        copied_pods.harmless(pod_spec, [])  # which raises for a pod that no sandbox can hold
        self._sources.add(source.ref)
        self.clones[ref] = Clone(
            service=ref.name,
            namespace="" if ref.namespace == self._namespace else ref.namespace,
            cloner=source.server.cloner.name if source.server else "",
        )
        if len(self.clones) > MOST_CLONES:
            raise _TooMany(
                f"the workload and what it calls depend on more than {MOST_CLONES} Services, which "
                f"is too many to clone: {', '.join(ref.name for ref in self.clones)}; "
                "cut some off with --block, --stand-in or --allow"
            )
        if source.server is None:
            self.add_client(Client(ref.namespace, pod_spec, labels_of(source.pod), source.pod))

    def _cloner_by_process(self, source: CloneSource) -> str:
        """A team's own image of a database may have any name, and be started by any script."""
        running = _output(self._api, source.pod, _READ_PROGRAMS).split()
        ports = [
            target_port(port, source.pod["spec"])
            for port in source.service["spec"].get("ports", ())
        ]
        for cloner in CLONERS.values():
            if cloner.port in ports and set(cloner.programs) & set(running):
                return cloner.name
        return ""

    def _block(self, host: Host, destination: Destination) -> None:
        if host not in self._decided:
            self._blocked.add(destination)


def live_connections(api: Api, pod: Object) -> list[Destination] | None:
    """The other machines that a pod has called lately, or None if it cannot be asked."""
    socket_tables = _output(api, pod, _READ_SOCKETS)
    return connections_in(socket_tables) if socket_tables else None


def _output(api: Api, pod: Object, script: str) -> str:
    """That of the pod's first container with a shell. With none, or no right, it is empty."""
    for container in pod["spec"]["containers"]:
        with suppress(ApiError, CommandFailed, InfrastructureFault):
            command = ["sh", "-c", script]
            stream = CommandStream(api, pod, container["name"], command, _EXEC_TIMEOUT)
            with closing(stream):
                return stream.text()
    return ""


class _TooMany(InputError):
    """There are more dependencies than a sandbox may hold."""


def connections_in(socket_tables: str) -> list[Destination]:
    """The other machines that a pod has called, from the text of `/proc/net/tcp` and `tcp6`."""
    rows = [line.split() for line in socket_tables.splitlines()]
    sockets = [row[1:4] for row in rows if len(row) > 3 and row[0].removesuffix(":").isdecimal()]
    listening = {_endpoint(local).port for local, _, state in sockets if state == _LISTENING}
    called = []
    for local, remote, _ in sockets:
        destination = _endpoint(remote)
        is_own = destination.host == _endpoint(local).host or not _is_remote(destination.host)
        if _endpoint(local).port not in listening and not is_own:
            called.append(destination)
    return list(dict.fromkeys(called))


def _endpoint(text: str) -> Destination:
    """The kernel prints an address as 32-bit words in its own, little-endian, byte order."""
    address, _, port = text.partition(":")
    words = (bytes.fromhex(address[start : start + 8]) for start in range(0, len(address), 8))
    parsed = ipaddress.ip_address(b"".join(word[::-1] for word in words))
    return Destination(str(getattr(parsed, "ipv4_mapped", None) or parsed), int(port, 16))


def _is_remote(host: str) -> bool:
    address = ipaddress.ip_address(host)
    return not (address.is_loopback or address.is_unspecified)
