"""Reaching a Prometheus from wherever we run, and a trial's usage from its cAdvisor series."""

import math
from collections.abc import Collection, Sequence
from functools import partial

from kubetrial.environment import setting
from kubetrial.errors import InputError
from kubetrial.kube.client import services
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import OWNER
from kubetrial.kube.usage.readings import ContainerKey, UsageReading
from kubetrial.metrics.model import Misconfigured
from kubetrial.metrics.prometheus import Prometheus, promql
from kubetrial.metrics.remote import Advice, JsonServer, parse_url
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.spec.usage import MIB

CONTAINERS = ('container!=""', 'container!="POD"')
"""Matchers that leave out cAdvisor's series for whole pods and for their sandboxes."""

_TIMEOUT = 130  # just over Prometheus's own, so that its explanation arrives
_BY = "by (namespace, pod, container)"
_ADVICE = Advice(
    credentials="Set KUBETRIAL_PROMETHEUS_TOKEN, or put a user and password in the URL. For a "
    "server with tenants, such as Mimir, set KUBETRIAL_PROMETHEUS_TENANT",
    address="Check that it is up, and give --prometheus the address that /api/v1/query follows",
    too_much="Try fewer --days or namespaces",
)
_USUAL_LABELS = (
    "app in (kube-prometheus-stack-prometheus, rancher-monitoring-prometheus, prometheus-server,"
    " prometheus)",
    "app.kubernetes.io/name in (prometheus, thanos-query, vmsingle, victoria-metrics-single)",
    "operated-prometheus=true",
)
"""What the common charts and the Prometheus operator label their server's Service with."""
_USUAL_PORTS = (9090, 80, 8428, 8429, 10902)
_USUAL_NAMESPACES = ("monitoring", "prometheus", "observability")


def connect(
    api: Api,
    address: str,
    *,
    with_credentials: bool = True,
    namespaces: Sequence[str] = (),
    timeout: float = _TIMEOUT,
) -> Prometheus:
    """The Prometheus at a URL, which may name a Service of `namespaces` or of the context's own.

    The token and the tenant in the environment are meant for the address that the user typed. One
    that was found in the cluster, or that a file names, is opened without them.
    """
    try:
        url = parse_url(address)
    except Misconfigured:
        raise InputError("write --prometheus as a URL, such as http://HOST:9090") from None
    headers = {}
    if with_credentials:
        token = setting("KUBETRIAL_PROMETHEUS_TOKEN").strip()
        if token and not url.userinfo:
            headers["Authorization"] = f"Bearer {token}"
        if tenant := setting("KUBETRIAL_PROMETHEUS_TENANT").strip():
            headers["X-Scope-OrgID"] = tenant
    get = partial(services.get, api, namespaces or [api.transport.kubeconfig.namespace])
    return Prometheus(JsonServer.of("Prometheus", url, headers, get, api.stop, timeout, _ADVICE))


def likely_addresses(api: Api, namespaces: Sequence[str]) -> list[str]:
    """The URLs of the Services that are labelled as a Prometheus, with the likeliest first.

    Without the right to list Services everywhere, it looks in `namespaces` and the usual places.
    """
    found = _labelled_services(api, "")
    if found is None:
        found = []
        for namespace in dict.fromkeys([*namespaces, *_USUAL_NAMESPACES]):
            found += _labelled_services(api, namespace) or []
    addresses = [address for service in found if (address := _address_of(service))]
    return list(dict.fromkeys(addresses))


def _labelled_services(api: Api, namespace: str) -> list[Object] | None:
    """None if we may not list them. One that a trial installed has no history, and is left out."""
    found = []
    for labels in _USUAL_LABELS:
        try:
            found += api.find(Ref("v1", "Service", namespace), f"{labels},!{OWNER}")
        except ApiError as error:
            if not error.denied:
                raise
            return None
    return found


def _address_of(service: Object) -> str | None:
    ref = Ref.of(service)
    ports = [port["port"] for port in dig(service, "spec", "ports", default=())]
    for port in (*_USUAL_PORTS, *ports):
        if port in ports:
            return f"http://{ref.name}.{ref.namespace}.svc:{port}"
    return None


def read(
    server: Prometheus, namespaces: Collection[str], seconds: float, end: float
) -> dict[ContainerKey, UsageReading]:
    """Usage over the `seconds` up to `end`, in three queries for any number of containers.

    Memory is the highest working set that was scraped, which includes recently used page cache.
    """
    labels = ",".join([*CONTAINERS, promql.one_of("namespace", namespaces)])

    def over(name: str) -> str:
        return f"container_{name}{{{labels}}}[{max(round(seconds), 1)}s]"

    def ask(query: str) -> dict[ContainerKey, float]:
        values = {}
        for series in server.instant(query, end):
            if math.isfinite(series.value):
                names = (series.labels.get(label, "") for label in ContainerKey._fields)
                values[ContainerKey(*names)] = series.value
        return values

    cpu = ask(f"1000 * max {_BY} (rate({over('cpu_usage_seconds_total')}))")
    memory = ask(f"max {_BY} (max_over_time({over('memory_working_set_bytes')})) / {MIB}")
    throttled = ask(
        f"sum {_BY} (increase({over('cpu_cfs_throttled_periods_total')}))"
        f" / sum {_BY} (increase({over('cpu_cfs_periods_total')}))"
    )
    return {
        key: UsageReading(cpu.get(key), memory.get(key), throttled.get(key), peak_is_sampled=True)
        for key in cpu | memory
    }
