"""The metrics of a drafted experiment: its cost, and the bounds that a cheaper trial must keep."""

from collections.abc import Sequence

from kubetrial.loads.metrics import DraftMetric, recorded, slowdown_bound
from kubetrial.loads.model import Load
from kubetrial.spec import Metric, Parameter
from kubetrial.spec.cost import Cost, ReservedPods
from kubetrial.spec.objects import Object
from kubetrial.spec.week import Week
from kubetrial.workloads.containers import admitted_spec
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.options import WorkloadOptions

_RUNS_OF_A_JOB = 1000
_ROUNDING_SECONDS = 2
"""Kubernetes gives a start and an end in whole seconds, so equal runs can differ by this much."""
_SHARE_OF_STARTUP_PROBE = 0.8
"""A start that uses all of its probe's time would fail on a busier node."""


def cost_metric(
    workload: Workload, pods: tuple[ReservedPods, ...], options: WorkloadOptions
) -> DraftMetric:
    runs = _RUNS_OF_A_JOB if workload.ref.kind in BATCH_KINDS else None
    cost = Cost(prices=options.prices, pods=pods, runs=runs)
    metric = Metric(
        name="cost",
        minimize=True,
        type="cost",
        cost=cost,
        role="cost" if runs else "monthlyCost",
        unit=cost.unit,
    )
    return DraftMetric(f"What the scheduler reserves, at {cost.prices}.", metric)


def bounded_metrics(
    workload: Workload,
    main: Object,
    load: Load | None,
    options: WorkloadOptions,
    longest_start: int | None = None,
) -> list[DraftMetric]:
    """All the metrics but the cost. `main` is the application's container.

    `longest_start` is the time to get ready that the simulation of an HPA gives a pod.
    """
    if workload.ref.kind in BATCH_KINDS:
        query = "{{ duration(start_time, completion_time) }}"
        bound = slowdown_bound(options, tolerance=_ROUNDING_SECONDS)
        run_time = recorded("run_seconds", query=query, unit="s", **bound)
        return [DraftMetric("How much longer a run may take, in percent.", run_time)]

    metrics = list(load.metrics) if load else []
    bounds = []
    if (seconds := _startup_bound(main)) and not admitted_spec(workload)["initContainers"]:
        bounds.append((seconds, "With a margin under what the startup probe allows."))
    if longest_start:
        bounds.append((longest_start, "The week's plans count on pods that start this quickly."))
    if bounds:
        seconds, comment = min(bounds)
        query = "{{ startup_seconds }}"
        startup = recorded(
            "startup_seconds", max=seconds, query=query, unit="s", role="startupTime"
        )
        metrics.append(DraftMetric(comment, startup))
    return metrics


def week_metrics(week: Week | None, parameters: Sequence[Parameter]) -> list[DraftMetric]:
    """The bound that keeps a pod within its request in the week's worst minute.

    A trial's mean use would not, as it includes the seconds in which the load is still starting.
    """
    if week is None:
        return []
    today = {each.name: each.baseline for each in parameters if each.baseline is not None}
    most = max(week.peak_utilization(today), 100)
    metric = recorded("peak_utilization", query="{{ values.peak_utilization }}", max=most, unit="%")
    return [DraftMetric("A pod's CPU at the peak, in percent of its request.", metric)]


def seconds_to_start(found: Workload) -> int:
    """The longest that the probes of any of its containers let it take to become ready."""

    def allowed(container: Object) -> int:
        startup, readiness = (
            container.get(f"{kind}Probe") or {} for kind in ("startup", "readiness")
        )
        delays = sum(probe.get("initialDelaySeconds", 0) for probe in (startup, readiness))
        return int(delays + startup.get("periodSeconds", 10) * startup.get("failureThreshold", 3))

    return max(map(allowed, found.template["spec"]["containers"]))


def _startup_bound(container: Object) -> int | None:
    """Seconds until the pod is ready. Other probes bound the start by killing the container."""
    if not (probe := container.get("startupProbe")):
        return None
    allowed = probe.get("periodSeconds", 10) * probe.get("failureThreshold", 3)
    readiness = container.get("readinessProbe", {})
    waiting = readiness.get("initialDelaySeconds", 0) + readiness.get("periodSeconds", 10)
    start = probe.get("initialDelaySeconds", 0) + _SHARE_OF_STARTUP_PROBE * allowed
    return round(float(start + waiting))
