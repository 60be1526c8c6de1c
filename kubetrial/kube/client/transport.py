"""HTTP to the API server: credentials, timeouts, and riding out faults that pass."""

import json
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

import urllib3
from kubernetes.client.rest import RESTClientObject
from kubernetes.stream.ws_client import portforward_call, websocket_call

from kubetrial.errors import InfrastructureFault, InputError, KubetrialError, TrialFailure
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.objects import Object
from kubetrial.reasons import Reason
from kubetrial.redaction import redact
from kubetrial.waiting import Stop, backoff

log = logging.getLogger(__name__)

NetworkError = (urllib3.exceptions.HTTPError, OSError)
Query = Mapping[str, str | int | None]


class ApiError(KubetrialError):
    """The API server refused a request."""

    def __init__(self, status: int, body: bytes) -> None:
        try:
            self.details: Object = dict(json.loads(body))
        except (ValueError, TypeError):
            self.details = {"message": body.decode(errors="replace").strip()[:300]}
        self.status = status
        super().__init__(redact(self.details.get("message") or f"HTTP {status}"))

    @property
    def denied(self) -> bool:
        """Whether permissions are the cause. Quotas and admission rules answer 403 too."""
        return self.status == 403 and (
            " cannot " in str(self) or "attempting to grant" in str(self)
        )

    @property
    def rejected(self) -> bool:
        """Whether the object itself is the cause, so that sending it again is pointless."""
        dying = "being terminated" in str(self)
        return self.status in (400, 403, 413, 422) and not (self.denied or dying)


class Transport:
    def __init__(self, kubeconfig: Kubeconfig) -> None:
        self.kubeconfig = kubeconfig
        self._lock = threading.Lock()
        self.reload()

    def reload(self) -> None:
        configuration = self.kubeconfig.credentials()
        configuration.connection_pool_maxsize = 64
        self._client = RESTClientObject(configuration)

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
        response = self._client.pool_manager.request(
            method,
            self._url(path, query),
            body=None if body is None else json.dumps(body),
            headers={"User-Agent": "kubetrial", **(headers or {}), **self._authorization()},
            timeout=urllib3.Timeout(connect=5, read=timeout),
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
        problem = ""
        try:
            for _ in backoff(stop, timeout, longest=3):
                try:
                    response = attempt()
                    response.read(cache_content=True)
                except NetworkError as error:
                    problem = f"cannot reach {self.kubeconfig}: {_root_cause(error)}"
                    log.debug("%s; trying again", problem)
                    continue
                if response.status < 300:
                    return response
                refusal = ApiError(response.status, response.data)
                if response.status == 401:
                    problem = f"{self.kubeconfig} rejects the credentials; log in again"
                    self._try_reload()
                elif response.status == 429 or response.status >= 500:
                    problem = f"{self.kubeconfig} answers {response.status}: {refusal}"
                    delay = response.headers.get("Retry-After", "")
                    stop.sleep(min(int(delay), 10, timeout) if delay.isdigit() else 0)
                else:
                    raise refusal
        except TrialFailure:
            pass  # the trial's time ran out during the outage, which is not its own fault
        raise InfrastructureFault(Reason.API_UNAVAILABLE, problem)

    def forward(self, pod_path: str, port: int) -> Any:
        """A port-forward to a pod, which the caller closes."""
        url = self._url(f"{pod_path}/portforward", {"ports": port})
        headers = self._authorization()
        return portforward_call(self._client.configuration, "GET", url, headers=headers)

    def exec(self, pod_path: str, container: str, command: Sequence[str]) -> Any:
        """A stream to a command's standard input and output, which the caller closes."""
        query = {"container": container, "command": list(command), "stdin": 1, "stdout": 1}
        url = self._url(f"{pod_path}/exec", None)
        log.debug("GET %s, in container %s", url, container)
        return websocket_call(
            self._client.configuration,
            "GET",
            url,
            query_params=list(query.items()),
            headers=self._authorization(),
            capture_all=False,
            _preload_content=False,
        )

    def _try_reload(self) -> None:
        try:
            self.reload()
        except InputError:
            return  # the file may be half written by whatever is renewing it

    def _authorization(self) -> dict[str, str]:
        with self._lock:  # this may run a credential plugin
            settings = self._client.configuration.auth_settings().values()
            return {setting["key"]: setting["value"] for setting in settings if setting["value"]}

    def _url(self, path: str, query: Query | None) -> str:
        given = {key: value for key, value in (query or {}).items() if value not in (None, "")}
        return f"{self.kubeconfig.server}{path}{'?' if given else ''}{urlencode(given)}"


def _root_cause(error: BaseException) -> str:
    while (cause := error.__cause__ or error.__context__) is not None:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
