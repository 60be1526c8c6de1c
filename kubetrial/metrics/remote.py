"""A server that is asked for JSON, and what its HTTP replies mean.

The same silence or 503 is an outage when it comes from a monitoring system, and a result when it
comes from the application under test. `endpoint` makes that distinction; the rest is common.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import httpx

from kubetrial.metrics import aws, transport
from kubetrial.metrics.addresses import shown
from kubetrial.metrics.credentials import Keys, headers_for
from kubetrial.metrics.model import Reply, Unreachable
from kubetrial.metrics.problems import (
    MetricProblem,
    Misconfigured,
    NoValue,
    Outage,
    RateLimited,
    excerpt,
)
from kubetrial.metrics.query import MetricQuery


class Denied(Misconfigured):
    """The server wants other credentials."""


@dataclass(frozen=True)
class JsonServer:
    """Asks a metric's server for JSON, and turns its refusals into problems."""

    metric_query: MetricQuery
    name: str
    url: httpx.URL
    headers: dict[str, str] = field(repr=False)
    timeout: float

    @classmethod
    def at(
        cls,
        metric_query: MetricQuery,
        name: str,
        url: httpx.URL,
        keys: Keys | None = None,
        timeout: float = 30,
    ) -> Self:
        headers = headers_for(metric_query, url, keys or {})
        return cls(metric_query, name, url.copy_with(userinfo=b""), headers, timeout)

    def get(self, path: str = "", **parameters: str | int) -> Any:
        """The JSON at the server's address, or at a path below it."""
        url = self.url.copy_merge_params(parameters) if parameters else self.url
        if path:
            url = url.copy_with(path=url.path.rstrip("/").removesuffix(path) + path)
        url, headers = aws.signed_if_needed(url, self.headers)
        get = self.metric_query.environment.get
        return self._document(url, lambda: get(str(url), headers, self.timeout))

    def post(self, document: object) -> Any:
        url = self.url
        return self._document(
            url, lambda: transport.post(str(url), self.headers, document, self.timeout)
        )

    def __str__(self) -> str:
        return f"{self.name} at {shown(self.url)}"

    def _document(self, url: httpx.URL, send: Callable[[], Reply]) -> Any:
        self.metric_query.stop.check()
        try:
            reply = send()
        except Unreachable as error:
            why = excerpt(str(error).replace(str(url), shown(url)))
            raise Outage(f"{self} is unreachable: {why}", "Check that it is running") from None
        if reply.status != 200:
            raise self._refusal(reply)
        try:
            return json.loads(reply.body)
        except (ValueError, RecursionError):
            raise Misconfigured(
                f"{self} did not answer in JSON: '{excerpt(reply.body)}'", "Check the address"
            ) from None

    def _refusal(self, reply: Reply) -> MetricProblem:
        cause = f"{self} answered {reply.status} {_explanation(reply.body)}".rstrip()
        if reply.status in (401, 403):
            return Denied(cause, "Check the metric's credentials and what they may read")
        if reply.status == 429 and reply.retry_after:
            cause += f", and its limit resets in {reply.retry_after:g} s"
            return RateLimited(cause, "Have its rate limit raised", reply.retry_after)
        if reply.status in (408, 429) or reply.status >= 500:
            return Outage(cause, "Check its health and rate limits")
        if reply.status == 422:  # a well-formed query that this trial's data broke
            return NoValue(cause, "Check the query against the trial's series")
        return Misconfigured(
            cause, "Check the query" if reply.status == 400 else "Check the address"
        )


def _explanation(body: bytes) -> str:
    """The `error` field that Prometheus and many others send, or else the body."""
    try:
        return excerpt(str(json.loads(body)["error"]))
    except (ValueError, LookupError, TypeError, RecursionError):
        return excerpt(body)
