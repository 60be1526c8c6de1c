"""HTTP to a Service, by way of the API server when we are outside the cluster.

The server's Service proxy takes one request, but needs a route from the control plane to the pod's
port, which EKS and private GKE clusters often lack. A port-forward goes through the kubelet.
"""

import http.client
import json
import logging
import ssl
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError, NetworkError
from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import pods_in, pods_of
from kubetrial.metrics import Reply, Unreachable, fetch
from kubetrial.spec.objects import Object, Ref

log = logging.getLogger(__name__)

_ROLES_HINT = "`kubetrial rbac FILE` prints the roles that are needed"


def get(
    api: Api, namespaces: Sequence[str], url: str, headers: Mapping[str, str], timeout: float
) -> Reply:
    """Fetch `url`, looking for a bare Service name in each of `namespaces`."""
    parts = urlsplit(url)
    service = _service_at(api, parts.hostname or "", namespaces)
    if service is None:
        return fetch(url, headers, timeout)
    ref, port = Ref.of(service), _port_of(parts)
    if api.transport.kubeconfig.in_cluster:
        host = parts.netloc if "." in parts.netloc else f"{ref.name}.{ref.namespace}.svc:{port}"
        return fetch(parts._replace(netloc=host).geturl(), headers, timeout)
    return _ServiceRequest(api, service, port, parts, headers, timeout).send()


def _service_at(api: Api, host: str, namespaces: Sequence[str]) -> Object | None:
    name, *rest = host.split(".")
    certain = rest[1:2] == ["svc"]
    if host == "localhost" or ":" in host or (len(rest) > 1 and not certain):
        return None
    for namespace in rest[:1] or namespaces:
        try:
            if service := api.get(Ref("v1", "Service", namespace, name)):
                return service
        except ApiError:
            if certain:
                raise
    if certain:
        raise Unreachable(f"there is no Service {rest[0]}/{name}")
    return None


@dataclass(frozen=True)
class _ServiceRequest:
    """One GET to a Service from outside the cluster, by whichever way gets through."""

    api: Api
    service: Object
    port: int
    url: SplitResult
    headers: Mapping[str, str]
    timeout: float

    def send(self) -> Reply:
        ref, blocked = Ref.of(self.service), self.api.transport.proxy_blocked_in
        # The API server's proxy keeps the Authorization header for itself.
        authorized = any(name.lower() == "authorization" for name in self.headers)
        ways = {"the Service proxy": self._proxied, "a port-forward": self._forwarded}
        if authorized or ref.namespace in blocked:
            del ways["the Service proxy"]
        errors: dict[str, Exception] = {}
        for way, send in ways.items():
            try:
                reply = send()
            except (*NetworkError, http.client.HTTPException, ApiError, Unreachable) as error:
                log.debug("cannot reach %s through %s: %s", ref, way, error)
                errors[way] = error
                self.api.clock()  # an outage of the API server is waited for, and a token renewed
            else:
                if errors:
                    blocked.add(ref.namespace)
                return reply
        denials = [e for e in errors.values() if isinstance(e, ApiError) and e.denied]
        if len(denials) == len(errors):
            raise InputError(f"{denials[0]}; {_ROLES_HINT}")
        tried = " or ".join(f"{way} ({_why(error)})" for way, error in errors.items())
        raise Unreachable(f"cannot reach {ref} through {tried}")

    def _proxied(self) -> Reply:
        ref = Ref.of(self.service)
        path = self.api.path(ref.named(f"{self.url.scheme}:{ref.name}:{self.port}"))
        response = self.api.transport.open(
            "GET", f"{path}/proxy{_target(self.url)}", headers=self.headers, timeout=self.timeout
        )
        if response.status >= 400 and _is_status(response.data):
            raise ApiError(response.status, response.data)
        return Reply(response.status, response.data)

    def _forwarded(self) -> Reply:
        api, service, url = self.api, self.service, self.url
        everyone = api.find(pods_in(Ref.of(service).namespace))
        ready = filter(pods.is_ready, pods_of(service, everyone))
        pod = next((pod for pod in ready if not pods.is_leaving(pod)), None)
        if pod is None or (number := _pod_port(service, pod, self.port)) is None:
            raise Unreachable(f"no ready pod on port {self.port}")
        return _through_tunnel(api, pod, number, url, self.headers, self.timeout)


def get_from_pod(api: Api, pod: Object, port: int, path: str, timeout: float) -> Reply:
    """Fetch from one pod through a port-forward, even if it is not ready. Raises `Unreachable`."""
    url = urlsplit(f"http://localhost:{port}{path}")
    try:
        return _through_tunnel(api, pod, port, url, {}, timeout)
    except (*NetworkError, http.client.HTTPException, ApiError) as error:
        raise Unreachable(f"cannot reach {Ref.of(pod)}: {_why(error)}") from error


def _through_tunnel(
    api: Api, pod: Object, port: int, url: SplitResult, headers: Mapping[str, str], timeout: float
) -> Reply:
    with (
        closing(api.transport.forward(api.path(Ref.of(pod)), port)) as tunnel,
        closing(http.client.HTTPConnection(url.hostname or "", _port_of(url))) as connection,
    ):
        connection.sock = tunnel.socket(port).dup()
        connection.sock.settimeout(timeout)
        if url.scheme == "https":
            # The tunnel, which the API server vouches for, already ends at the right pod.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection.sock = context.wrap_socket(connection.sock)
        connection.request("GET", _target(url), headers=dict(headers))
        response = connection.getresponse()
        return Reply(response.status, response.read())


def _port_of(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _why(error: Exception) -> str:
    """A network error's own text has the URL, whose query may hold a secret."""
    if isinstance(error, ApiError) and error.denied:
        return "not permitted"
    return str(error) if isinstance(error, ApiError | Unreachable) else type(error).__name__


def _pod_port(service: Object, pod: Object, port: int) -> int | None:
    offered = (
        p.get("targetPort", port) for p in service["spec"].get("ports", ()) if p["port"] == port
    )
    target = next(offered, None)
    if not isinstance(target, str):
        return target
    declared = (p for container in pod["spec"]["containers"] for p in container.get("ports", ()))
    return next((p["containerPort"] for p in declared if p.get("name") == target), None)


def _target(url: SplitResult) -> str:
    return (url.path or "/") + (f"?{url.query}" if url.query else "")


def _is_status(body: bytes) -> bool:
    """Whether the API server wrote this reply, rather than the Service."""
    try:
        return bool(json.loads(body)["kind"] == "Status")
    except (ValueError, KeyError, TypeError):
        return False
