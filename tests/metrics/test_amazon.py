"""Amazon's managed Prometheus, as a local server that checks SigV4 by the published steps."""

import hashlib
import hmac
import os
from urllib.parse import quote

import pytest

from kubetrial.errors import InputError
from kubetrial.kube.client import services
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.usage import prometheus
from kubetrial.metrics import aws, check_sources
from tests.metrics.support import experiment_with
from tests.support.proxy import write_kubeconfig

HOST = "aps-workspaces.eu-west-1.amazonaws.com"
METRIC = {
    "type": "prometheus",
    "url": f"https://{HOST}/workspaces/ws-1",
    "query": 'sum(a{b=~"c d/é*"} offset 1h) + 1',
}


@pytest.fixture(autouse=True)
def _no_real_account(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    aws._credentials.cache_clear()


def workspace(request):
    def digest(text):
        return hashlib.sha256(text.encode()).hexdigest()

    time, token = (request.headers.get(f"X-Amz-{name}", "") for name in ("Date", "Security-Token"))
    query = "&".join(f"{k}={quote(v, safe='')}" for k, v in sorted(request.query.items()))
    headers = f"host:{HOST}\nx-amz-date:{time}\nx-amz-security-token:{token}\n"
    names = "host;x-amz-date;x-amz-security-token"
    canonical = "\n".join(("GET", request.path, query, headers, names, digest("")))
    scope, key = f"{time[:8]}/eu-west-1/aps/aws4_request", b"AWS4dummy-secret"
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{time}\n{scope}\n{digest(canonical)}"):
        key = hmac.digest(key, part.encode(), "sha256")
    if not request.headers.get("Authorization", "").endswith(f"Signature={key.hex()}"):
        return 403, {"message": "The request signature we calculated does not match"}
    return 200, {"status": "success", "data": {"resultType": "scalar", "result": [0, "42"]}}


def test_queries_are_signed(place, serve, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy-token")
    server = serve(workspace)
    place.routes[HOST] = server.url

    assert place.measure(METRIC).value == 42
    assert server.requests[-1].query["query"] == METRIC["query"]


def test_the_queries_for_a_workloads_history_are_signed_too(place, serve, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy-token")
    place.routes[HOST] = serve(workspace).url
    monkeypatch.setattr(services, "fetch", place.get)  # leads Amazon's name to loopback
    unused_cluster = write_kubeconfig(tmp_path / "config", "http://127.0.0.1:1")
    api = Api.connect(Kubeconfig.load(paths=unused_cluster))

    assert prometheus.connect(api, METRIC["url"]).instant(METRIC["query"])[0].value == 42


def test_missing_credentials_are_found_before_a_trial():
    with pytest.raises(InputError, match="no AWS credentials"):
        check_sources(experiment_with(METRIC))


def test_a_host_that_only_resembles_amazons_gets_no_signature(place, serve):
    server = serve((403, {}))
    place.routes[f"{HOST}.example"] = server.url

    with pytest.raises(InputError, match="403"):
        place.measure(METRIC | {"url": f"https://{HOST}.example"})
    assert "Authorization" not in server.requests[0].headers
