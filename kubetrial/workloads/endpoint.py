"""Where to send load: the Service, port and path most likely to reach the application over HTTP."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from kubetrial.errors import InputError
from kubetrial.spec.objects import Object, dig, labels_of
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.options import WorkloadOptions

_PROBES = ("startupProbe", "livenessProbe", "readinessProbe")
_HTTP = re.compile(r"http|web|\bapi\b|\brest\b")
_SECURE = re.compile(r"https|\btls\b")
_AUXILIARY = re.compile(r"metric|prom|admin|health|debug|manage|monitor|status")
_OTHER_PROTOCOL = re.compile(r"grpc|h2c|sql|postgres|redis|mongo|amqp|kafka|memcache|mqtt|dns|smtp")
_OTHER_PORTS = {22, 25, 53, 1433, 1883, 2181, 3306, 4222, 5432, 5672, 6379, 9042, 9092, 11211}
_OTHER_PORTS |= {27017, 50051}


@dataclass(frozen=True)
class HttpEndpoint:
    """The Service, port and path to which plain requests go."""

    service: Object
    port: int
    """The Service's port."""
    target: int
    """The pods' port."""
    scheme: str
    path: str
    host: str | None
    """The Host header that the probe sends."""
    exists: bool
    """False for a Service that the experiment has to bring with it."""
    is_health_check: bool
    """Whether the request is the one that a probe makes. A home page is more than that."""

    @property
    def name(self) -> str:
        return str(self.service["metadata"]["name"])

    @property
    def url(self) -> str:
        return self.origin + self.path

    @property
    def origin(self) -> str:
        headless = dig(self.service, "spec", "clusterIP") == "None"  # which maps no ports
        return f"{self.scheme}://{self.name}:{self.target if headless else self.port}"


@dataclass(frozen=True)
class _ServicePort:
    """One port of a Service that leads to the workload."""

    service: Object
    port: Object
    target: int
    words: str
    """All the names that the Service and the container give the port."""


def endpoint_of(
    found: Workload, container: Object, options: WorkloadOptions
) -> HttpEndpoint | None:
    """None if nothing suggests that the workload speaks HTTP."""
    probes = _http_probes(container)
    declared = {port["containerPort"] for port in container.get("ports", ())} | probes.keys()

    def likelihood(candidate: _ServicePort) -> tuple[bool, ...]:
        return (
            not _AUXILIARY.search(candidate.words),
            candidate.target in declared,
            bool(_HTTP.search(candidate.words)) or candidate.port["port"] in (80, 443, 8080),
            candidate.target in probes,
            dig(candidate.service, "spec", "clusterIP") != "None",
            candidate.service["metadata"]["name"] == found.ref.name,
            not _SECURE.search(candidate.words),
        )

    candidates = [
        candidate for service in found.services for candidate in _ports_of(found, service)
    ]
    if options.service:
        candidates = _named(candidates, options.service, found)
    else:
        candidates += _ports_of(found, _own_service(found, container))
        candidates = [
            candidate
            for candidate in candidates
            if _may_be_http(candidate, candidate.target in probes)
        ]
        candidates = [
            candidate for candidate in candidates if candidate.service in found.services
        ] or candidates
    if not candidates:
        return None
    best = max(candidates, key=likelihood)
    probe = probes.get(best.target, {})
    secure = _SECURE.search(best.words) or best.target in (443, 8443)
    headers = {header["name"].lower(): header["value"] for header in probe.get("httpHeaders", ())}
    path = (options.path or "").removeprefix("/")
    is_probed = path.partition("?")[0].strip("/") in _probed_paths(found) - {""}
    return HttpEndpoint(
        best.service,
        best.port["port"],
        best.target,
        probe.get("scheme", "HTTPS" if secure else "HTTP").lower(),
        "/" + quote(path, safe="/?&=%:@,;+"),
        headers.get("host"),
        exists=best.service in found.services,
        is_health_check=is_probed and options.http_method in ("GET", "HEAD"),
    )


def _http_probes(container: Object) -> dict[int, Object]:
    """By port. The readiness probe counts most, as it is the likeliest to do real work."""
    probes = filter(None, (dig(container, kind, "httpGet") for kind in _PROBES))
    return {_declared(probe["port"], [container])["containerPort"]: probe for probe in probes}


def _probed_paths(workload: Workload) -> set[str]:
    containers = workload.template["spec"]["containers"]
    paths = (
        dig(container, kind, "httpGet", "path") for container in containers for kind in _PROBES
    )
    return {path.partition("?")[0].strip("/") for path in paths if path}


def _declared(port: int | str, containers: list[Object]) -> Object:
    """The container port of this name or number. A name that none has gets the number 0."""
    ports = (each for container in containers for each in container.get("ports", ()))
    undeclared = {"containerPort": port if isinstance(port, int) else 0}
    return next((p for p in ports if port in (p.get("name"), p["containerPort"])), undeclared)


def _ports_of(found: Workload, service: Object) -> Iterator[_ServicePort]:
    for port in dig(service, "spec", "ports", default=()):
        inner = _declared(
            port.get("targetPort", port["port"]), found.template["spec"]["containers"]
        )
        names = (port.get("name"), port.get("appProtocol"), inner.get("name"))
        if inner["containerPort"] and port.get("protocol", "TCP") == "TCP":
            yield _ServicePort(service, port, inner["containerPort"], " ".join(filter(None, names)))


def _may_be_http(candidate: _ServicePort, probed: bool) -> bool:
    """Load on a database's exporter or a worker's health check would measure the wrong thing."""
    foreign = _OTHER_PROTOCOL.search(candidate.words) or candidate.target in _OTHER_PORTS
    return not _AUXILIARY.search(candidate.words) and (probed or not foreign)


def _named(candidates: list[_ServicePort], wanted: str, found: Workload) -> list[_ServicePort]:
    name, _, port = wanted.partition(":")
    chosen = [
        candidate
        for candidate in candidates
        if candidate.service["metadata"]["name"] == name
        and port in ("", str(candidate.port["port"]), candidate.port.get("name"))
    ]
    if not chosen:
        choices = ", ".join(f"{o.service['metadata']['name']}:{o.port['port']}" for o in candidates)
        hint = f"choose from {choices}" if choices else "no Service does, so leave --service out"
        raise InputError(f"Service {wanted} does not lead to the pods of {found.ref}; {hint}")
    return chosen


def _own_service(found: Workload, container: Object) -> Object:
    declared = [p for p in container.get("ports", ()) if p.get("protocol", "TCP") == "TCP"]
    probed = [*_http_probes(container), dig(container, "readinessProbe", "tcpSocket", "port")]
    numbers = dict.fromkeys([*(port["containerPort"] for port in declared), *probed])
    name = found.ref.name.replace(".", "-")[:50].rstrip("-")
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": f"kubetrial-{name}"},
        "spec": {
            "selector": dig(found.workload, "spec", "selector", "matchLabels")
            or labels_of(found.template),
            "ports": [{"port": number} for number in numbers if isinstance(number, int)],
        },
    }
