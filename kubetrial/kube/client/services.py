"""HTTP to a Service, by way of the API server when we are outside the cluster."""

import http.client
import json
import ssl
from collections.abc import Mapping, Sequence
from contextlib import closing
from urllib.parse import SplitResult, urlsplit

from kubernetes.client.exceptions import ApiException

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError, NetworkError
from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import pods_in, pods_of
from kubetrial.metrics import Reply, Unreachable, fetch
from kubetrial.objects import Object, Ref


def get(
    api: Api, namespaces: Sequence[str], url: str, headers: Mapping[str, str], timeout: float
) -> Reply:
    """Fetch `url`, looking for a bare Service name in each of `namespaces`."""
    parts = urlsplit(url)
    service = _service_at(api, parts.hostname or "", namespaces)
    if service is None:
        return fetch(url, headers, timeout)
    ref, port = Ref.of(service), parts.port or (443 if parts.scheme == "https" else 80)
    if api.transport.kubeconfig.in_cluster:
        host = parts.netloc if "." in parts.netloc else f"{ref.name}.{ref.namespace}.svc:{port}"
        return fetch(parts._replace(netloc=host).geturl(), headers, timeout)
    # The API server's proxy keeps the Authorization header for itself.
    authorized = any(name.lower() == "authorization" for name in headers)
    try:
        return (_forwarded if authorized else _proxied)(api, service, port, parts, headers, timeout)
    except (*NetworkError, http.client.HTTPException, ApiException) as error:
        api.clock()  # an outage of the API server itself is waited for, and is not the Service's
        raise Unreachable(f"cannot reach {ref}: {type(error).__name__}") from error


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


def _proxied(
    api: Api,
    service: Object,
    port: int,
    url: SplitResult,
    headers: Mapping[str, str],
    timeout: float,
) -> Reply:
    ref = Ref.of(service)
    path = api.path(ref.named(f"{url.scheme}:{ref.name}:{port}"))
    response = api.transport.open(
        "GET", f"{path}/proxy{_target(url)}", headers=headers, timeout=timeout
    )
    if response.status >= 400 and _is_status(response.data):
        error = ApiError(response.status, response.data)
        if error.denied:
            raise InputError(f"{error}; `kubetrial rbac FILE` prints the roles that are needed")
        api.clock()  # likewise, and expired credentials are renewed
        raise Unreachable(f"cannot reach {ref}: {error}")
    return Reply(response.status, response.data)


def _forwarded(
    api: Api,
    service: Object,
    port: int,
    url: SplitResult,
    headers: Mapping[str, str],
    timeout: float,
) -> Reply:
    ref = Ref.of(service)
    ready = filter(pods.is_ready, pods_of(service, api.find(pods_in(ref.namespace))))
    pod = next((pod for pod in ready if not pods.is_leaving(pod)), None)
    if pod is None or (number := _pod_port(service, pod, port)) is None:
        raise Unreachable(f"{ref} has no ready pod on port {port}")
    with (
        closing(api.transport.forward(api.path(Ref.of(pod)), number)) as tunnel,
        closing(http.client.HTTPConnection(url.hostname or "", port)) as connection,
    ):
        connection.sock = tunnel.socket(number).dup()
        connection.sock.settimeout(timeout)
        if url.scheme == "https":
            # The tunnel, which the API server vouches for, already ends at the right pod.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection.sock = context.wrap_socket(connection.sock)
        connection.request("GET", _target(url), headers=dict(headers))
        response = connection.getresponse()
        return Reply(response.status, response.read())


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
