"""The route to the API server: direct, or through an HTTP or SOCKS proxy, as kubectl would go."""

import http.client
import ipaddress
import socket
import ssl
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment

import socks
import urllib3
from kubernetes.client.rest import should_bypass_proxies
from urllib3.contrib.socks import SOCKSProxyManager

from kubetrial.errors import InputError
from kubetrial.redaction import remember

CONNECT_TIMEOUT = 5
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_MOST_CONNECTIONS = 64


def proxy_for(server: str, proxy_url: str) -> SplitResult | None:
    """The kubeconfig's `proxy-url`, or else the environment's, which is never used for loopback."""
    if not proxy_url:
        proxies, address = getproxies_environment(), urlsplit(server)
        exempt = should_bypass_proxies(server, proxies.get("no", ""))
        if exempt or _is_loopback(address.hostname or "") or address.scheme not in proxies:
            return None
        proxy_url = proxies[address.scheme]
    try:
        proxy = urlsplit(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
        if proxy.scheme in _PORTS and proxy.hostname and proxy.port != 0:
            remember(unquote(proxy.password or ""))
            return proxy
    except ValueError:
        pass  # not shown, as it may hold a password
    raise InputError(
        f"the proxy for {server} is not an http, https or socks5 URL; "
        "correct `proxy-url` in the kubeconfig, or HTTPS_PROXY"
    )


class Route:
    """Opens connections to one API server: a pool for requests, and sockets for WebSockets."""

    def __init__(
        self, server: str, proxy: SplitResult | None, tls: ssl.SSLContext, server_name: str | None
    ) -> None:
        self._server, self._proxy, self._tls = urlsplit(server), proxy, tls
        self._server_name = server_name
        self.pool = self._pool()

    def open_socket(self) -> socket.socket:
        """A connection of its own to the server, with TLS already set up."""
        connection = self._connect(_address(self._server))
        if self._server.scheme != "https":
            return connection
        name = self._server_name or self._server.hostname
        return self._tls.wrap_socket(connection, server_hostname=name)

    def _pool(self) -> urllib3.PoolManager:
        options: dict[str, object] = {"maxsize": _MOST_CONNECTIONS}
        if self._server.scheme == "https":
            options |= {"ssl_context": self._tls, "cert_reqs": self._tls.verify_mode}
            options |= {"server_hostname": self._server_name} if self._server_name else {}
        if (proxy := self._proxy) is None:
            return urllib3.PoolManager(**options)  # type: ignore[arg-type]
        address = proxy.netloc.rpartition("@")[2]
        if proxy.scheme.startswith("socks"):  # `5h` leaves names to the proxy, as kubectl does
            return SOCKSProxyManager(f"socks5h://{address}", *_login(proxy), **options)  # type: ignore[arg-type]
        return urllib3.ProxyManager(
            f"{proxy.scheme}://{address}",
            proxy_headers=_proxy_headers(proxy),
            proxy_ssl_context=ssl.create_default_context() if proxy.scheme == "https" else None,
            **options,  # type: ignore[arg-type]
        )

    def _connect(self, address: tuple[str, int]) -> socket.socket:
        if (proxy := self._proxy) is None:
            return socket.create_connection(address, CONNECT_TIMEOUT)
        if proxy.scheme == "https":
            raise InputError(
                "a port-forward or exec cannot go through an https:// proxy; "
                "use an http:// or socks5:// one"
            )
        connection: socket.socket
        if proxy.scheme == "http":
            tunnel = http.client.HTTPConnection(*_address(proxy), timeout=CONNECT_TIMEOUT)
            tunnel.set_tunnel(*address, headers=_proxy_headers(proxy))
            tunnel.connect()
            connection = tunnel.sock
        else:
            way = (socks.SOCKS5, *_address(proxy), True, *_login(proxy))
            connection = socks.create_connection(address, CONNECT_TIMEOUT, None, *way)
        return connection


def _address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or _PORTS[url.scheme]


def _login(proxy: SplitResult) -> tuple[str | None, str | None]:
    if not proxy.username:
        return None, None
    return unquote(proxy.username), unquote(proxy.password or "")


def _proxy_headers(proxy: SplitResult) -> dict[str, str]:
    user, password = _login(proxy)
    return urllib3.make_headers(proxy_basic_auth=f"{user}:{password}") if user else {}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
