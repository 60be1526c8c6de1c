"""The metrics of a drafted experiment: its cost, and the bounds that a cheaper trial must keep."""

from collections.abc import Iterator
from typing import NamedTuple

from kubetrial.loads.model import Load
from kubetrial.spec.objects import Object, dig
from kubetrial.workloads.discovery import BATCH_KINDS, Workload
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.scaling import Scaling
from kubetrial.workloads.sizing import PodSizing

_SECONDS_A_MONTH = 730 * 3600
_RUN_TIME = "duration(start_time, completion_time)"
_SHARE_OF_STARTUP_PROBE = 0.8
"""A start that uses all of its probe's time would fail on a busier node."""

_PRINTED: dict[str, tuple[str, Object]] = {
    "errors_percent": ("As few errors as today.", {"maxIncrease": 0, "tolerance": 0.1}),
    "requests_per_second": ("", {"minimize": False}),
    "thresholds_failed": ("The script's own thresholds.", {"max": 0}),
    "dropped_percent": ("A load that fell behind proves nothing.", {"max": 1, "voids": True}),
    "generator_saturated": ("A load that fell behind proves nothing.", {"max": 0, "voids": True}),
}


class DraftMetric(NamedTuple):
    """A metric's fields as the experiment's file will have them, and a comment to go above."""

    comment: str
    fields: Object


def metrics_for(
    found: Workload,
    main: Object,
    sizing: PodSizing,
    scaling: Scaling,
    load: Load | None,
    options: WorkloadOptions,
) -> Iterator[DraftMetric]:
    yield _cost(found, sizing, scaling, options)
    slower = {} if options.slowdown is None else {"maxIncrease": options.slowdown, "tolerance": 1}
    if found.ref.kind in BATCH_KINDS:
        fields = _recorded("run_seconds") | slower | {"query": f"{{{{ {_RUN_TIME} }}}}"}
        yield DraftMetric("How much longer a run may take, in percent.", fields)
        return
    slower |= {"max": options.max_latency} if options.max_latency else {}
    latency = ("How much slower it may get: maxIncrease is in percent of today's.", slower)
    for name in load.metrics if load else ():
        comment, bounds = latency if name == "p95_ms" else _PRINTED[name]
        yield DraftMetric(
            comment, _recorded(name) | bounds | {"type": "log", "query": rf"{name}=(\S+)"}
        )
    if (seconds := _startup_bound(main)) and not sizing.spec["initContainers"]:
        fields = _recorded("startup_seconds") | {"max": seconds, "query": "{{ startup_seconds }}"}
        yield DraftMetric("With a margin under what the startup probe allows.", fields)


def for_a_thousand_runs(pods: str) -> str:
    """Jinja2 for the months that the pods of a thousand runs of a Job last together."""
    return f"1000 * {pods} * {_RUN_TIME} / {_SECONDS_A_MONTH}"


def seconds_to_start(found: Workload) -> int:
    """The longest that the probes of any of its containers let it take to become ready."""

    def allowed(container: Object) -> int:
        startup, readiness = (
            container.get(f"{kind}Probe") or {} for kind in ("startup", "readiness")
        )
        delays = sum(probe.get("initialDelaySeconds", 0) for probe in (startup, readiness))
        return int(delays + startup.get("periodSeconds", 10) * startup.get("failureThreshold", 3))

    return max(map(allowed, found.template["spec"]["containers"]))


def _recorded(name: str) -> Object:
    return {"name": name, "minimize": True, "optimize": False}


def _cost(
    found: Workload, sizing: PodSizing, scaling: Scaling, options: WorkloadOptions
) -> DraftMetric:
    lines = [
        f"{{% set cores = {sizing.reserved('cpu')} / 1000 %}}",
        f"{{% set gib = {sizing.reserved('memory')} / 1024 %}}",
    ]
    pods, comment = scaling.pods, "What the scheduler reserves, at these prices for a month."
    if found.ref.kind in BATCH_KINDS:
        pods = for_a_thousand_runs(pods)
        comment = "What a thousand runs reserve, at these prices for a month."
    elif _scales_on_cpu(scaling):
        # A trial may end before the HPA has added all the pods that the load calls for.
        used = f'(usage("{found.ref.name}").cpu_millicores | default(0))'
        lines.append(f"{{% set wanted = {used} / (10 * cores * values.target_utilization) %}}")
        pods += " * ([1, wanted] | max)"
    lines.append(
        f"{{{{ {pods} * ({options.cpu_price!r} * cores + {options.memory_price!r} * gib) }}}}"
    )
    return DraftMetric(comment, {"name": "cost", "minimize": True, "query": "\n".join(lines)})


def _scales_on_cpu(scaling: Scaling) -> bool:
    sources = (m.get("resource") for m in dig(scaling.autoscaler_spec, "metrics", default=()))
    return any(
        dig(source, "name") == "cpu"
        and isinstance(dig(source, "target", "averageUtilization"), str)
        for source in sources
    )


def _startup_bound(container: Object) -> int | None:
    """Seconds until the pod is ready. Other probes bound the start by killing the container."""
    if not (probe := container.get("startupProbe")):
        return None
    allowed = probe.get("periodSeconds", 10) * probe.get("failureThreshold", 3)
    readiness = container.get("readinessProbe", {})
    waiting = readiness.get("initialDelaySeconds", 0) + readiness.get("periodSeconds", 10)
    start = probe.get("initialDelaySeconds", 0) + _SHARE_OF_STARTUP_PROBE * allowed
    return round(float(start + waiting))
