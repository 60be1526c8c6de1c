"""Asking a metric's server: where it is, which credentials to send, and what its answer means."""

import base64
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import httpx

from kubetrial.environment import setting
from kubetrial.metrics import aws, transport
from kubetrial.metrics.model import (
    MetricProblem,
    Misconfigured,
    NoValue,
    Outage,
    RateLimited,
    Reply,
    Unreachable,
    excerpt,
)
from kubetrial.metrics.query import MetricQuery
from kubetrial.redaction import remember
from kubetrial.spec import Metric, Selector
from kubetrial.spec.objects import Object, dig
from kubetrial.waiting import Stop

T = TypeVar("T")


def parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass  # neither the text nor the error is shown, as either may hold a password
    raise Misconfigured("its address is not a URL", "Write `url` as http://HOST:PORT/PATH")


def shown(url: httpx.URL) -> str:
    """The address without the parts that can hold credentials."""
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"


def service_urls(metric_query: MetricQuery, selector: Selector) -> list[httpx.URL]:
    metric = metric_query.metric
    services = metric_query.environment.services(selector)
    if not services:
        raise Misconfigured(
            f"no Service in namespace {metric_query.trial.namespace} "
            f"matches {selector.to_object()}",
            "Correct `selector`, or give a `url`",
        )
    path = "/" + metric.path.removeprefix("/")
    urls = [
        parse_url(f"{metric.scheme}://{_host(service, metric_query.trial.namespace)}:{port}{path}")
        for service in services
        for port in _ports(service, metric.port)
    ]
    if not urls:
        names = ", ".join(service["metadata"]["name"] for service in services)
        raise Misconfigured(
            f"Service {names} has no TCP port {metric.port or 'at all'}",
            "Set `port` to the name or number of one of its ports",
        )
    return urls


def first_to_answer(urls: Sequence[httpx.URL], ask: Callable[[httpx.URL], T]) -> T:
    """Ask each address in turn. The file is to blame only if that is the verdict at all of them."""
    problems = []
    for url in urls:
        try:
            return ask(url)
        except MetricProblem as problem:
            problems.append(problem)
    verdict = next((p for p in problems if not isinstance(p, Misconfigured)), problems[0])
    verdict.cause = "; ".join(problem.cause for problem in problems)
    raise verdict


def _host(service: Object, namespace: str) -> str:
    metadata = service["metadata"]
    return f"{metadata['name']}.{metadata.get('namespace') or namespace}.svc"


def _ports(service: Object, wanted: int | str | None) -> list[int]:
    if wanted and str(wanted).isdecimal():
        return [int(wanted)]  # a headless Service need not declare it
    ports = [
        p for p in dig(service, "spec", "ports", default=()) if p.get("protocol", "TCP") == "TCP"
    ]
    return [port["port"] for port in ports if not wanted or port.get("name") == wanted]


Keys = Mapping[str, Sequence[str]]
"""The headers that a service requires, each with the environment variables that can supply it."""

_SENSITIVE_NAME = re.compile("auth|cookie|key|password|secret|token", re.IGNORECASE)


def _headers_for(metric_query: MetricQuery, keys: Keys) -> dict[str, str]:
    """The headers that the metric, or the environment, gives a request."""
    metric, credential = metric_query.metric, metric_query.environment.credential
    headers = keys_from_environment(metric, keys)
    if metric.bearer_token:
        headers["Authorization"] = f"Bearer {credential(metric.bearer_token).strip()}"
    for header in metric.headers:
        name = "Authorization" if header.name.lower() == "authorization" else header.name
        headers[name] = credential(header.value_from) if header.value_from else header.value
    return headers


def keys_from_environment(metric: Metric, keys: Keys) -> dict[str, str]:
    """The required headers that the metric does not give itself."""
    given = {header.name.lower() for header in metric.headers if header.value or header.value_from}
    found = {name: from_environment(*keys[name]) for name in keys if name.lower() not in given}
    if missing := [name for name, value in found.items() if not value]:
        variables = " and ".join(keys[name][0] for name in missing)
        raise Misconfigured(
            "an API key is missing",
            f"Set {variables}, or give {' and '.join(missing)} in `headers`",
        )
    return found


def from_environment(*variables: str) -> str:
    """The first of the variables that is set."""
    return next(filter(None, (setting(name).strip() for name in variables)), "")


def _vetted(name: str, value: str) -> str:
    if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
        raise Misconfigured(
            f"the header {name!r} cannot be sent",
            "Give it a name without spaces, and a value of one line in ASCII",
        )
    if _SENSITIVE_NAME.search(name):
        remember(value.rpartition(" ")[2])  # servers echo a token without its scheme
    return value


class Denied(Misconfigured):
    """The server wants other credentials."""


Fetch = Callable[[str, Mapping[str, str], float], Reply]
"""Sends a GET to an address, with headers and a timeout. It raises `Unreachable`."""


@dataclass(frozen=True)
class Advice:
    """What to tell the user of each kind of refusal, which depends on who named the server."""

    credentials: str = "Check the metric's credentials and what they may read"
    address: str = "Check the address, and that the server is running"
    query: str = "Check the query"
    too_much: str = "Check the query against the trial's series"


@dataclass(frozen=True)
class JsonServer:
    """Asks a monitoring system for JSON, and turns its refusals into problems."""

    name: str
    url: httpx.URL
    headers: dict[str, str] = field(repr=False)
    fetch: Fetch
    stop: Stop
    timeout: float
    advice: Advice

    @classmethod
    def of(
        cls,
        name: str,
        url: httpx.URL,
        headers: Mapping[str, str],
        fetch: Fetch,
        stop: Stop,
        timeout: float,
        advice: Advice,
    ) -> Self:
        """A user and password in the URL become a header, unless `headers` has credentials."""
        if url.userinfo:
            pair = f"{url.username}:{remember(url.password)}"
            basic = f"Basic {base64.b64encode(pair.encode()).decode()}"
            headers = {"Authorization": basic, **headers}
        vetted = {header: _vetted(header, value.strip()) for header, value in headers.items()}
        return cls(name, url.copy_with(userinfo=b""), vetted, fetch, stop, timeout, advice)

    @classmethod
    def at(
        cls,
        metric_query: MetricQuery,
        name: str,
        url: httpx.URL,
        keys: Keys | None = None,
        timeout: float = 30,
    ) -> Self:
        """The server of a trial's metric, which is asked as a pod of that trial would ask it."""
        headers, fetch = _headers_for(metric_query, keys or {}), metric_query.environment.get
        return cls.of(name, url, headers, fetch, metric_query.stop, timeout, Advice())

    def get(self, path: str = "", **parameters: str | int) -> Any:
        """The JSON at the server's address, or at a path below it."""
        url = self.url.copy_merge_params(parameters) if parameters else self.url
        if path:
            url = url.copy_with(path=url.path.rstrip("/").removesuffix(path) + path)
        url, headers = aws.signed_if_needed(url, self.headers)
        return self._document(url, lambda: self.fetch(str(url), headers, self.timeout))

    def post(self, document: object) -> Any:
        url = self.url
        return self._document(
            url, lambda: transport.post(str(url), self.headers, document, self.timeout)
        )

    def __str__(self) -> str:
        return f"{self.name} at {shown(self.url)}"

    def _document(self, url: httpx.URL, send: Callable[[], Reply]) -> Any:
        self.stop.check()
        try:
            reply = send()
        except Unreachable as error:
            why = excerpt(str(error).replace(str(url), shown(url)))
            raise Outage(f"{self} is unreachable: {why}", self.advice.address) from None
        if reply.status != 200:
            raise self._refusal(reply)
        try:
            return json.loads(reply.body)
        except (ValueError, RecursionError):
            raise Misconfigured(
                f"{self} did not answer in JSON: '{excerpt(reply.body)}'", self.advice.address
            ) from None

    def _refusal(self, reply: Reply) -> MetricProblem:
        cause = f"{self} answered {reply.status} {_explanation(reply.body)}".rstrip()
        if reply.status in (401, 403):
            return Denied(cause, self.advice.credentials)
        if reply.status == 429 and reply.retry_after:
            cause += f", and its limit resets in {reply.retry_after:g} s"
            return RateLimited(cause, "Have its rate limit raised", reply.retry_after)
        if reply.status in (408, 429) or reply.status >= 500:
            return Outage(cause, "Check its health and rate limits")
        if reply.status == 422:  # a well-formed query that this trial's data broke
            return NoValue(cause, self.advice.too_much)
        return Misconfigured(
            cause, self.advice.query if reply.status == 400 else self.advice.address
        )


def _explanation(body: bytes) -> str:
    """The `error` field that Prometheus and many others send, or else the body."""
    try:
        return excerpt(str(json.loads(body)["error"]))
    except (ValueError, LookupError, TypeError, RecursionError):
        return excerpt(body)
