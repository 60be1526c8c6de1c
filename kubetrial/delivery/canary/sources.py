"""Where the two pods' latency and errors come from: their own metrics, their logs, or Prometheus.

Which of these a team has shows only once requests arrive. So `TrafficReader` asks every source, in
a thread of its own, until one has latencies. A slow source therefore never holds up the guard.
"""

import logging
import math
import re
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from prometheus_client.parser import text_string_to_metric_families

from kubetrial.delivery.canary import series
from kubetrial.delivery.canary.options import POD_PLACEHOLDER
from kubetrial.delivery.canary.traffic import Finding, Tally, Traffic, Window
from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.services import get_from_pod
from kubetrial.loads.replay.formats import LoggedRequest, parse_line
from kubetrial.metrics import Unreachable
from kubetrial.metrics.prometheus import Prometheus, Series, promql
from kubetrial.spec.objects import Object, annotations_of, dig, lasting_containers, parse_time
from kubetrial.trials.cluster.copies.network import target_port
from kubetrial.waiting import Stop

log = logging.getLogger(__name__)

PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
_POD_LABELS = ("pod", "kubernetes_pod_name", "k8s_pod_name", "pod_name")
_METRICS_PATHS = ("/metrics", "/actuator/prometheus")
_MESH_METRICS = {"http-envoy-prom": "/stats/prometheus", "linkerd-admin": "/metrics"}
"""By the name of a proxy's port."""
_MESH_PROXIES = ("istio-proxy", "linkerd-proxy")
_SCRAPE_TIMEOUT = 5
_MOST_LOG_BYTES = 16 * 2**20
_BUCKET_WIDTH = math.log(1.02)
_READ_EVERY, _RARELY_EVERY, _SEARCH_SECONDS = 2, 30, 180


class Totals(NamedTuple):
    """All that both pods have served, by one source's count."""

    window: Window
    title: str
    """Names the source, to follow `from`."""
    counts_errors: bool = True


class TrafficSource(Protocol):
    """Counts the requests that pods serve."""

    def read(self, control: Object, candidate: Object) -> Totals | None:
        """None if it knows nothing of these pods. Raises `KubetrialError` if it cannot be asked."""


class OwnMetrics:
    """Scrapes the pods through a port-forward, with no delay and no Prometheus."""

    def __init__(self, api: Api, port: int, path: str, probed: Collection[str]) -> None:
        self._api, self._port, self._path, self._probed = api, port, path, probed
        self._has_answered = self._is_absent = False

    def read(self, control: Object, candidate: Object) -> Totals | None:
        if self._is_absent:
            return None
        sides = [self._scrape(pod) for pod in (control, candidate)]
        return _totals(sides, self._probed, f"series at the pods' {self._path}")

    def _scrape(self, pod: Object) -> list[Series]:
        """An address that has never served metrics is asked only once, as it was only a guess."""
        try:
            reply = get_from_pod(self._api, pod, self._port, self._path, _SCRAPE_TIMEOUT)
            if reply.status != 200:
                raise Unreachable(f"status {reply.status}")
            samples = scraped_series(reply.body.decode(errors="replace"))
        except (Unreachable, ValueError) as error:
            self._is_absent = not self._has_answered
            raise KubetrialError(f"no metrics at :{self._port}{self._path}: {error}") from error
        self._has_answered = True
        return samples


def scraped_series(text: str) -> list[Series]:
    """Only the usual series are parsed, as a mesh's proxy has thousands of others."""
    names = tuple(convention.name for convention in series.CONVENTIONS)
    wanted = "".join(f"{line}\n" for line in text.splitlines() if line.startswith(names))
    if not wanted and "# TYPE " not in text:
        raise ValueError("the answer is not in Prometheus's format")
    samples = []
    for family in text_string_to_metric_families(wanted):
        for sample in family.samples:
            samples.append(Series(sample.labels | {"__name__": sample.name}, sample.value))
    return samples


def metrics_addresses(pod: Object) -> list[tuple[int, str]]:
    """The ports and paths at which the pod is likely to serve metrics, the likeliest first."""
    notes = annotations_of(pod)
    addresses = []
    if notes.get("prometheus.io/port", "").isdecimal():
        addresses.append((int(notes["prometheus.io/port"]), notes.get("prometheus.io/path", "")))
    http_ports = []
    for container in lasting_containers(pod["spec"]):
        for port in container.get("ports", ()):
            name = port.get("name", "")
            if name in _MESH_METRICS:
                addresses.append((port["containerPort"], _MESH_METRICS[name]))
            elif re.search("metrics|prom|management|^http$|^web$", name):
                http_ports.append(port["containerPort"])
        for request in _http_probes(container):
            named = {"port": 0, "targetPort": request["port"]}
            http_ports.append(target_port(named, pod["spec"]))
    for number in filter(None, http_ports):
        addresses += [(number, path) for path in _METRICS_PATHS]
    return list(dict.fromkeys((number, path or "/metrics") for number, path in addresses))


def probed_paths(pod_spec: Object) -> set[str]:
    """The paths that probes and scrapers ask for, but not `/`, which users do too."""
    paths = set(_METRICS_PATHS)
    for container in lasting_containers(pod_spec):
        for request in _http_probes(container):
            path = request.get("path", "/").partition("?")[0]
            paths.add(path)
            if path.startswith("/actuator/health/"):  # Micrometer counts its groups as one route
                paths.add("/actuator/health/**")
    return paths - {"/"}


def _http_probes(container: Object) -> list[Object]:
    return [request for kind in PROBES if (request := dig(container, kind, "httpGet"))]


class UsualSeries:
    """Asks Prometheus for the series that meshes and frameworks export."""

    def __init__(self, server: Prometheus, probed: Collection[str]) -> None:
        self._server, self._probed = server, probed

    def read(self, control: Object, candidate: Object) -> Totals | None:
        names = []
        for convention in series.CONVENTIONS:
            names += [f"{convention.name}_{part}" for part in ("bucket", "count", "sum")]
        sides = []
        for pod in (control, candidate):
            # A pod's name is random, so it needs no namespace or cluster to be told apart.
            of_pod = [promql.matcher(label, "=", pod["metadata"]["name"]) for label in _POD_LABELS]
            selectors = [f"{{{promql.one_of('__name__', names)},{label}}}" for label in of_pod]
            sides.append(self._server.instant(" or ".join(selectors)))
        return _totals(sides, self._probed, "series in Prometheus")


def _totals(sides: Sequence[list[Series]], probed: Collection[str], place: str) -> Totals | None:
    both = [*sides[0], *sides[1]]
    convention = series.convention_of(both)
    if convention is None:
        return None
    window = Window(*(series.tally_of(side, convention, probed) for side in sides))
    return Totals(window, f"the {convention.title} {place}", series.has_statuses(both, convention))


class UsersQueries:
    """Asks Prometheus for the user's own histogram in seconds, and counter of failures."""

    def __init__(self, server: Prometheus, latency: str, errors: str | None) -> None:
        self._server, self._latency, self._errors = server, latency, errors

    def read(self, control: Object, candidate: Object) -> Totals | None:
        window = Window(*(self.tally(pod["metadata"]["name"]) for pod in (control, candidate)))
        return Totals(window, "your queries", counts_errors=bool(self._errors))

    def tally(self, pod: str) -> Tally:
        at_most: dict[float, float] = defaultdict(float)
        for labels, value in self._ask(self._latency, pod):
            if "le" not in labels:
                raise InputError(
                    "--latency-query gives a series with no label `le`; give a histogram's "
                    f'counters, as in job_seconds_bucket{{pod="{POD_PLACEHOLDER}"}}'
                )
            at_most[float(labels["le"]) * 1000] += value
        failures = self._ask(self._errors, pod) if self._errors else []
        return Tally(
            requests=max(at_most.values(), default=0),
            failed=sum(value for _, value in failures),
            buckets=series.buckets_of(at_most),
        )

    def _ask(self, query: str, pod: str) -> list[Series]:
        answer = self._server.instant(query.replace(POD_PLACEHOLDER, pod))
        return [element for element in answer if math.isfinite(element.value)]


class LogPosition:
    """How far one log has been read. The kubelet starts only at whole seconds."""

    def __init__(self) -> None:
        self.since: str | None = None
        """The second of the last line that was read, from which to ask next."""
        self._lines_in_that_second = 0

    def advance(self, text: str) -> list[str]:
        """The whole lines that are new in the log from `since` on, which has timestamps."""
        lines = text.split("\n")[:-1]
        new_lines = lines[self._lines_in_that_second :]
        if new_lines:
            second = lines[-1][: len("2006-01-02T15:04:05")]
            self._lines_in_that_second = sum(line.startswith(second) for line in lines)
            self.since = parse_time(lines[-1].partition(" ")[0]).replace(microsecond=0).isoformat()
        return new_lines


class AccessLog:
    """Follows the log of one container of each pod. It keeps counts, and no URL."""

    def __init__(self, api: Api, container: str, probed: Collection[str]) -> None:
        self._api, self._container, self._probed = api, container, probed
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._positions: dict[str, LogPosition] = defaultdict(LogPosition)

    def read(self, control: Object, candidate: Object) -> Totals | None:
        for pod in (control, candidate):
            lines = self._new_lines(pod)
            self._tallies[pod["metadata"]["name"]] += tally_of_lines(lines, self._probed)
        window = Window(*(self._tallies[pod["metadata"]["name"]] for pod in (control, candidate)))
        if not (window.control.requests or window.candidate.requests):
            return None
        return Totals(window, f"the access log of container {self._container}")

    def _new_lines(self, pod: Object) -> list[str]:
        position = self._positions[pod["metadata"]["name"]]
        text = self._api.log(
            pod,
            self._container,
            timestamps="true",
            limitBytes=_MOST_LOG_BYTES,
            sinceTime=position.since,
        )
        return position.advance(text)


def tally_of_lines(lines: Sequence[str], probed: Collection[str]) -> Tally:
    requests = failed = timed = 0
    total_ms = 0.0
    buckets: dict[float, float] = defaultdict(float)
    for request in map(parse_line, lines):
        if not isinstance(request, LoggedRequest):
            continue
        if request.is_probe or request.target.partition("?")[0] in probed:
            continue
        requests += 1
        failed += request.status >= 500 or request.status in (0, 429)
        if request.seconds is not None:
            milliseconds = max(1000 * request.seconds, 0.01)
            step = math.ceil(math.log(milliseconds) / _BUCKET_WIDTH)
            buckets[math.exp(step * _BUCKET_WIDTH)] += 1
            buckets.setdefault(math.exp((step - 1) * _BUCKET_WIDTH), 0)  # its lower bound
            timed, total_ms = timed + 1, total_ms + milliseconds
    return Tally(requests, failed, timed, total_ms, buckets)


def usual_sources(api: Api, pod: Object, server: Prometheus | None) -> list[TrafficSource]:
    """Those that may know of such a pod. A proxy's log is not one, as it has outgoing calls."""
    probed = probed_paths(pod["spec"])
    sources: list[TrafficSource] = []
    for port, path in metrics_addresses(pod):
        sources.append(OwnMetrics(api, port, path, probed | {path}))
    for container in lasting_containers(pod["spec"]):
        if container["name"] not in _MESH_PROXIES:
            sources.append(AccessLog(api, container["name"], probed))
    if server:
        sources.append(UsualSeries(server, probed))
    return sources


class Served(NamedTuple):
    """What one source saw."""

    title: str
    traffic: Traffic
    last_read: float
    """When it last answered, in seconds since the epoch."""


class TrafficReader:
    """Reads the sources every few seconds, from its creation until `finish`."""

    def __init__(
        self, sources: Sequence[TrafficSource], pods: tuple[Object, Object], max_slowdown: float
    ) -> None:
        """`pods` are the control and the candidate."""
        self.worse: Finding | None = None
        """Set once the candidate is clearly worse than the control."""
        self._sources, self._pods, self._max_slowdown = list(sources), pods, max_slowdown
        self._served: dict[TrafficSource, Served] = {}
        self._stop = Stop()
        self._thread = threading.Thread(target=self._run, name="canary traffic", daemon=True)
        self._thread.start()

    @property
    def best(self) -> Served | None:
        """The source that can tell the most. Of equals, it is the one that was listed first."""

        def worth(served: Served) -> tuple[bool, bool, int]:
            traffic = served.traffic
            figures = traffic.figures(traffic.total.control)
            return traffic.total.requests > 0, traffic.has_latency, len(figures)

        answered = [self._served[source] for source in self._sources if source in self._served]
        return max(answered, key=worth, default=None)

    def finish(self) -> None:
        """It does not wait for a reading under way, which a starved pod may hold up for long."""
        self._stop.set()

    def _run(self) -> None:
        began = time.monotonic()
        with suppress(Stopped):
            while True:
                for source in self._sources:
                    self._stop.check()
                    self._read(source)
                self._settle_on_the_best()
                is_worthwhile = self.best or time.monotonic() - began < _SEARCH_SECONDS
                self._stop.sleep(_READ_EVERY if is_worthwhile else _RARELY_EVERY)

    def _read(self, source: TrafficSource) -> None:
        """The totals keep running, so a reading that fails is made up for by the next."""
        try:
            totals = source.read(*self._pods)
        except (KubetrialError, ValueError) as error:
            log.debug("cannot read the canary's traffic: %s", error)
            return
        self._stop.check()  # what is judged must not change afterwards
        if totals is None:
            return
        earlier = self._served.get(source)
        if earlier and earlier.title == totals.title:
            traffic = earlier.traffic
        else:
            traffic = Traffic(self._max_slowdown, counts_errors=totals.counts_errors)
        traffic.record(totals.window)
        self._served[source] = Served(totals.title, traffic, time.time())
        self.worse = self.worse or traffic.clearly_worse()

    def _settle_on_the_best(self) -> None:
        """Once a source has shown all that any could, the others are no longer asked."""
        for source, served in self._served.items():
            traffic = served.traffic
            is_complete = len(traffic.figures(traffic.total.control)) == 3
            if source in self._sources and is_complete and traffic.total.requests >= 100:
                self._sources = [source]
