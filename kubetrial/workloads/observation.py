"""Reads what one workload's live pods did, from every source that knows, and changes nothing.

The sources complement each other. Prometheus has seen the busy hours and the pods that are gone,
but only at each scrape. The kernel's counters miss no spike, but cover only the running containers'
lives. A pod's status tells of the last time that a container ran out of memory.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import fmean

from kubetrial.errors import InputError
from kubetrial.kube.client.api import Api
from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import pods_in, pods_of
from kubetrial.kube.usage import ContainerKey, UsageReading, counters, metrics_server
from kubetrial.kube.usage.readings import highest
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.workloads.production import UNOBSERVED, Production, Source
from kubetrial.workloads.scan.history import DEFAULT_DAYS, History, read_history
from kubetrial.workloads.scan.model import ListedWorkload
from kubetrial.workloads.scan.options import HistoryOptions

MOST_PODS = 20
"""How many pods have their counters read. Of more, the oldest are, as they have seen the most."""
_FEWEST_DAYS = 1 / 24
_SAMPLE_SECONDS = 3


def observe(
    api: Api,
    workload: Object,
    options: HistoryOptions,
    *,
    since: datetime | None = None,
    needs_history: bool = True,
) -> Production:
    """What the workload's pods did, from `options.prometheus` or one in the cluster if possible.

    With `since`, history counts only from then on, and only once there is enough of it. A
    Prometheus that was given must know the workload, unless the caller has other uses for it.
    """
    ref = Ref.of(workload)
    own_pods = pods_of(workload, api.find_if_allowed(pods_in(ref.namespace)) or [])
    running = [pod for pod in own_pods if dig(pod, "status", "phase") == "Running"]
    running.sort(key=pods.created)

    names = [pod["metadata"]["name"] for pod in running]
    history = History()
    days = (api.clock() - since) / timedelta(days=1) if since else None
    if days is None or days >= _FEWEST_DAYS:
        options = replace(options, days=min(days, DEFAULT_DAYS)) if days else options
        listed = ListedWorkload(ref, {}, len(running), running=names)
        history = read_history(api, [listed], options)
        if needs_history and options.prometheus and ref not in history.workloads:
            raise InputError(
                f"Prometheus has no history of {ref}; check that it scrapes cAdvisor, "
                "or drop --prometheus"
            )
    past = history.workloads.get(ref)
    present = _from_running_pods(api, ref.namespace, running)
    production = _combined(past, present) if past else present
    production = _with_oom_kills(production, own_pods)
    return replace(production, pods_running=len(running), notes=history.notes)


def _from_running_pods(api: Api, namespace: str, running: Sequence[Object]) -> Production:
    """Their own counters, and metrics-server's figures for a container that cannot be entered."""
    if not running:
        return UNOBSERVED
    counted = counters.sample(api, running[:MOST_PODS], _SAMPLE_SECONDS)
    names = {pod["metadata"]["name"] for pod in running}
    reported = metrics_server.read(api, namespace)
    readings = {key: reading for key, reading in reported.items() if key.pod in names} | counted
    if not readings:
        return UNOBSERVED

    by_container: dict[str, list[UsageReading]] = defaultdict(list)
    for key, reading in readings.items():
        by_container[key.container].append(reading)
    totals = {}
    for name, of_each_pod in by_container.items():
        cpu = [each.cpu_millicores for each in of_each_pod if each.cpu_millicores is not None]
        if cpu:
            totals[name] = fmean(cpu) * len(running)
    source: Source = "sample" if counted else "metrics-server"
    return Production(
        source,
        {name: highest(of_each_pod) for name, of_each_pod in by_container.items()},
        hours=_hours_counted(counted, running, api.clock()),
        total_cpu_millicores=totals,
        pods_read=len({key.pod for key in counted}),
    )


def _hours_counted(
    counted: Mapping[ContainerKey, UsageReading], running: Sequence[Object], now: datetime
) -> float:
    """For how long every container has been counted in some pod. A restart begins it anew."""
    longest: dict[str, float] = defaultdict(float)
    for pod in running:
        for status in pods.statuses(pod):
            name = status["name"]
            if ContainerKey.of(pod, name) in counted:
                longest[name] = max(longest[name], counters.seconds_running(status, now))
    return min(longest.values(), default=0) / 3600


def _combined(past: Production, present: Production) -> Production:
    """History's CPU, which knows the busy hours, and the highest memory that either has seen."""
    containers = dict(present.containers)
    for name, recorded in past.containers.items():
        both = highest([recorded, present.containers.get(name, recorded)])
        containers[name] = replace(
            both, cpu_millicores=recorded.cpu_millicores, throttled_share=recorded.throttled_share
        )
    return replace(past, containers=containers, pods_read=present.pods_read)


def _with_oom_kills(production: Production, own_pods: Sequence[Object]) -> Production:
    containers = dict(production.containers)
    for pod in own_pods:
        for crash in pods.crashes(pod):
            if crash.out_of_memory:
                known = containers.get(crash.container, UsageReading())
                containers[crash.container] = replace(known, oom_killed=True)
    return replace(production, containers=containers)
