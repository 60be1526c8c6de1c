"""Reading latency and errors from the series and the logs that teams have."""

import json
from contextlib import closing

import pytest

from kubetrial.delivery.canary import series
from kubetrial.delivery.canary.options import CanaryOptions
from kubetrial.delivery.canary.sources import (
    LogPosition,
    UsersQueries,
    UsualSeries,
    metrics_addresses,
    scraped_series,
    tally_of_lines,
)
from kubetrial.delivery.canary.traffic import Tally
from kubetrial.errors import InputError
from kubetrial.metrics import fetch
from kubetrial.metrics.prometheus import Prometheus
from kubetrial.metrics.remote import Advice, JsonServer, parse_url
from kubetrial.waiting import Stop
from tests.metrics.support import Stub
from tests.metrics.test_prometheus_live import job, prometheus
from tests.support.kube import eventually


def histogram(name, scale, *groups):
    """Each group is its labels, and how many of its requests took 20 ms and how many 200 ms."""
    lines = [f"# TYPE {name} histogram"]
    for labels, quick, slow in groups:
        for bound, count in ((25 / scale, quick), (250 / scale, quick + slow)):
            lines.append(f'{name}_bucket{{{labels},le="{bound}"}} {count}')
        lines.append(f'{name}_bucket{{{labels},le="+Inf"}} {quick + slow}')
        lines.append(f"{name}_sum{{{labels}}} {(20 * quick + 200 * slow) / scale}")
        lines.append(f"{name}_count{{{labels}}} {quick + slow}")
    return "\n".join(lines) + "\n"


EXPORTS = {
    "Istio": histogram(
        "istio_request_duration_milliseconds",
        1,
        ('reporter="destination",response_code="200",grpc_response_status="0"', 90, 8),
        ('reporter="destination",response_code="200",grpc_response_status="14"', 0, 2),
        ('reporter="source",response_code="503"', 0, 500),
    ),
    "Linkerd": histogram(
        "response_latency_ms",
        1,
        ('direction="inbound",status_code="200"', 90, 8),
        ('direction="inbound",status_code="502"', 0, 2),
        ('direction="inbound",status_code="200",authz_name="probe"', 500, 0),
        ('direction="outbound",status_code="200"', 0, 500),
    ),
    "OpenTelemetry": histogram(
        "http_server_request_duration_seconds",
        1000,
        ('http_route="/a",http_response_status_code="404"', 90, 8),
        ('http_route="/a",http_response_status_code="429"', 0, 2),
        ('http_route="/ready",http_response_status_code="200"', 500, 0),
    ),
    "Micrometer": histogram(
        "http_server_requests_seconds",
        1000,
        ('uri="/a/{id}",status="200"', 90, 8),
        ('uri="/a/{id}",status="500"', 0, 2),
        ('uri="/ready",status="200"', 500, 0),
    )
    + 'http_server_requests_seconds_max{uri="/a/{id}",status="200"} 9\n',
}


@pytest.mark.parametrize("title", EXPORTS)
def test_the_usual_series_count_what_the_pod_served_to_users(title):
    samples = scraped_series(f"other_total 5\n{EXPORTS[title]}")

    convention = series.convention_of(samples)
    tally = series.tally_of(samples, convention, {"/ready"})

    assert (convention.title, tally.requests, tally.failed) == (title, 100, 2)
    assert tally.figure("mean_ms") == pytest.approx(38)
    assert tally.figure("p95_ms") == pytest.approx(137.5)


@pytest.mark.service
def test_a_real_prometheus_gives_each_pods_own_counts_by_any_usual_label(tmp_path):
    def labelled(text, label):
        return "".join(line.replace("{", f"{{{label},", 1) for line in text.splitlines(True)[1:])

    exposed = labelled(EXPORTS["Istio"], 'pod="control"')
    exposed += labelled(EXPORTS["Istio"].replace('"14"', '"5"'), 'kubernetes_pod_name="candidate"')
    exposed += labelled(EXPORTS["Istio"], 'pod="a-live-pod"')
    exposed += histogram("job_seconds", 1000, ('pod="control"', 9, 1), ('pod="candidate"', 20, 0))
    exposed += 'jobs_failed_total{pod="candidate"} 3\n'
    pods = [{"metadata": {"name": name}} for name in ("control", "candidate")]

    with (
        closing(Stub((200, exposed, {"Content-Type": "text/plain"}))) as target,
        prometheus(tmp_path, job("pods", target.address)) as address,
    ):
        url, advice = parse_url(f"http://{address}"), Advice("", "", "")
        server = Prometheus(JsonServer.of("Prometheus", url, {}, fetch, Stop(), 30, advice))
        eventually(lambda: server.instant("up == 1"), every=0.5)
        usual = UsualSeries(server, ()).read(*pods)
        queries = ('job_seconds_bucket{pod="$pod"}', 'jobs_failed_total{pod="$pod"}')
        own = UsersQueries(server, *queries).read(*pods)
        with pytest.raises(InputError, match="no label `le`"):
            UsersQueries(server, 'job_seconds_sum{pod="$pod"}', None).read(*pods)

    assert usual.title == "the Istio series in Prometheus"
    assert [(side.requests, side.failed) for side in usual.window] == [(100, 2), (100, 0)]
    assert [(side.requests, side.failed) for side in own.window] == [(10, 0), (20, 3)]
    assert own.window.control.figure("p95_ms") == pytest.approx(137.5)


def test_micrometer_without_a_histogram_gives_only_the_mean():
    text = "".join(
        line for line in EXPORTS["Micrometer"].splitlines(keepends=True) if "_bucket" not in line
    )
    samples = scraped_series(text)

    tally = series.tally_of(samples, series.convention_of(samples), {"/ready"})

    assert (tally.figure("p95_ms"), tally.figure("mean_ms")) == (None, pytest.approx(38))


def test_a_web_page_is_not_taken_for_metrics():
    with pytest.raises(ValueError, match="not in Prometheus's format"):
        scraped_series("<html>Hello</html>")


def test_metrics_are_sought_where_the_pod_says_and_on_no_databases_port():
    ports = [
        {"name": "sql", "containerPort": 5432},
        {"name": "linkerd-admin", "containerPort": 4191},
    ]
    annotations = {"prometheus.io/port": "9102", "prometheus.io/path": "/stats"}
    pod = {"metadata": {"annotations": annotations}, "spec": {"containers": [{"ports": ports}]}}

    assert metrics_addresses(pod) == [(9102, "/stats"), (4191, "/metrics")]


def test_a_log_that_is_read_again_from_a_whole_second_counts_each_request_once():
    def line(time, url="/a", status=200):
        request = {"method": "GET", "url": url, "status": status, "duration_ms": 10}
        return f"2025-01-01T10:00:{time}Z {json.dumps(request)}\n"

    lines = [
        line("00.1"),
        line("01.2"),
        line("01.3", "/ready"),
        line("01.9", status=500),
        line("02.0"),
    ]
    position, served = LogPosition(), Tally()
    for count in (1, 2, 2, 4, 5):
        log = "".join(text for text in lines[:count] if text[:19] >= (position.since or "")[:19])
        served += tally_of_lines(position.advance(log + "2025-01-01T10:00:0"), {"/ready"})

    assert (served.requests, served.failed, served.figure("mean_ms")) == (4, 1, 10)
    assert served.figure("p95_ms") == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"length": "soon"}, "--for: 'soon' is not a duration"),
        ({"length": "nan"}, "--for must be from 10s to 24h"),
        ({"length": "25h"}, "--for must be from 10s to 24h"),
        ({"max_slowdown": -1}, "--max-slowdown must be 0 or more"),
        ({"latency_query": 'a_bucket{pod=""}'}, "put it in single quotes"),
        ({"latency_query": 'rate(a_bucket{pod="$pod"}[1m])'}, r"drop rate\(\)"),
        ({"errors_query": 'a{pod="$pod"}'}, "goes with --latency-query"),
    ],
)
def test_bad_options_are_refused(options, problem):
    with pytest.raises(InputError, match=problem):
        CanaryOptions(**options)
