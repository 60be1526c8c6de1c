"""Past usage from a Prometheus, in a few queries however many workloads there are.

It reads cAdvisor's series, and kube-state-metrics' record of OOM kills where there is one.

Most pods in a week of history no longer exist, and cAdvisor's series name no owner. Controllers
name their pods in fixed ways, though, so Prometheus can group series by workload itself. That keeps
its replies small, and needs no kube-state-metrics.
"""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kubetrial.errors import InputError, KubetrialError, Stopped
from kubetrial.kube.client.api import Api
from kubetrial.kube.usage import UsageReading, prometheus
from kubetrial.metrics.prometheus import Prometheus, promql
from kubetrial.metrics.remote import shown
from kubetrial.spec.objects import Ref
from kubetrial.spec.usage import MIB
from kubetrial.workloads.discovery import BATCH_KINDS
from kubetrial.workloads.production import Production
from kubetrial.workloads.scan.model import ListedWorkload
from kubetrial.workloads.scan.options import HistoryOptions

log = logging.getLogger(__name__)

DEFAULT_DAYS = 7
_STEPS = 672  # every 15 minutes over a week
_MOST_NAMED = 50  # namespaces or pods in a query, which has to fit in a URL
_MOST_SERVERS_TRIED = 4
_GREETING_TIMEOUT = 5
_CPU = "container_cpu_usage_seconds_total"
_MEMORY = "container_memory_working_set_bytes"
_BY_CONTAINER = "by (namespace, workload, container)"
_CLUSTER_LABELS = (
    "cluster, cluster_name, cluster_id, clusterName, k8s_cluster, k8s_cluster_name,"
    " kubernetes_cluster, environment, env, region, tenant_id, __tenant_id__"
)
"""The external labels by which a Prometheus usually tells several clusters apart."""

Figures = dict[tuple[str, str], dict[str, float]]
"""By namespace and group of pods, then by container."""

_RANDOM = "[bcdfghjklmnpqrstvwxz24-9]{5}"
_RULES = (  # the last that matches decides
    ("pod", "(.+)"),
    ("ordinal", "(.+)-[0-9]+"),
    ("random", f"(.+)-{_RANDOM}"),
    ("replicaset", f"(.+)-[4-9bcdf]{{6,10}}-{_RANDOM}"),
    ("scheduled", f"(.+)-[23][0-9]{{7}}-{_RANDOM}"),
    ("shortened", f"(.{{47}}).{{11}}{_RANDOM}"),  # a name is cut to fit 63 characters
)
_INFIXES = {"Deployment": "-456789bcdf-", "CronJob": "-29000000-", "DaemonSet": "-", "Job": "-"}


def group_of_pod(name: str) -> str:
    """A text that is the same for all the pods of one workload."""
    matching = ((label, re.fullmatch(pattern, name)) for label, pattern in reversed(_RULES))
    return next(f"{label}/{match[1]}" for label, match in matching if match)


def group_of(workload: Ref) -> str | None:
    """The group of the pods that it would make, if it is of a built-in kind."""
    if workload.kind == "StatefulSet":
        return group_of_pod(f"{workload.name}-0")
    infix = _INFIXES.get(workload.kind)
    return infix and group_of_pod(f"{workload.name}{infix}"[:58] + "xxxxx")


def grouped(expression: str) -> str:
    """PromQL that gives each series of the expression its group, as the label `workload`."""
    for label, pattern in _RULES:
        expression = f'label_replace({expression}, "workload", "{label}/$1", "pod", "{pattern}")'
    return expression


@dataclass(frozen=True)
class History:
    """The past of those workloads that a Prometheus knows."""

    workloads: Mapping[Ref, Production] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """Why a Prometheus that was found in the cluster could not be used."""


def read_history(api: Api, workloads: Sequence[ListedWorkload], options: HistoryOptions) -> History:
    """From the Prometheus that the options name, or else from one that is found in the cluster.

    Trouble with one that was named is an error. With one that was found it is only a note, as the
    pods' own counters remain.
    """
    if options.prometheus:
        return History(_histories(prometheus.connect(api, options.prometheus), workloads, options))
    if not _running_pods(workloads):
        return History()
    namespaces = sorted({workload.ref.namespace for workload in workloads})[:_MOST_NAMED]
    notes = []
    for address in prometheus.likely_addresses(api, namespaces)[:_MOST_SERVERS_TRIED]:
        try:
            if _knows_running_pods(api, address, workloads):
                server = prometheus.connect(api, address, with_credentials=False)
                return History(_histories(server, workloads, options))
        except Stopped:
            raise
        except KubetrialError as error:
            notes.append(f"could not read history; to insist, give --prometheus {address}: {error}")
    return History(notes=tuple(notes[:1]))


def _knows_running_pods(api: Api, address: str, workloads: Sequence[ListedWorkload]) -> bool:
    """A Service's labels do not say whether its Prometheus scrapes this cluster's containers."""
    server = prometheus.connect(api, address, with_credentials=False, timeout=_GREETING_TIMEOUT)
    where = [*_matchers([workload.ref for workload in workloads], ()), _running_pods(workloads)]
    return bool(server.instant(f"count({_MEMORY}{{{','.join(where)}}})"))


def cluster_matchers(
    server: Prometheus, workloads: Sequence[ListedWorkload], options: HistoryOptions
) -> list[str]:
    """Matchers for the series of this cluster, where the server has several with these workloads.

    Ours is the one that has the most of the pods that are running here. Where that does not decide
    it, the user must, as the sum of several clusters describes none.
    """
    chosen = [promql.matcher(*label.partition("=")) for label in options.prometheus_label]
    where = ",".join(_matchers([workload.ref for workload in workloads], chosen))
    ever = f"max_over_time({_MEMORY}{{{where}}}[{_period(options)[0]}s])"
    clusters = [
        series.labels for series in server.instant(f"count by ({_CLUSTER_LABELS}) ({ever})")
    ]
    names = sorted({name for cluster in clusters for name in cluster})
    dividing = [name for name in names if len({cluster.get(name) for cluster in clusters}) > 1]
    if not dividing:
        return chosen

    if running := _running_pods(workloads):
        by = ", ".join(dividing)
        pods = f"count by ({by}, namespace, pod) ({_MEMORY}{{{where},{running}}})"
        counts = server.instant(f"count by ({by}) ({pods})")
        most = max((series.value for series in counts), default=0)
        leaders = [series.labels for series in counts if series.value == most]
        if len(leaders) == 1:
            ours = [promql.matcher(name, "=", leaders[0].get(name, "")) for name in dividing]
            return [*chosen, *ours]
    label = dividing[0]
    values = sorted({cluster.get(label, "unset") for cluster in clusters})
    raise InputError(
        f"{server} holds several clusters, whose label {label} is {', '.join(values[:10])}; "
        f"name this one with --prometheus-label {label}=NAME"
    )


def _histories(
    server: Prometheus, workloads: Sequence[ListedWorkload], options: HistoryOptions
) -> dict[Ref, Production]:
    groups = _groups(workloads)
    if not groups:
        return {}
    seconds, step = _period(options)
    window, steps = f"[{seconds}s]", f"[{seconds}s:{step}s]"
    where = ",".join(_matchers(list(groups), cluster_matchers(server, workloads, options)))

    def ask(query: str) -> Figures:
        figures: Figures = defaultdict(dict)
        for series in server.instant(query):
            labels = defaultdict(str, series.labels)
            if math.isfinite(series.value):
                figures[labels["namespace"], labels["workload"]][labels["container"]] = series.value
        return figures

    def most(expression: str) -> str:
        return f"max {_BY_CONTAINER} ({grouped(expression)})"

    def highest(name: str, more: str = "") -> str:
        return f"max_over_time({name}{{{where}{more}}}{window})"

    def periods(name: str) -> str:
        increase = f"increase(container_cpu_cfs_{name}_total{{{where}}}{window})"
        return f"sum {_BY_CONTAINER} ({grouped(increase)})"

    cpu = f"{_CPU}{{{where}}}"
    peak = ask(most(highest(_MEMORY)))
    busy = ask(f"quantile_over_time(0.95, {most(f'rate({cpu}[5m])')}{steps})")
    seen = ask(f"count_over_time({most(f'{_MEMORY}{{{where}}}')}{steps})")
    throttled = ask(f"{periods('throttled_periods')} / {periods('periods')}")
    reason = "kube_pod_container_status_last_terminated_reason"
    kills = ask(most(highest(reason, ',reason="OOMKilled"')))
    # A Job may last for less than the five minutes that `rate` spreads its work over. The
    # ranges overlap, so that its only two samples are in one of them wherever the steps fall.
    bursts: Figures = defaultdict(dict)
    if any(ref.kind in BATCH_KINDS for ref in groups):
        bursts = ask(f"max_over_time({most(f'irate({cpu}[{step + 300}s])')}{steps})")
    # These are for sizing a workload, and not worth their cost for ranking many.
    totals: Figures = defaultdict(dict)
    spikes: Figures = defaultdict(dict)
    busiest: Figures = defaultdict(dict)
    if len(groups) == 1:
        pods = f"max by (namespace, pod, container) (rate({cpu}[5m]))"  # two jobs may scrape a pod
        totals = ask(f"quantile_over_time(0.95, sum {_BY_CONTAINER} ({grouped(pods)}){steps})")
        busiest = ask(f"max_over_time({most(pods)}[{seconds}s:5m])")
        recorded = highest("container_memory_max_usage_bytes")  # the kernel's, with page cache
        spikes = ask(most(f"{recorded} - {highest('container_memory_cache')}"))

    found = {}
    for ref, key in groups.items():
        cores = (bursts if ref.kind in BATCH_KINDS else busy)[key]
        containers = {}
        for name in (name for name in peak[key] if name in cores):
            spike = spikes[key].get(name, 0)
            containers[name] = UsageReading(
                cpu_millicores=cores[name] * 1000,
                peak_memory_mib=max(peak[key][name], spike) / MIB,
                throttled_share=throttled[key].get(name, 0),
                peak_is_sampled=spike <= 0,
                oom_killed=bool(kills[key].get(name)),
            )
        if containers:
            found[ref] = Production(
                "prometheus",
                containers,
                hours=max(seen[key].values(), default=0) * step / 3600,
                total_cpu_millicores={name: used * 1000 for name, used in totals[key].items()},
                highest_cpu_millicores={name: used * 1000 for name, used in busiest[key].items()},
                prometheus=shown(server.remote.url).rstrip("/"),
            )
    return found


def _period(options: HistoryOptions) -> tuple[int, int]:
    """The seconds of history, and those between two looks at it."""
    seconds = math.ceil((options.days or DEFAULT_DAYS) * 86400)
    return seconds, max(seconds // _STEPS, 15)


def _groups(workloads: Sequence[ListedWorkload]) -> dict[Ref, tuple[str, str]]:
    """Leaves out workloads whose pods' names cannot be told apart."""
    groups = {
        each.ref: (each.ref.namespace, group)
        for each in workloads
        if (group := group_of(each.ref) or next(map(group_of_pod, each.running), None))
    }
    counts = Counter(groups.values())
    for ref in (ref for ref, key in groups.items() if counts[key] > 1):
        log.debug("%s gets no history, as another workload names its pods alike", ref)
    return {ref: key for ref, key in groups.items() if counts[key] == 1}


def _matchers(workloads: Sequence[Ref], cluster: Sequence[str]) -> list[str]:
    matchers = [*prometheus.CONTAINERS, *cluster]
    namespaces = {ref.namespace for ref in workloads}
    if len(namespaces) <= _MOST_NAMED:
        matchers.append(promql.one_of("namespace", namespaces))
    if len(workloads) == 1 and group_of(workloads[0]):
        matchers.append(promql.matcher("pod", "=~", f"{re.escape(workloads[0].name[:47])}.*"))
    return matchers


def _running_pods(workloads: Sequence[ListedWorkload]) -> str:
    """A matcher for some of the pods that are running, or nothing if none is."""
    names = [pod for workload in workloads for pod in workload.running]
    return promql.one_of("pod", names[:_MOST_NAMED]) if names else ""
