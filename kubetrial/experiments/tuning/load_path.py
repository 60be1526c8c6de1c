"""Finds how load can reach a workload that serves no HTTP: a data store, or a queue's worker.

A data store runs as its own clone, behind a clone of the application that uses it, and that
application gets the requests. A worker takes its jobs from the clone of its queue. Where neither
is possible, the error says what is missing.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache

from kubetrial.errors import InfrastructureFault, InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.streams import CommandFailed
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import OWNER
from kubetrial.kube.status.workloads import desired_pods
from kubetrial.loads.queue import FEWEST_QUEUED, Queue
from kubetrial.loads.replay.source import ReplaySource
from kubetrial.spec.objects import Object, Ref, labels_of
from kubetrial.spec.sandbox import Clone, Sandbox
from kubetrial.trials.cluster.copies.labels import selecting
from kubetrial.trials.cluster.copies.network import host_names, target_port
from kubetrial.trials.cluster.sandbox.cloners import cloner_for
from kubetrial.trials.cluster.sandbox.clones import CannotClone, CloneSource
from kubetrial.trials.cluster.sandbox.data import run_in_server
from kubetrial.trials.cluster.sandbox.settings import PodSettings
from kubetrial.workloads.containers import main_container
from kubetrial.workloads.dependencies import live_connections, sandbox_for
from kubetrial.workloads.discovery import Workload, discover
from kubetrial.workloads.endpoint import endpoint_of
from kubetrial.workloads.options import (
    REPLAY_OPTIONS,
    REQUEST_OPTIONS,
    SCRIPT_OPTIONS,
    WorkloadOptions,
)
from kubetrial.workloads.saved_options import SavedOptions, given_in, overlaid

_FOR_THE_LOAD = {*SCRIPT_OPTIONS, *REPLAY_OPTIONS, *REQUEST_OPTIONS}
_FOR_THE_LOAD |= {"header", "rate", "env", "duration", "service", "load_image"}
_FOR_THE_SANDBOX = {"clone", "allow", "stand_in", "block", "empty_volume"}
_MOST_APPLICATIONS = 5
_COUNTING_TIMEOUT = 30


@dataclass(frozen=True)
class LoadPath:
    """What stands between the load and the workload. For one that serves HTTP, nothing does."""

    application: Workload | None = None
    """For a data store, the workload whose clone gets the requests."""
    queue: Queue | None = None
    """For a worker, where its jobs come from."""

    def entrance(
        self, workload: Workload, options: WorkloadOptions
    ) -> tuple[Workload, WorkloadOptions]:
        """The workload to which requests go, and the options as they apply to that one."""
        if self.application is None:
            return workload, options
        return self.application, replace(options, container=None)


DIRECT = LoadPath()


def find_load_path(
    api: Api, workload: Workload, options: WorkloadOptions, saved: SavedOptions
) -> tuple[LoadPath, WorkloadOptions]:
    """The path to a copy, and the options with whatever that path adds to them."""
    store = _data_store(api, workload)
    if store and not (options.job or options.load_image):
        return _behind_application(api, workload, store, options, saved)
    main = main_container(workload, options.container)
    sends_requests = options.service or (options.load_options and not options.job)
    if store or sends_requests or endpoint_of(workload, main, options):
        return DIRECT, options
    return LoadPath(queue=_queue_of(api, workload, options)), options


def _data_store(api: Api, workload: Workload) -> CloneSource | None:
    """The workload as a cloner sees it, if it is a server that one can copy."""
    if not any(map(cloner_for, workload.template["spec"]["containers"])):
        return None
    for service in workload.services:
        with suppress(CannotClone):
            source = CloneSource.read(api, Ref.of(service))
            if source.server and source.ref == workload.ref:
                return source
    return None


def _behind_application(
    api: Api, workload: Workload, store: CloneSource, options: WorkloadOptions, saved: SavedOptions
) -> tuple[LoadPath, WorkloadOptions]:
    """The first application that has a load: the one given, its saved one, or its own log."""
    assert store.server
    problems = []
    for application in _clients(api, workload, options.service):
        own = saved.of(application) or {}
        inherited = {name: own[name] for name in own.keys() & (_FOR_THE_LOAD | _FOR_THE_SANDBOX)}
        loaded = overlaid(overlaid(WorkloadOptions(), inherited), given_in(options))
        for_application = replace(loaded, container=None)
        endpoint = endpoint_of(application, main_container(application, None), for_application)
        if endpoint is None or not endpoint.exists:
            continue
        if not options.service and _is_seen_not_to_use(api, application, store):
            name = application.ref.name
            problems.append(f"{name} has no connection to it, so only --service would choose it")
            continue
        if loaded.replays and not loaded.replay:
            try:
                ReplaySource(api, application, for_application).replay(may_write=True, earlier=None)
            except InputError:
                problems.append(f"{application.ref.name} has no access log to replay")
                continue
        clones = dict.fromkeys([*loaded.clone, Ref.of(store.service).name, endpoint.name])
        # Only the server is in its clone, so no sidecar's use is measured.
        tuned = replace(loaded, clone=tuple(clones), container=store.server.container["name"])
        return LoadPath(application=application), tuned

    if problems:
        why = f"no application that uses it has a load ({'; '.join(problems)})"
        way = "give an application's load with --k6, --replay or --path, or give"
    elif options.service:
        why, way = f"Service {options.service} leads to no application", "name another, or give"
    else:
        why, way = "no HTTP application of its namespace names it in its settings", "give"
    raise InputError(
        f"{workload.ref} is a {store.server.cloner.name} server, and {why}; {way} a Job that "
        "queries it and prints p95_ms=NUMBER with --job"
    )


def _clients(api: Api, store: Workload, service_name: str | None) -> Iterator[Workload]:
    """The workload behind that Service, or else those that have a Service and name the store."""
    namespace, get = store.ref.namespace, cache(api.get)
    services = api.find(Ref("v1", "Service", namespace))
    if service_name:
        services = [s for s in services if Ref.of(s).name == service_name.partition(":")[0]]
    count = 0
    for kind in ("Deployment", "StatefulSet"):
        for obj in api.find_if_allowed(Ref("apps/v1", kind, namespace)) or ():
            template = obj["spec"]["template"]
            if OWNER in labels_of(obj) or Ref.of(obj) == store.ref or not desired_pods(obj):
                continue
            if not any(selecting(labels_of(template), services)):
                continue
            if service_name or _names(store, template["spec"], get):
                yield discover(api, Ref.of(obj))
                if (count := count + 1) == _MOST_APPLICATIONS:
                    return


def _names(store: Workload, pod_spec: Object, get: Callable[[Ref], Object | None]) -> bool:
    """Whether the pod's settings lead to one of the store's Services, or to a pod behind one."""
    namespace = store.ref.namespace
    hosts = {host for s in store.services for host in host_names(Ref.of(s).name, namespace)}
    for destination, _ in PodSettings.read(pod_spec, namespace, get).mentions():
        if hosts & {destination.host, destination.host.partition(".")[2]}:
            return True
    return False


def _is_seen_not_to_use(api: Api, application: Workload, store: CloneSource) -> bool:
    """Applications often share a Secret, and so have the addresses of servers that others use."""
    assert store.server
    connections = live_connections(api, application.pod) if application.pod else None
    if connections is None:
        return False
    ports = {store.server.port, *(port["port"] for port in store.service["spec"].get("ports", ()))}
    return not any(connection.port in ports for connection in connections)


def _queue_of(api: Api, workload: Workload, options: WorkloadOptions) -> Queue | None:
    """The worker's queue. With no `--job`, it must hold enough jobs to be the load."""
    sandbox = sandbox_for(api, workload, options.sandbox())
    sources = [_source_of(api, clone, workload) for clone in sandbox.clone if clone.cloner]
    brokers = [source for source in sources if source.server and source.server.cloner.queued]
    if not brokers:
        return None
    waiting = {broker.ref: _jobs_waiting(api, broker, workload) for broker in brokers}
    broker = max(brokers, key=lambda broker: waiting[broker.ref] or 0)
    queue = _as_queue(broker, workload, sandbox)
    if options.job:
        return queue

    count = waiting[broker.ref]
    if sandbox.allow:
        problem = f"with --allow the clone of {queue.host} starts empty"
    elif count is None:
        problem = f"the jobs in {queue.host} could not be counted"
    elif count < FEWEST_QUEUED:
        problem = f"{count} jobs are waiting in {queue.host}, where a trial needs {FEWEST_QUEUED}"
    else:
        return queue
    raise InputError(
        f"{workload.ref} serves no HTTP, so its load would be the jobs in its queue, but "
        f"{problem}; give a Job that enqueues some with --job"
    )


def _source_of(api: Api, clone: Clone, workload: Workload) -> CloneSource:
    service = Ref("v1", "Service", clone.namespace or workload.ref.namespace, clone.service)
    return CloneSource.read(api, service, clone.cloner)


def _as_queue(broker: CloneSource, workload: Workload, sandbox: Sandbox) -> Queue:
    assert broker.server
    service = Ref.of(broker.service)
    is_near = service.namespace == workload.ref.namespace
    port = broker.server.port
    for served in broker.service["spec"].get("ports", ()):
        if target_port(served, broker.pod["spec"]) == broker.server.port:
            port = served["port"]
    host = service.name if is_near else f"{service.name}.{service.namespace}"
    return Queue(host, port, sandbox.image)


def _jobs_waiting(api: Api, broker: CloneSource, workload: Workload) -> int | None:
    """In the live queue, which is only read. None if it cannot be asked."""
    assert broker.server
    service = Ref.of(broker.service)
    settings = PodSettings.read(workload.template["spec"], workload.ref.namespace, api.get)
    logins = settings.logins(host_names(service.name, service.namespace))
    with suppress(ApiError, CommandFailed, InfrastructureFault, ValueError):
        script = broker.server.cloner.queued
        with closing(run_in_server(api, broker, script, logins, timeout=_COUNTING_TIMEOUT)) as run:
            return int(run.text())
    return None
