"""Past usage from Prometheus, in six queries however many workloads there are.

`history_of` answers for one workload, and `histories` for many. Both read cAdvisor's series, and
kube-state-metrics' record of OOM kills where there is one.

Most pods in a week of history no longer exist, and cAdvisor's series name no owner. Controllers
name their pods in fixed ways, though, so Prometheus can group series by workload itself. That keeps
its replies small, and needs no kube-state-metrics.
"""

import base64
import json
import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from kubetrial.environment import setting
from kubetrial.errors import InputError, KubetrialError
from kubetrial.kube.client import services
from kubetrial.kube.client.api import Api
from kubetrial.metrics import Unreachable
from kubetrial.metrics.model import Misconfigured, excerpt
from kubetrial.metrics.remote import parse_url, shown
from kubetrial.redaction import remember
from kubetrial.spec.objects import Ref, dig
from kubetrial.workloads.scan.model import BATCH_KINDS, ContainerNeed, ListedWorkload, WorkloadUsage
from kubetrial.workloads.scan.options import HistoryOptions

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


log = logging.getLogger(__name__)

DEFAULT_DAYS = 7
_STEPS = 672  # every 15 minutes over a week
_TIMEOUT = 130  # just over Prometheus's own, so that its explanation arrives
_MOST_NAMED = 50  # namespaces in a query, which has to fit in a URL
_CPU = "container_cpu_usage_seconds_total"
_BY_CONTAINER = "by (namespace, workload, container)"

Figures = dict[tuple[str, str], dict[str, float]]
"""By namespace and group of pods, then by container."""


def history_of(api: Api, workload: Ref, options: HistoryOptions) -> WorkloadUsage | None:
    """Each container's CPU in its busiest hours, and its peak memory. None if it has no history."""
    return histories(api, [ListedWorkload(workload, {}, 0)], options).get(workload)


def busiest_total(api: Api, workload: Ref, options: HistoryOptions) -> dict[str, float]:
    """By container, the millicores of all the workload's pods together in their busiest hours."""
    seconds, step = _period(options)
    where = _matchers([workload], options.prometheus_label)
    # Each pod counts once, even if two jobs scrape it.
    pods = f"max by (namespace, pod, container) (rate({_CPU}{{{where}}}[5m]))"
    total = f"sum {_BY_CONTAINER} ({grouped(pods)})"
    figures = Prometheus(api, options).ask(f"quantile_over_time(0.95, {total}[{seconds}s:{step}s])")
    cores = figures.get((workload.namespace, group_of(workload) or ""), {})
    return {name: used * 1000 for name, used in cores.items()}


def histories(
    api: Api, workloads: Sequence[ListedWorkload], options: HistoryOptions
) -> dict[Ref, WorkloadUsage]:
    server, groups = Prometheus(api, options), _groups(workloads)
    if not groups:
        return {}
    seconds, step = _period(options)
    window, steps = f"[{seconds}s]", f"[{seconds}s:{step}s]"
    where = _matchers(list(groups), options.prometheus_label)

    def most(expression: str) -> str:
        return f"max {_BY_CONTAINER} ({grouped(expression)})"

    def periods(name: str) -> str:
        increase = f"increase(container_cpu_cfs_{name}_total{{{where}}}{window})"
        return f"sum {_BY_CONTAINER} ({grouped(increase)})"

    cpu = f"{_CPU}{{{where}}}"
    memory = f"container_memory_working_set_bytes{{{where}}}"
    killed = f'kube_pod_container_status_last_terminated_reason{{{where},reason="OOMKilled"}}'
    peak = server.ask(most(f"max_over_time({memory}{window})"))
    busy = server.ask(f"quantile_over_time(0.95, {most(f'rate({cpu}[5m])')}{steps})")
    seen = server.ask(f"count_over_time({most(memory)}{steps})")
    throttled = server.ask(f"{periods('throttled_periods')} / {periods('periods')}")
    kills = server.ask(most(f"max_over_time({killed}{window})"))
    # A Job may last for less than the five minutes that `rate` spreads its work over. The
    # ranges overlap, so that its only two samples are in one of them wherever the steps fall.
    bursts: Figures = {}
    if any(ref.kind in BATCH_KINDS for ref in groups):
        bursts = server.ask(f"max_over_time({most(f'irate({cpu}[{step + 300}s])')}{steps})")

    found = {}
    for ref, key in groups.items():
        cores = (bursts if ref.kind in BATCH_KINDS else busy).get(key, {})
        containers = {
            name: ContainerNeed(
                cpu_millicores=cores[name] * 1000,
                memory_mib=size / 2**20,
                throttled=throttled.get(key, {}).get(name, 0),
                oom_killed=bool(kills.get(key, {}).get(name)),
            )
            for name, size in peak.get(key, {}).items()
            if name in cores
        }
        if containers:
            hours = max(seen.get(key, {}).values(), default=0) * step / 3600
            found[ref] = WorkloadUsage("prometheus", containers, hours)
    return found


class Prometheus:
    """Sends instant queries to the user's Prometheus, inside the cluster or outside it."""

    def __init__(self, api: Api, options: HistoryOptions) -> None:
        try:
            url = parse_url(options.prometheus or "")
        except Misconfigured:
            raise InputError("write --prometheus as a URL, such as http://HOST:9090") from None
        self._api, self._name, self._headers = api, f"Prometheus at {shown(url)}", {}
        if token := remember(setting("KUBETRIAL_PROMETHEUS_TOKEN").strip()):
            self._headers["Authorization"] = f"Bearer {token}"
        if url.userinfo:
            pair = remember(f"{url.username}:{remember(url.password)}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        self._url = url.copy_with(userinfo=b"", path=f"{url.path.rstrip('/')}/api/v1/query")

    def ask(self, query: str) -> Figures:
        log.debug("asking %s: %s", self._name, query)
        url = str(self._url.copy_merge_params({"query": query}))
        namespaces = [self._api.transport.kubeconfig.namespace]
        try:
            reply = services.get(self._api, namespaces, url, self._headers, _TIMEOUT)
        except Unreachable as error:
            raise KubetrialError(
                f"cannot reach {self._name}: {excerpt(str(error))}; check --prometheus"
            ) from None
        if reply.status in (401, 403):
            raise InputError(
                f"{self._name} answered {reply.status}; set KUBETRIAL_PROMETHEUS_TOKEN, or put a "
                "user and password in the URL"
            )
        try:
            answer = json.loads(reply.body)
        except ValueError:
            answer = None
        if error_text := dig(answer, "error"):
            raise KubetrialError(
                f"{self._name} failed: {excerpt(str(error_text))}; try fewer --days or namespaces"
            )
        if dig(answer, "data", "resultType") != "vector":
            raise InputError(
                f"{self._name} answered {reply.status} '{excerpt(reply.body)}', which is no "
                "query's result; give --prometheus the address that /api/v1/query follows"
            )
        figures: Figures = defaultdict(dict)
        for series in answer["data"]["result"]:
            labels, value = defaultdict(str, series["metric"]), float(series["value"][1])
            if math.isfinite(value):
                figures[labels["namespace"], labels["workload"]][labels["container"]] = value
        return figures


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


def _matchers(workloads: Sequence[Ref], labels: Sequence[str]) -> str:
    terms = [("container", "!=", ""), ("container", "!=", "POD")]
    terms += [label.partition("=") for label in labels]
    namespaces = sorted({ref.namespace for ref in workloads})
    if len(namespaces) <= _MOST_NAMED:
        terms.append(("namespace", "=~", "|".join(map(re.escape, namespaces))))
    if len(workloads) == 1 and group_of(workloads[0]):
        terms.append(("pod", "=~", f"{re.escape(workloads[0].name[:47])}.*"))
    return ",".join(f"{name}{op}{json.dumps(text, ensure_ascii=False)}" for name, op, text in terms)
