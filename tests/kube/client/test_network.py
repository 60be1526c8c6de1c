"""The way to the API server: real proxies on loopback, and certificates as clusters have them."""

import json
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import urllib3

from kubetrial.errors import InfrastructureFault, InputError
from kubetrial.kube.client import services
from tests.support.kube import eventually
from tests.support.ports import free_port, port_is_open
from tests.support.proxy import write_kubeconfig


@contextmanager
def proxy_with_password(scheme, folder):
    port = free_port()
    (settings := folder / "tinyproxy.conf").write_text(
        f"Listen 127.0.0.1\nPort {port}\nBasicAuth me pass-word\n"
    )
    command = {
        "http": ["tinyproxy", "-d", "-c", settings],
        "socks5": f"microsocks -i 127.0.0.1 -p {port} -u me -P pass-word".split(),
    }[scheme]
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed; run tools/provision.sh programs")

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: port_is_open(port))
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_requests_and_port_forwards_go_through_a_proxy_with_a_password(
    kubeconfig, connect, web, scheme, tmp_path, monkeypatch
):
    monkeypatch.setenv("NO_PROXY", "*")  # which kubectl does not apply to `proxy-url`
    with proxy_with_password(scheme, tmp_path) as address:
        api = connect(kubeconfig(**{"proxy-url": f"{scheme}://me:pass%2Dword@{address}"}))
        for headers in ({}, {"Authorization": "Bearer x"}):
            assert b"size=0" in services.get(api, [web.namespace], "http://web/", headers, 5).body

        wrong = connect(kubeconfig(**{"proxy-url": f"{scheme}://me:hunter22@{address}"}), 0)
        with pytest.raises(InfrastructureFault, match="cannot reach") as refusal:
            wrong.clock()
        with pytest.raises(OSError, match=r"(?i)407|401|authentication"):
            wrong.transport.forward("/api/v1/namespaces/none/pods/none", 80)
    assert "hunter22" not in str(refusal.value)


def test_the_environments_proxy_is_not_used_for_loopback(kubeconfig, connect, web, monkeypatch):
    paths = kubeconfig()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        api = connect(paths, 0)
        if "//127.0.0.1" not in api.transport.kubeconfig.server:
            pytest.skip("the cluster is not on loopback")

        reply = services.get(api, [web.namespace], "http://web/", {"Authorization": "Bearer x"}, 5)

    assert reply.status == 200


@pytest.mark.parametrize(
    ("server", "no_proxy", "used"),
    [
        ("https://api.example", "", True),
        ("https://api.example", ".example", False),
        ("https://10.1.2.3", "other,10.0.0.0/8", False),
        ("https://[::1]:6443", "", False),
        ("https://localhost:6443", "", False),
        ("http://api.example", "", False),
    ],
)
def test_where_the_environments_proxy_applies(monkeypatch, server, no_proxy, used):
    from kubetrial.kube.client.network import proxy_for

    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)

    assert bool(proxy_for(server, "")) == used


@pytest.mark.parametrize("url", ["ftp://me:hunter22@127.0.0.1", "http://me:hunter22@127.0.0.1:x"])
def test_a_malformed_proxy_is_refused_without_its_password(tmp_path, connect, url):
    paths = write_kubeconfig(tmp_path / "config", "https://127.0.0.1:1", **{"proxy-url": url})

    with pytest.raises(InputError, match="correct `proxy-url`") as refusal:
        connect(paths)
    assert "hunter22" not in str(refusal.value)


def certificate(folder, name, *extensions, issuer=None):
    """With no key identifiers, like those of older EKS clusters."""
    bare = ("subjectKeyIdentifier=none", "authorityKeyIdentifier=none", *extensions)
    command = f"openssl req -x509 -config /dev/null -subj /CN={name} -days 2 -nodes -newkey ec"
    command += f" -pkeyopt ec_paramgen_curve:P-256 -keyout {name}.key -out {name}.crt"
    command += f" -CA {issuer}.crt -CAkey {issuer}.key" if issuer else ""
    options = [f"-addext={extension}" for extension in bare]
    subprocess.run([*command.split(), *options], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def old_server(tmp_path):
    """The address of a TLS server that replies with the name in the client's certificate."""
    certificate(tmp_path, "ca", "basicConstraints=critical,CA:TRUE")
    certificate(tmp_path, "server", "subjectAltName=IP:127.0.0.1", issuer="ca")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            subject = (self.connection.getpeercert() or {}).get("subject", [[]])
            self.wfile.write(json.dumps(dict(subject[0])).encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    context.load_verify_locations(tmp_path / "ca.crt")
    context.verify_mode = ssl.CERT_OPTIONAL
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_old_certificates_are_accepted_but_still_verified(
    tmp_path, connect, old_server, monkeypatch
):
    """Python and urllib3 refuse these by default from 3.13, as they are made to here."""

    def strict(create):
        def created(*args, **kwargs):
            context = create(*args, **kwargs)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            return context

        return created

    monkeypatch.setattr(ssl, "create_default_context", strict(ssl.create_default_context))
    create = strict(urllib3.connection.create_urllib3_context)
    monkeypatch.setattr(urllib3.connection, "create_urllib3_context", create)
    certificate(tmp_path, "stranger", "basicConstraints=critical,CA:TRUE")

    def call(**cluster):
        api = connect(write_kubeconfig(tmp_path / "config", old_server, **cluster), 0)
        return api.call("GET", "/")

    assert call(**{"certificate-authority": "ca.crt"}) == {}
    with pytest.raises(InfrastructureFault, match="certificate verify failed"):
        call(**{"certificate-authority": "stranger.crt"})
    with pytest.raises(InfrastructureFault, match="mismatch"):
        call(**{"certificate-authority": "ca.crt", "tls-server-name": "other.example"})


def test_a_plugins_certificate_is_replaced_when_it_expires(tmp_path, connect, old_server):
    def issue(name, expiry):
        certificate(tmp_path, name, issuer="ca")
        pair = [(tmp_path / f"{name}.{part}").read_text() for part in ("crt", "key")]
        status = dict(zip(("clientCertificateData", "clientKeyData"), pair, strict=True))
        reply = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
        reply["status"] = status | {"expirationTimestamp": expiry}
        (tmp_path / "reply").write_text(json.dumps(reply))

    issue("first", "2001-01-01T00:00:00Z")
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat"}
    write_kubeconfig(file := tmp_path / "config", old_server, **{"certificate-authority": "ca.crt"})
    config = json.loads(file.read_text())
    config["users"][0]["user"] = {"exec": plugin | {"args": [str(tmp_path / "reply")]}}
    file.write_text(json.dumps(config))
    api = connect(str(file))

    before = api.call("GET", "/")
    issue("second", "2999-01-01T00:00:00Z")

    assert [before, api.call("GET", "/")] == [{"commonName": "first"}, {"commonName": "second"}]
