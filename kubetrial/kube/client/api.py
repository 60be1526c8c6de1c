"""The Kubernetes API for objects of any kind, as plain dictionaries.

The generated client has a class for each built-in kind and none for custom resources, so only its
connection handling is used, and kinds are looked up by discovery.
"""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import urllib3

from kubetrial.errors import InfrastructureFault, InputError, KubetrialError
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.client.transport import ApiError, Query, Transport
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.waiting import Stop, backoff

log = logging.getLogger(__name__)

OUTAGE_TIMEOUT = 300.0
_WRITE = {"fieldManager": "kubetrial", "fieldValidation": "Strict"}


class UnknownKind(InputError):
    """The cluster does not serve that kind."""


class ApiResource(NamedTuple):
    """How the API server serves one kind: its version, its name in URLs, and its scope."""

    api_version: str
    plural: str
    namespaced: bool

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


@dataclass(frozen=True)
class Api:
    """Reads and writes objects of any kind in one cluster, waiting out outages."""

    transport: Transport
    stop: Stop = field(default_factory=Stop)
    timeout: float = OUTAGE_TIMEOUT
    """How long a request waits for an outage to pass."""
    guard: Callable[[str], None] = lambda namespace: None
    """Called before each attempt to write to a namespace, and raises if we no longer may."""
    _resources: dict[tuple[str, str], ApiResource] = field(default_factory=dict)

    @classmethod
    def connect(cls, kubeconfig: Kubeconfig) -> Self:
        return cls(Transport(kubeconfig))

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def get(self, ref: Ref) -> Object | None:
        try:
            return self.call("GET", self.path(ref))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def get_if_allowed(self, ref: Ref) -> Object | None:
        """For what helps but is not needed: None also if we may not read it."""
        try:
            return self.get(ref)
        except ApiError as error:
            if error.denied:
                return None
            raise

    def find(self, ref: Ref, labels: str = "") -> list[Object]:
        """Every object of the kind in the namespace, or with no namespace in the cluster."""
        return [
            item for page in self.pages(ref, {"labelSelector": labels}) for item in page["items"]
        ]

    def find_if_allowed(self, ref: Ref) -> list[Object] | None:
        """For what helps but is not needed: None if we may not list the kind."""
        try:
            return self.find(ref)
        except ApiError as error:
            if error.denied:
                return None
            raise

    def pages(self, ref: Ref, query: Query) -> Iterator[Object]:
        path, token = self.path(ref.named("")), ""
        identity = {"apiVersion": self.resource(ref).api_version, "kind": ref.kind}
        while True:
            page = self.call("GET", path, {**query, "limit": 500, "continue": token})
            yield page | {"items": [identity | item for item in page.get("items") or ()]}
            if not (token := dig(page, "metadata", "continue")):
                return

    def create(self, obj: Object, *, dry_run: bool = False) -> Object:
        ref = Ref.of(obj)
        return self._write("POST", ref, self.path(ref.named("")), obj, dry_run)

    def merge(self, ref: Ref, patch: Object, *, dry_run: bool = False) -> Object:
        """Send a JSON merge patch. A `resourceVersion` in it is a precondition."""
        return self._write("PATCH", ref, self.path(ref), patch, dry_run)

    def delete(self, obj: Object, **options: Any) -> None:
        """Delete this very object, and not a later one of its name."""
        ref = Ref.of(obj)
        body = {"propagationPolicy": "Background", "preconditions": {"uid": obj["metadata"]["uid"]}}
        try:
            self.call("DELETE", self.path(ref), body=body | options, writes_to=ref.namespace)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def log(self, pod: Object, container: str, **query: str | int | None) -> str:
        path = f"{self.path(Ref.of(pod))}/log"
        response = self._send("GET", path, {"container": container, **query})
        return response.data.decode(errors="replace")

    def clock(self) -> datetime:
        """The server's time, to compare with the times in objects."""
        return parsedate_to_datetime(self._send("GET", "/api").headers["Date"])

    def await_next_second(self) -> datetime:
        """Wait for the server's clock to tick, and return the new time.

        Kubernetes gives an object's age in whole seconds. So only then is everything that already
        exists older than what is created next.
        """
        start = self.clock()
        for _ in backoff(self.stop, 2, first=0.1, longest=0.1):
            if (now := self.clock()) > start:
                return now
        raise KubetrialError(
            f"the API server's clock stands still at {start:%H:%M:%S}; "
            "if a proxy is in front of it, have that pass on the Date header"
        )

    def versions(self) -> list[str]:
        """Every group's preferred version, and then the others."""
        groups = self.call("GET", "/apis")["groups"]
        listed = [group["preferredVersion"] for group in groups]
        listed += [version for group in groups for version in group["versions"]]
        return ["v1", *dict.fromkeys(version["groupVersion"] for version in listed)]

    def resource(self, ref: Ref) -> ApiResource:
        key = (ref.api_version, ref.kind)
        if key not in self._resources:
            self._resources[key] = self._look_up(ref)
        return self._resources[key]

    def resolve(self, ref: Ref) -> Ref:
        """The reference with its version filled in, and no namespace if the kind has none."""
        resource = self.resource(ref)
        namespace = ref.namespace if resource.namespaced else ""
        return Ref(resource.api_version, ref.kind, namespace, ref.name)

    def path(self, ref: Ref) -> str:
        resource = self.resource(ref)
        scope = ("namespaces", ref.namespace) if resource.namespaced and ref.namespace else ()
        parts = (quote(part, safe=":") for part in (*scope, resource.plural, ref.name) if part)
        return "/".join((_root(resource.api_version), *parts))

    def call(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        body: Any = None,
        writes_to: str | None = None,
    ) -> Object:
        reply: Object = json.loads(self._send(method, path, query, body, writes_to).data)
        return reply

    def _write(self, method: str, ref: Ref, path: str, body: Object, dry_run: bool) -> Object:
        query = _WRITE | {"dryRun": "All"} if dry_run else _WRITE
        writes_to = None if dry_run else ref.namespace
        return self.call(method, path, query, body=body, writes_to=writes_to)

    def _send(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: Any = None,
        writes_to: str | None = None,
    ) -> urllib3.HTTPResponse:
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"

        def attempt() -> urllib3.HTTPResponse:
            if writes_to is not None:
                self.guard(writes_to)
            headers = {"Content-Type": content}
            return self.transport.open(method, path, query, body=body, headers=headers)

        return self.transport.request(self.stop, self.timeout, attempt)

    def _look_up(self, ref: Ref) -> ApiResource:
        broken = []
        for version in [ref.api_version] if ref.api_version else self.versions():
            if ref.api_version or "." not in version.rpartition("/")[0]:
                self._discover(version)
            elif not self._discover_if_served(version):
                broken.append(version)
            if found := self._resources.get((version, ref.kind)):
                return found
        silent = f" that answers ({', '.join(broken)} did not)" if broken else ""
        raise UnknownKind(
            f"the cluster has no kind {ref.kind} in {ref.api_version or 'any API group'}{silent}; "
            "see `kubectl api-resources`"
        )

    def _discover_if_served(self, version: str) -> bool:
        """A group may be served by a pod, such as metrics-server, that has been down for months."""
        for timeout in (0, 0.5):
            try:
                self.but(timeout=timeout)._discover(version)
            except (ApiError, InfrastructureFault) as error:
                log.debug("cannot list the kinds of %s: %s", version, error)
                self.clock()  # an outage of the API server itself is waited for
            else:
                return True
        return False

    def _discover(self, version: str) -> None:
        try:
            listed = self.call("GET", _root(version))["resources"]
        except ApiError as error:
            if error.status == 404:
                return
            raise
        for item in listed:
            if "/" not in item["name"]:
                resource = ApiResource(version, item["name"], item["namespaced"])
                self._resources[version, item["kind"]] = resource


def _root(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"


CONNECT_TIMEOUT = 3.0
"""A cluster that is down before we start is reported, not waited for."""


@contextmanager
def connected(config: Kubeconfig) -> Iterator[Api]:
    try:
        yield Api.connect(config).but(timeout=CONNECT_TIMEOUT)
    except InfrastructureFault as fault:
        raise KubetrialError(f"{fault.message}; check --context and KUBECONFIG") from fault
    except ApiError as error:
        if error.denied:
            raise InputError(f"{error}; ask the cluster's admin for that permission") from error
        raise
