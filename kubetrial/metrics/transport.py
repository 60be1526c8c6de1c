"""Plain HTTP to addresses that this process can reach by itself.

Redirects are followed here, not by httpx, which would hand headers such as `DD-API-KEY` on to
whichever host a redirect names.
"""

import ipaddress
import re
import ssl
import time
from collections.abc import Mapping
from functools import cache

import httpx

from kubetrial.metrics.model import Reply, Unreachable, excerpt

LARGEST_BODY = 32 * 2**20
_MOST_REDIRECTS = 5
_INTERNAL_SUFFIXES = (".localhost", ".local", ".svc")


def fetch(url: str, headers: Mapping[str, str], timeout: float) -> Reply:
    """GET an address. Raises `Unreachable` unless a whole reply of a sane size arrives in time."""
    return _exchange(url, headers, None, timeout)


def post(url: str, headers: Mapping[str, str], document: object, timeout: float) -> Reply:
    """The same, sending JSON. A redirect is returned, not followed."""
    return _exchange(url, headers, document, timeout)


def _exchange(address: str, headers: Mapping[str, str], document: object, timeout: float) -> Reply:
    deadline = time.monotonic() + timeout
    try:
        url = httpx.URL(address)
        for _ in range(_MOST_REDIRECTS + 1):
            reply, location = _request(url, headers, document, deadline)
            if location is None or document is not None:
                return reply
            if (location.scheme, location.netloc) != (url.scheme, url.netloc):
                headers = {}
            url = location
    except httpx.TimeoutException:
        raise Unreachable(f"no reply within {timeout:g} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise Unreachable(excerpt(str(error)) or type(error).__name__) from None
    raise Unreachable(f"more than {_MOST_REDIRECTS} redirects")


def _request(
    url: httpx.URL, headers: Mapping[str, str], document: object, deadline: float
) -> tuple[Reply, httpx.URL | None]:
    """One reply, and where it redirects to."""
    # Given a transport, httpx ignores the environment's proxies.
    direct = httpx.HTTPTransport(verify=_tls()) if _is_internal(url.host) else None
    timeout = max(deadline - time.monotonic(), 0.001)
    method = "GET" if document is None else "POST"
    with (
        httpx.Client(transport=direct, verify=_tls(), timeout=timeout) as client,
        client.stream(method, url, headers=headers, json=document) as response,
    ):
        location = response.next_request.url if response.next_request else None
        body = _body(response, deadline)
        return Reply(response.status_code, body, _retry_after(response.headers)), location


def _retry_after(headers: httpx.Headers) -> float:
    """Datadog's header is in seconds, though other servers put a timestamp in one of its name."""
    given = (headers.get(name, "") for name in ("Retry-After", "X-RateLimit-Reset"))
    return next((int(text) for text in given if re.fullmatch("[0-9]{1,5}", text)), 0)


def _body(response: httpx.Response, deadline: float) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > LARGEST_BODY:
            raise Unreachable(f"the reply is larger than {LARGEST_BODY // 2**20} MiB")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the reply is still arriving")
    return bytes(body)


def _is_internal(host: str) -> bool:
    """Whether the name or address would mean nothing, or something else, to a proxy."""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        name = host.rstrip(".")
        return "." not in name or name.endswith(_INTERNAL_SUFFIXES) or ".svc." in name


@cache
def _tls() -> ssl.SSLContext:
    """Shared, because loading the certificates takes longer than most requests."""
    return httpx.create_ssl_context()
