"""Gets a workload's replay: from the files that the user names, or else from its pods' logs."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import pods_in, pods_of
from kubetrial.kube.usage import counters
from kubetrial.loads.model import SECONDS_WITH_HPA
from kubetrial.loads.replay.destination import Destination, host_name, only_for, without_outgoing
from kubetrial.loads.replay.load import plan_in
from kubetrial.loads.replay.logs import entries_in_files, entries_of_pods
from kubetrial.loads.replay.openapi import OpenApi
from kubetrial.loads.replay.planner import FEWEST_REQUESTS, Plan, plan_replay
from kubetrial.loads.replay.traffic import Traffic, summarize
from kubetrial.search.likeness import Likeness
from kubetrial.spec.logged_traffic import LoggedTraffic
from kubetrial.spec.objects import Object, Ref, dig, lasting_containers
from kubetrial.store import ExperimentPhase, ExperimentRecord
from kubetrial.workloads.containers import main_container
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.endpoint import endpoint_of
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.production import Production

_SAME_RATE = 0.25
"""A log whose busiest rate is within this share of an earlier one's calls for no new round."""
_REQUESTS_TO_SAMPLE, _LONGEST_SAMPLE, _PODS_SAMPLED = 50, 10, 5
_LATELY = 60
_BUSY_PERCENTILE = 95
"""That of the CPU which `Production` has from Prometheus."""


@dataclass(frozen=True)
class Replay:
    """What each trial sends, and the traffic that it stands for."""

    plan: Plan
    traffic: Traffic | None = None
    """The whole log. None if a run is resumed whose pods no longer have their logs."""
    container: str = ""
    cpu_ms_per_request: float | None = None
    """What that container of the live pods takes."""

    @property
    def logged(self) -> LoggedTraffic:
        live = {"container": self.container, "cpu_ms_per_request": self.cpu_ms_per_request}
        return self.plan.logged.model_copy(update=live)

    @property
    def account(self) -> str:
        """A sentence on the log: its length, and which of its lines were used."""
        minutes = math.ceil(self.plan.logged.seconds / 60)
        length = f"{minutes} min" if minutes < 120 else f"{minutes / 60:,.0f} hours"
        return f"Of a log of {length}, {self.plan.account}."

    @property
    def warnings(self) -> list[str]:
        """What is known to be missing before any request is sent."""
        likeness = Likeness.expected(self.plan.logged)
        warnings = [f"{gap[0].lower()}{gap[1:-1]}" for gap in likeness.gaps]
        if not likeness.is_enough:
            warnings.append(
                f"no answer will be proven, as the replay can send only {likeness.shares}"
            )
        return warnings


class ReplaySource:
    """Reads what a workload's replay is made from. It changes nothing."""

    def __init__(self, api: Api, workload: Workload, options: WorkloadOptions) -> None:
        self._api, self._workload, self._options = api, workload, options
        self._main = main_container(workload, options.container)["name"]
        self._openapi = OpenApi.read(options.openapi) if options.openapi else None
        listed = api.find_if_allowed(pods_in(workload.ref.namespace)) or []
        self._pods = sorted(pods_of(workload.workload, listed), key=pods.created)
        if workload.ref.kind == "DaemonSet":  # whose copy is one pod
            self._pods = self._pods[:1]

    def replay(self, *, may_write: bool, earlier: ExperimentRecord | None) -> Replay:
        """`earlier` is the experiment's last round.

        Pods' logs grow, and a load that differs starts a new round. So that round's plan is kept
        while the round is unfinished, or while the traffic is much the same.
        """
        options = self._options
        seconds = options.duration or (SECONDS_WITH_HPA if self._workload.autoscaler else None)
        basis = "" if options.replay else self._basis(seconds, may_write)
        kept = plan_in(earlier.definition.resources) if earlier and basis else None
        if kept and kept.basis != basis:
            kept = None
        has_ended = earlier and earlier.phase in (ExperimentPhase.COMPLETED, ExperimentPhase.FAILED)
        try:
            traffic = self._from_files() if options.replay else self._from_pods()
            plan = plan_replay(
                traffic,
                seconds=seconds,
                may_write=may_write,
                api=self._openapi,
                variables=options.variables,
            )
        except InputError:
            if kept and not has_ended:
                return Replay(kept, container=self._main)
            raise
        if not (kept and (not has_ended or is_much_like(plan, kept))):
            kept = plan.model_copy(update={"basis": basis})
        return Replay(kept, traffic, self._main)

    def with_live_cpu(self, replay: Replay, production: Production) -> Replay:
        """The replay, with what the live pods take for a request. This may take 10 s."""
        if replay.traffic is None:
            return replay
        milliseconds = self._cpu_ms_per_request(replay.traffic, production)
        return replace(replay, cpu_ms_per_request=milliseconds)

    def _basis(self, seconds: int | None, may_write: bool) -> str:
        described = self._openapi.document if self._openapi else None
        content = json.dumps([self._main, seconds, may_write, described])
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    def _from_files(self) -> Traffic:
        entries = only_for(self._destination(), entries_in_files(self._options.replay))
        return summarize(entries, self._probe_paths(), self._templates())

    def _from_pods(self) -> Traffic:
        """The main container's log, or else that of a sidecar such as a proxy."""
        spec = (self._workload.pod or self._workload.template)["spec"]
        names = [self._main, *(container["name"] for container in lasting_containers(spec))]
        accounts = []
        for name in dict.fromkeys(names):
            entries = entries_of_pods(self._api, self._pods, name)
            if name != self._main:
                entries = without_outgoing(self._destination(), entries)
            traffic = summarize(entries, self._probe_paths(), self._templates())
            if traffic.requests >= FEWEST_REQUESTS:
                return traffic
            accounts.append(traffic.account)
        raise InputError(
            f"no load was given, and the pods of {self._workload.ref} have no access log with "
            f"{FEWEST_REQUESTS} requests or more ({accounts[0]}); give a proxy's log with "
            "--replay FILE, have the application log its requests, give a script with --k6 or "
            "--locust, or one request with --path"
        )

    def _templates(self) -> list[str]:
        return self._openapi.templates if self._openapi else []

    def _probe_paths(self) -> set[str]:
        paths = set()
        for container in lasting_containers(self._workload.template["spec"]):
            for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
                path = dig(container, kind, "httpGet", "path", default="")
                paths.add("/" + path.partition("?")[0].removeprefix("/"))
        return paths

    def _destination(self) -> Destination:
        workload = self._workload
        services = [service["metadata"]["name"] for service in workload.services]
        ports = [port for each in workload.services for port in dig(each, "spec", "ports") or ()]
        ingress = Ref("networking.k8s.io/v1", "Ingress", workload.ref.namespace)
        hosts = set(_hosts_of(self._api.find_if_allowed(ingress) or [], services))
        for header in self._options.header:
            name, _, value = header.partition(":")
            if name.lower() == "host":
                hosts = {host_name(value.strip())}
        return Destination(
            workload.ref.namespace,
            services or [workload.ref.name],
            [port["name"] for port in ports if "name" in port],
            hosts,
        )

    def _cpu_ms_per_request(self, traffic: Traffic, production: Production) -> float | None:
        """The live pods' CPU over their rate: now if the log reaches to now, or else when busy."""
        now = int(self._api.clock().timestamp())
        rate = traffic.rate_between(now - _LATELY, now)
        if rate * _LONGEST_SAMPLE >= _REQUESTS_TO_SAMPLE / 5:
            seconds = min(max(_REQUESTS_TO_SAMPLE / rate, 2), _LONGEST_SAMPLE)
            readings = counters.sample(self._api, self._pods[:_PODS_SAMPLED], seconds)
            used = [
                each.cpu_millicores for k, each in readings.items() if k.container == self._main
            ]
            known = [millicores for millicores in used if millicores is not None]
            if known:
                return round(fmean(known) * len(self._pods) / rate, 2)
        if production.source == "prometheus":
            busy_rate = np.percentile([*traffic.per_minute().values()], _BUSY_PERCENTILE) / 60
            if millicores := production.total_cpu_millicores.get(self._main):
                return round(float(millicores / busy_rate), 2)
        return None


def can_replay(workload: Workload, options: WorkloadOptions) -> bool:
    """Whether no other load is asked for, and the workload has a port to which to send requests."""
    if not options.replays or workload.ref.kind in BATCH_KINDS:
        return False
    return endpoint_of(workload, main_container(workload, options.container), options) is not None


def is_much_like(plan: Plan, earlier: Plan) -> bool:
    """Whether it has about the same rate, and no route that is new."""
    routes, earlier_routes = ({r.name for r in each.logged.routes} for each in (plan, earlier))
    return abs(plan.rate - earlier.rate) <= _SAME_RATE * earlier.rate and routes <= earlier_routes


def _hosts_of(ingresses: Sequence[Object], services: Sequence[str]) -> Iterator[str]:
    for ingress in ingresses:
        for rule in dig(ingress, "spec", "rules", default=()):
            paths = dig(rule, "http", "paths", default=())
            backends = {dig(path, "backend", "service", "name") for path in paths}
            if rule.get("host") and backends.intersection(services):
                yield rule["host"]
