"""The metrics of a drafted experiment: its cost, and the bounds that a cheaper trial must keep."""

from typing import Any, NamedTuple

from kubetrial.loads.model import Load
from kubetrial.spec import Metric
from kubetrial.spec.cost import Cost, ReservedPods
from kubetrial.spec.objects import Object
from kubetrial.workloads.containers import admitted_spec
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.options import WorkloadOptions

_RUNS_OF_A_JOB = 1000
_SHARE_OF_STARTUP_PROBE = 0.8
"""A start that uses all of its probe's time would fail on a busier node."""

_PRINTED: dict[str, tuple[str, Object]] = {
    "errors_percent": (
        "As few errors as today.",
        {"max_increase": 0, "tolerance": 0.1, "unit": "%"},
    ),
    "requests_per_second": ("", {"minimize": False, "unit": "requests/s"}),
    "thresholds_failed": ("The script's own thresholds.", {"max": 0}),
    "dropped_percent": (
        "A load that fell behind proves nothing.",
        {"max": 1, "voids": True, "unit": "%"},
    ),
    "generator_saturated": ("A load that fell behind proves nothing.", {"max": 0, "voids": True}),
}


class DraftMetric(NamedTuple):
    """A metric, and the comment that goes above it in the experiment's file."""

    comment: str
    metric: Metric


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
    workload: Workload, main: Object, load: Load | None, options: WorkloadOptions
) -> list[DraftMetric]:
    """All the metrics but the cost. `main` is the application's container."""
    slower: Object = {}
    if options.slowdown is not None:
        slower = {"max_increase": options.slowdown, "tolerance": 1}
    if workload.ref.kind in BATCH_KINDS:
        query = "{{ duration(start_time, completion_time) }}"
        run_time = _recorded("run_seconds", query=query, unit="s", **slower)
        return [DraftMetric("How much longer a run may take, in percent.", run_time)]

    latency = slower | {"max": options.max_latency, "shown_unit": "ms"}
    printed = _PRINTED | {
        "p95_ms": ("How much slower it may get: maxIncrease is in percent of today's.", latency)
    }
    metrics = []
    for name in (*load.metrics, *load.optional_metrics) if load else ():
        comment, fields = printed[name]
        optional = load is not None and name in load.optional_metrics
        metric = _recorded(name, type="log", query=rf"{name}=(\S+)", optional=optional, **fields)
        metrics.append(DraftMetric(comment, metric))

    seconds = _startup_bound(main)
    if seconds and not admitted_spec(workload)["initContainers"]:
        query = "{{ startup_seconds }}"
        startup = _recorded(
            "startup_seconds", max=seconds, query=query, unit="s", role="startupTime"
        )
        metrics.append(DraftMetric("With a margin under what the startup probe allows.", startup))
    return metrics


def seconds_to_start(found: Workload) -> int:
    """The longest that the probes of any of its containers let it take to become ready."""

    def allowed(container: Object) -> int:
        startup, readiness = (
            container.get(f"{kind}Probe") or {} for kind in ("startup", "readiness")
        )
        delays = sum(probe.get("initialDelaySeconds", 0) for probe in (startup, readiness))
        return int(delays + startup.get("periodSeconds", 10) * startup.get("failureThreshold", 3))

    return max(map(allowed, found.template["spec"]["containers"]))


def _recorded(name: str, **fields: Any) -> Metric:
    """A metric that is no objective. Less of it is better, unless the fields say otherwise."""
    usual = {"name": name, "minimize": True, "optimize": False, "role": "other"}
    return Metric.model_validate(usual | fields)


def _startup_bound(container: Object) -> int | None:
    """Seconds until the pod is ready. Other probes bound the start by killing the container."""
    if not (probe := container.get("startupProbe")):
        return None
    allowed = probe.get("periodSeconds", 10) * probe.get("failureThreshold", 3)
    readiness = container.get("readinessProbe", {})
    waiting = readiness.get("initialDelaySeconds", 0) + readiness.get("periodSeconds", 10)
    start = probe.get("initialDelaySeconds", 0) + _SHARE_OF_STARTUP_PROBE * allowed
    return round(float(start + waiting))
