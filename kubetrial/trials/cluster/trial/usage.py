"""Measuring what the application uses during one attempt, from its patch to the end of the load.

A thread follows the trial's pods, counts them, and samples each container in the best way that is
allowed. Nothing here fails a trial: what cannot be measured is left unknown.
"""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from kubetrial.errors import KubetrialError
from kubetrial.files.templates import RenderedTrial, Window
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.labels import attempt_of
from kubetrial.kube.rollout import RolloutWatcher
from kubetrial.kube.status import pods
from kubetrial.kube.usage import ContainerKey, UsageReading, cgroup, metrics_server, prometheus
from kubetrial.kube.usage.counters import Access, CounterSampler, status_of
from kubetrial.kube.usage.ephemeral import ImageUsers
from kubetrial.kube.usage.workloads import (
    Stay,
    container_usage,
    pod_count,
    received_bytes,
    startup_seconds,
    weighted_by_stay,
)
from kubetrial.spec.objects import Object, Ref, dig, lasting_containers
from kubetrial.spec.usage import ContainerUsage, TrialUsage, UsageSource
from kubetrial.trials.backend import AttemptInputs
from kubetrial.trials.cluster.setup import prometheus as built_in_prometheus

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.2
_METRICS_API_EVERY = 5.0
_PROMETHEUS_TIMEOUT = 10.0
_SLOW_START = 5.0  # seconds, after which a container is sampled to see what holds it up
_PODS_SAMPLED = 8  # at once, of each workload
_CLOCKS_AGREE = 2.0  # seconds; the API server's clock can only be read to the second


@dataclass
class _Workload:
    """Holds the pods, pod counts and start-up times seen of one workload so far."""

    ref: Ref
    token: str | None = None
    """The attempt that is stamped on the trial's pods."""
    is_job: bool = False
    pods: dict[str, Object] = field(default_factory=dict)
    """The trial's pods as last seen, by name."""
    counts: list[tuple[float, int]] = field(default_factory=list)
    startups: dict[str, float] = field(default_factory=dict)
    oom_killed: set[str] = field(default_factory=set)
    stays: dict[str, Stay] = field(default_factory=dict)
    """By the pod's name. A Job's pods have none."""

    def note_placed_pods(self, current: list[Object], *, loading: bool) -> None:
        """Notes their number and their stays. One from before the load serves from the start."""
        now = time.time()
        placed = {pod["metadata"]["name"]: pod for pod in current if pod["spec"].get("nodeName")}
        if not self.counts or self.counts[-1][1] != len(placed):
            self.counts.append((now, len(placed)))
        for name, pod in placed.items():
            # A StatefulSet gives a new pod the name of one that has left.
            if name not in self.stays or self.stays[name].left_at < now:
                self.stays[name] = Stay(came_at=now, ready_at=math.inf) if loading else Stay()
            if pods.is_ready(pod):
                self.stays[name].ready_at = min(self.stays[name].ready_at, now)
        for name in self.stays.keys() - placed.keys():
            self.stays[name].left_at = min(self.stays[name].left_at, now)


def sized_job(trial: RenderedTrial) -> Ref | None:
    """If patches set the resources of the trial's own Job, the name to report its usage under."""
    patches = (patch for patch in trial.patches if patch.for_job)
    sizing = (patch.target for patch in patches if "resources" in str(patch.data))
    return next((target.named(target.name or "job") for target in sizing), None)


def _without_growth(reading: UsageReading) -> UsageReading:
    return replace(reading, memory_growth_mib_per_minute=None, memory_creep_mib_per_minute=None)


class UsageRecorder:
    """Records the usage, the number and the start-up time of a trial's pods."""

    def __init__(self, attempt: AttemptInputs, cache: ClusterCache, users: ImageUsers) -> None:
        self._attempt, self._cache, self._spec = attempt, cache, attempt.experiment.trial.usage
        self._api = cache.api.but(timeout=0)
        self._access = Access(self._spec.sources, self._spec.image, users)
        self._workloads: dict[Ref, _Workload] = {}
        self._samplers: dict[str, CounterSampler] = {}
        """By container ID, which a restart changes."""
        self._running_since: dict[str, float] = {}
        self._points: dict[ContainerKey, set[metrics_server.Point]] = defaultdict(set)
        self._looking, self._finished = threading.Lock(), threading.Event()
        self._began, self._loading = time.time(), False
        self._fresh = True

    def start(self, rollouts: Mapping[Ref, RolloutWatcher], *, fresh: bool) -> None:
        """Begin to follow the workloads, each of which is reported under its key.

        Pods that are not `fresh` started with other settings, so their start-up time is unknown.
        """
        self._fresh = fresh
        self._workloads = {name: _Workload(r.ref, r.token) for name, r in rollouts.items()}
        self._began = time.time()
        if not rollouts and (name := sized_job(self._attempt.trial)):
            self._workloads = {name: _Workload(Ref.of(self._attempt.trial.job), is_job=True)}
            self._fresh = False  # a Job's pod is ready as soon as it runs
        if self._workloads:
            threading.Thread(target=self._follow, name="usage", daemon=True).start()

    def prepare_for_load(self) -> None:
        """Enter every container now, so that doing so is no part of what is measured."""
        self._loading = True
        self._look()
        CounterSampler.await_first_samples(list(self._samplers.values()))
        self._began = time.time()

    @property
    def startup_seconds(self) -> float | None:
        with self._looking:
            each = [s for seen in self._workloads.values() for s in seen.startups.values()]
        return max(each, default=None)

    def memory_is_climbing(self, window: Window) -> bool:
        """Whether any container's memory still rose at the end of the window. Measuring goes on."""
        start, end = self._by_our_clock(window)
        with self._looking:
            return any(used.late_growth for used in self._containers(start, end))

    def finish(self, window: Window | None) -> TrialUsage:
        """Stop, and sum up the window. A trial that failed has none, and is summed up to now."""
        if window and self._samplers and self._attempt.experiment.trial.load:
            # Only a sample from after the load's end shows whether the load reached the pods.
            _, end = self._by_our_clock(window)
            time.sleep(max(end + cgroup.TIME_ROUNDING - time.time(), 0))
        self._look()
        with self._looking:
            self._finished.set()
        CounterSampler.finish(self._samplers.values())
        if not self._workloads:
            return TrialUsage()
        start, end = self._by_our_clock(window) if window else (self._began, time.time())
        counted = {ref: seen.counts for ref, seen in self._workloads.items() if seen.counts}
        return TrialUsage(
            tuple(self._containers(start, end)),
            tuple(pod_count(ref, counts, start, end) for ref, counts in counted.items() if window),
            self.startup_seconds,
        )

    def _follow(self) -> None:
        asked_at = 0.0
        while not (self._finished.wait(_LOOK_EVERY) or self._api.stop.is_set()):
            self._look()
            if self._loading and time.monotonic() - asked_at >= _METRICS_API_EVERY:
                asked_at = time.monotonic()
                self._ask_metrics_api()

    def _look(self) -> None:
        with self._looking:
            try:
                for seen in () if self._finished.is_set() else self._workloads.values():
                    self._look_at(seen)
            except KubetrialError as error:
                log.debug("cannot see the pods whose usage is measured: %s", error)

    def _look_at(self, seen: _Workload) -> None:
        obj = self._cache.one(seen.ref)
        current = [
            pod
            for pod in (self._cache.pods_of(obj) if obj else ())
            if attempt_of(pod) == seen.token
            and not (pods.is_leaving(pod) or (pods.is_over(pod) and not seen.is_job))
        ]
        if not seen.is_job:
            seen.note_placed_pods(current, loading=self._loading)
        for index, pod in enumerate(sorted(current, key=pods.created)):
            name = pod["metadata"]["name"]
            seen.pods[name] = pod
            seen.oom_killed |= {c.container for c in pods.crashes(pod) if c.out_of_memory}
            if self._fresh and (seconds := startup_seconds(pod)) is not None:
                seen.startups.setdefault(name, seconds)
            if index < _PODS_SAMPLED:
                for container in lasting_containers(pod["spec"]):
                    self._sample_when_due(pod, container)

    def _sample_when_due(self, pod: Object, container: Object) -> None:
        status, now = status_of(pod, container), time.monotonic()
        identity = status.get("containerID")
        if not identity or identity in self._samplers or not dig(status, "state", "running"):
            return
        slow = now - self._running_since.setdefault(identity, now) >= _SLOW_START
        if status.get("ready") or slow or self._loading:
            self._samplers[identity] = CounterSampler(self._api, pod, container, self._access)

    def _ask_metrics_api(self) -> None:
        with self._looking:
            lacking = {s.key.namespace for s in self._samplers.values() if not s.samples}
        for namespace in lacking if "metrics-server" in self._spec.sources else ():
            try:
                found = metrics_server.points(self._api, namespace)
            except KubetrialError:  # the attempt is ending
                return
            with self._looking:
                for key, point in () if self._finished.is_set() else found.items():
                    self._points[key].add(point)

    def _containers(self, start: float, end: float) -> list[ContainerUsage]:
        by_source: dict[UsageSource, dict[ContainerKey, UsageReading]] = defaultdict(dict)
        for sampler in self._samplers.values():
            if sampler.source and sampler.samples:
                ready_at = self._stay_of(sampler.key).ready_at
                reading = cgroup.summarize(list(sampler.samples), start, end, ready_at)
                by_source[sampler.source][sampler.key] = reading
        if any(not sampler.samples for sampler in self._samplers.values()):
            by_source["prometheus"] = self._from_prometheus(start, end)
            for key, points in self._points.items():
                times = (start, end, self._stay_of(key).ready_at)
                shifted = (moment + self._clock_offset for moment in times)
                by_source["metrics-server"][key] = metrics_server.summarize(points, *shifted)
        found = []
        for ref, seen in self._workloads.items():
            for pod in list(seen.pods.values())[:1]:
                for container in lasting_containers(pod["spec"]):
                    keys = [ContainerKey.of(p, container["name"]) for p in seen.pods.values()]
                    source = next((s for s, r in by_source.items() if r.keys() & keys), None)
                    known = by_source[source] if source else {}
                    readings = [known[key] for key in keys if key in known]
                    if source != "prometheus":  # whose rates are over the whole window
                        stays = [self._stay_of(key) for key in keys if key in known]
                        readings = weighted_by_stay(readings, stays, start, end)
                    if seen.is_job:  # its memory may well climb until its work is done
                        readings = [_without_growth(reading) for reading in readings]
                    killed = container["name"] in seen.oom_killed
                    usage = container_usage(ref, container, readings, source, oom_killed=killed)
                    received = received_bytes(list(seen.pods.values()), readings, end - start)
                    usage = usage.model_copy(update={"received_bytes": received})
                    log.debug("trial %d used %r", self._attempt.number, usage)
                    found.append(usage)
        return found

    def _stay_of(self, key: ContainerKey) -> Stay:
        for seen in self._workloads.values():
            if seen.ref.namespace == key.namespace and key.pod in seen.stays:
                return seen.stays[key.pod]
        return Stay()

    def _from_prometheus(self, start: float, end: float) -> dict[ContainerKey, UsageReading]:
        experiment, trial = self._attempt.experiment, self._attempt.trial
        url = self._spec.prometheus_url
        built_in = any(task.builtin_prometheus for task in experiment.trial.setup_tasks)
        if not url and built_in and built_in_prometheus.needs_cadvisor(experiment):
            url = built_in_prometheus.address(trial.target_namespace)
        if not url or "prometheus" not in self._spec.sources:
            return {}
        homes = (trial.namespace, trial.target_namespace)
        namespaces = {seen.ref.namespace for seen in self._workloads.values()}
        try:
            server = prometheus.connect(
                self._api,
                url,
                with_credentials=False,
                namespaces=homes,
                timeout=_PROMETHEUS_TIMEOUT,
            )
            return prometheus.read(server, namespaces, end - start, end + self._clock_offset)
        except KubetrialError as error:
            log.debug("no usage from Prometheus: %s", error)
            return {}

    def _by_our_clock(self, window: Window) -> tuple[float, float]:
        offset = self._clock_offset
        return window.start.timestamp() - offset, window.end.timestamp() - offset

    @cached_property
    def _clock_offset(self) -> float:
        """How far the cluster's clock, by which windows are given, is ahead of ours."""
        try:
            offset = self._api.clock().timestamp() + 0.5 - time.time()
        except KubetrialError:
            return 0
        return offset if abs(offset) > _CLOCKS_AGREE else 0
