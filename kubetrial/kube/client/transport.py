"""HTTP to the API server: credentials, timeouts, and retries."""

import json
import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any
from urllib.parse import urlencode

import urllib3
import websocket
from kubernetes.stream.ws_client import PortForward

from kubetrial.errors import InfrastructureFault, InputError, KubetrialError, TrialFailure
from kubetrial.kube.client.credentials import Credentials
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.client.network import CONNECT_TIMEOUT, Route, proxy_for
from kubetrial.kube.client.plugin import PluginCredential, PluginFailed
from kubetrial.redaction import redact
from kubetrial.spec.objects import Object, dig
from kubetrial.spec.reasons import Reason
from kubetrial.waiting import Stop, backoff

log = logging.getLogger(__name__)

_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
_MOST_WARNINGS = 100
_MENTION_AFTER = 5.0
_REPEAT_EVERY = 60.0


class Notices:
    """Passes on each of the API server's warnings once, and says when it has stopped answering."""

    def __init__(self, cluster: str) -> None:
        self._cluster = cluster
        self._warn: Callable[[str], None] = lambda message: log.warning("%s", message)
        self._collected: list[str] | None = None
        self._seen: set[str] = set()
        self._away_since: float | None = None
        self._next_mention, self._said_away = 0.0, False
        self._lock = threading.Lock()

    def send_to(self, warn: Callable[[str], None]) -> None:
        """Instead of the log. Whichever thread notices, `warn` runs in the caller's context."""
        context = copy_context()
        self._warn = lambda message: context.copy().run(warn, message)

    @contextmanager
    def collecting(self) -> Iterator[list[str]]:
        """Gather the server's warnings in a list, rather than pass them on."""
        self._collected = []
        try:
            yield self._collected
        finally:
            self._collected = None

    def answered(self, warning_headers: Iterable[str]) -> None:
        found = (text for header in warning_headers for text in _WARNING.findall(header))
        with self._lock:
            fresh = [text for text in dict.fromkeys(found) if text not in self._seen]
            fresh = fresh[: _MOST_WARNINGS - len(self._seen)]
            self._seen.update(fresh)
            back, self._said_away, self._away_since = self._said_away, False, None
            if back:
                self._next_mention = 0.0
        if back:
            self._warn(f"{self._cluster} answers again")
        for text in fresh:
            words = re.sub(r"\\(.)", r"\1", text).encode("latin-1").decode(errors="replace")
            say = self._warn if self._collected is None else self._collected.append
            say(redact(f"the API server warns: {words}"))

    def failed(self, problem: str, trying_since: float) -> None:
        """Mention a problem once it has lasted, for all requests or for the one that began then."""
        now = time.monotonic()
        with self._lock:
            self._away_since = self._away_since or now
            lasted = now - min(self._away_since, trying_since)
            if lasted < _MENTION_AFTER or now < self._next_mention:
                return
            self._next_mention = now + _REPEAT_EVERY
            self._said_away = now - self._away_since >= _MENTION_AFTER / 2
        self._warn(redact(f"{problem}; still trying after {lasted:.0f} s"))


NetworkError = (urllib3.exceptions.HTTPError, websocket.WebSocketException, OSError, PluginFailed)
"""What keeps a request from being answered at all."""
Query = Mapping[str, str | int | Sequence[str] | None]

# The server's own words, from the start: a policy's or a webhook's message may say anything.
_FORBIDDEN = r'(\S+( "[^"]*")? is )?forbidden: '
_NOT_AUTHORIZED = re.compile(
    _FORBIDDEN + r'(User ".*?" cannot '
    r'|user ".*?" .*is attempting to grant |cannot set (an owner|blockOwner))'
)
_ANONYMOUS = re.compile(_FORBIDDEN + 'User "system:anonymous" ')


class ApiError(KubetrialError):
    """The API server refused a request."""

    def __init__(self, status: int, body: bytes) -> None:
        try:
            self.details: Object = dict(json.loads(body))
        except (ValueError, TypeError):
            self.details = {"message": body.decode(errors="replace").strip()[:300]}
        self.status = status
        self._said = str(self.details.get("message") or f"HTTP {status}")
        super().__init__(redact(self._said))

    @property
    def unauthenticated(self) -> bool:
        """Whether the server does not know who we are, which no role would put right."""
        return self.status == 401 or (self.status == 403 and bool(_ANONYMOUS.match(self._said)))

    @property
    def denied(self) -> bool:
        """Whether permissions are the cause. Quotas and admission rules answer 403 too."""
        refused = self.status == 403 and bool(_NOT_AUTHORIZED.match(self._said))
        return refused and not self.unauthenticated

    @property
    def rejected(self) -> bool:
        """Whether the object itself is the cause, so that sending it again is pointless."""
        causes = dig(self.details, "details", "causes", default=())
        dying = any(cause.get("reason") == "NamespaceTerminating" for cause in causes)
        other_cause = self.denied or self.unauthenticated or dying
        return self.status in (400, 403, 413, 422) and not other_cause


class Transport:
    """Sends requests to one cluster's API server, and renews the credentials when it must."""

    def __init__(self, kubeconfig: Kubeconfig) -> None:
        self.kubeconfig = kubeconfig
        self.notices = Notices(str(kubeconfig))
        self.proxy_blocked_in: set[str] = set()
        """The namespaces whose Services answer a port-forward, but not the server's proxy."""
        self._lock = threading.Lock()
        self._issued: PluginCredential | None = None
        self._use(Credentials.load(kubeconfig), None)

    def open(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 20,
    ) -> urllib3.HTTPResponse:
        """One attempt, with the reply's body still unread."""
        route, identity = self._connection()
        sent = urllib3.HTTPHeaderDict({"User-Agent": "kubetrial"})
        sent.update(headers or {})
        sent.extend(identity)
        response = route.pool.request(
            method,
            self._url(path, query),
            body=None if body is None else json.dumps(body),
            headers=sent,
            timeout=urllib3.Timeout(connect=CONNECT_TIMEOUT, read=timeout),
            retries=False,
            preload_content=False,
        )
        assert isinstance(response, urllib3.HTTPResponse)
        log.debug("%s %s: %d", method, self._url(path, query), response.status)
        return response

    def request(
        self,
        stop: Stop,
        timeout: float,
        attempt: Callable[[], urllib3.HTTPResponse],
    ) -> urllib3.HTTPResponse:
        """Repeat `attempt` through outages, throttling and expired credentials."""
        problem, began = "", time.monotonic()
        try:
            for _ in backoff(stop, timeout, longest=3):
                delay = ""
                try:
                    issued = self._plugin_credential()
                    response = attempt()
                    response.read(cache_content=True)
                except PluginFailed as error:
                    problem = f"cannot log in to {self.kubeconfig}: {error}"
                    self._reload(None)  # logging in again may rewrite the file
                except NetworkError as error:
                    problem = f"cannot reach {self.kubeconfig}: {_root_cause(error)}"
                else:
                    status = response.status
                    refusal = ApiError(status, response.data) if status >= 300 else None
                    if refusal and refusal.unauthenticated:
                        problem = f"{self.kubeconfig} rejects the credentials; log in again"
                        self._reload(issued)
                    elif status == 429 or status >= 500:
                        problem = f"{self.kubeconfig} answers {status}: {refusal}"
                        delay = response.headers.get("Retry-After", "")
                    else:
                        self.notices.answered(response.headers.getlist("Warning"))
                        if refusal:
                            raise refusal
                        return response
                log.debug("%s; trying again", problem)
                self.notices.failed(problem, began)
                if delay.isdigit():
                    stop.sleep(min(int(delay), 10, timeout))
        except TrialFailure:
            pass  # the trial's time ran out during the outage, which is not its own fault
        raise InfrastructureFault(Reason.API_UNAVAILABLE, redact(problem))

    def websocket(self, path: str, query: Query, timeout: float = 20) -> websocket.WebSocket:
        """A stream to a pod, which the caller closes. Raises `ApiError` or a `NetworkError`.

        The library's own would leave out impersonation, and know neither SOCKS nor passwords.
        """
        route, identity = self._connection()
        url = "ws" + self._url(path, query).removeprefix("http")
        lines = [f"{name}: {value.encode('latin-1').decode()}" for name, value in identity.items()]
        connection = route.open_socket()
        connection.settimeout(timeout)
        log.debug("opening %s", url)
        try:
            return websocket.create_connection(
                url, timeout, socket=connection, header=lines, subprotocols=["v4.channel.k8s.io"]
            )
        except websocket.WebSocketBadStatusException as error:
            raise ApiError(error.status_code, error.resp_body or b"") from error

    def forward(self, pod_path: str, port: int) -> Any:
        """A port-forward to a pod, which the caller closes."""
        return PortForward(self.websocket(f"{pod_path}/portforward", {"ports": port}), [port])

    def _connection(self) -> tuple[Route, urllib3.HTTPHeaderDict]:
        """The route, and the headers that say who we are. This may run a credential plugin."""
        with self._lock:
            credentials, issued = self._credentials, self._plugin_credential()
            if issued and issued is not self._issued and issued.client_certificate_data:
                self._use(credentials, issued)
            self._issued = issued
            return self._route, credentials.headers(issued)

    def _plugin_credential(self) -> PluginCredential | None:
        plugin = self._credentials.plugin
        return plugin.credential() if plugin else None

    def _use(self, credentials: Credentials, issued: PluginCredential | None) -> None:
        server, name = self.kubeconfig.server, credentials.configuration.tls_server_name
        proxy = proxy_for(server, credentials.proxy_url)
        self._route = Route(server, proxy, credentials.tls(issued), name)
        self._credentials, self._issued = credentials, issued

    def _reload(self, rejected: PluginCredential | None) -> None:
        with self._lock:
            if rejected and self._credentials.plugin:
                self._credentials.plugin.discard(rejected)
            try:
                self._use(Credentials.load(self.kubeconfig), None)
            except InputError as error:  # it may be half written by whatever is renewing it
                log.debug("keeping the old credentials: %s", error)

    def _url(self, path: str, query: Query | None) -> str:
        given = {key: value for key, value in (query or {}).items() if value not in (None, "")}
        return f"{self.kubeconfig.server}{path}{'?' if given else ''}{urlencode(given, doseq=True)}"


def _root_cause(error: BaseException) -> str:
    while (cause := error.__cause__ or error.__context__) is not None:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
