"""Load for a worker: the jobs in the clone of its Redis, or those that the user's Job puts there.

A container of ours subscribes to the clone's events, and follows each job from its push to its pop.
That serves whatever keeps its jobs in lists, as Celery, Sidekiq, Resque, RQ and BullMQ do.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubetrial.loads.metrics import DraftMetric, printed, slowdown_bound
from kubetrial.loads.model import MOUNT, Load, LoadPod, asset
from kubetrial.spec.objects import Object
from kubetrial.workloads.containers import main_container
from kubetrial.workloads.discovery import Workload
from kubetrial.workloads.limits import admissible
from kubetrial.workloads.options import DEFAULT_SLOWDOWN, WorkloadOptions

WAITING = "waiting_ms"
FEWEST_QUEUED = 100
"""A worker begins on its queue before a trial's load does, and would be done with fewer."""

_BACKLOG_SECONDS, _LONGEST_WATCH = 30, 120
_WAITING_TOLERANCE = 100
"""Milliseconds. While a worker keeps up, jobs hardly wait, and a percentage of that is noise."""
_NAME = "kubetrial-queue"


@dataclass(frozen=True)
class Queue:
    """A Redis that a worker uses, and that its sandbox has a clone of."""

    host: str
    port: int
    image: str
    """One with BusyBox's `sh`, `nc` and `awk`."""


def backlog_load(queue: Queue, workload: Workload, options: WorkloadOptions) -> Load:
    """Every trial's clone starts with the same jobs, which the copy then works off."""
    seconds = options.duration or _BACKLOG_SECONDS
    job, config_map = _watching_job(watcher(queue, seconds, is_backlog=True), workload, options)
    description = f"the jobs that were waiting in {queue.host}"
    metrics = tuple(_metrics(options, optional=False))
    return Load(description, job, metrics, seconds, (config_map,))


def watched(load: Load, queue: Queue, workload: Workload, options: WorkloadOptions) -> Load:
    """The user's Job, which then need only enqueue jobs. If it also times them, both count."""
    pod = watcher(queue, options.duration or _LONGEST_WATCH, is_backlog=False)
    job, config_map = _watching_job(pod, workload, options)
    ours, theirs = job["spec"]["template"]["spec"], load.job["spec"]["template"]["spec"]
    (container,) = ours["containers"]
    container["securityContext"] |= ours["securityContext"]
    # Ours goes first, as containers start in order.
    both = theirs | {
        "containers": [container, *theirs["containers"]],
        "volumes": [*(theirs.get("volumes") or ()), *ours["volumes"]],
    }
    template = load.job["spec"]["template"] | {"spec": both}
    own_metrics = [
        DraftMetric(comment, metric.model_copy(update={"optional": True}))
        for comment, metric in load.metrics
    ]
    return replace(
        load,
        job=load.job | {"spec": load.job["spec"] | {"template": template}},
        metrics=(*own_metrics, *_metrics(options, optional=True)),
        documents=(*load.documents, config_map),
    )


def watcher(queue: Queue, seconds: int, *, is_backlog: bool) -> LoadPod:
    """It watches until the queues have stayed empty, or for that many seconds at most."""
    variables = {
        "QUEUE_HOST": queue.host,
        "QUEUE_PORT": str(queue.port),
        "QUEUE_SECONDS": str(seconds),
        "QUEUE_JOBS": "backlog" if is_backlog else "enqueued",
    }
    files = {name: asset(name) for name in ("queue.sh", "queue.awk")}
    return LoadPod(queue.image, ["sh", f"{MOUNT}/queue.sh"], files, variables=variables)


def _watching_job(
    pod: LoadPod, workload: Workload, options: WorkloadOptions
) -> tuple[Object, Object]:
    """A Job with the watcher, and its ConfigMap. It gets the worker's variables, for the login."""
    config_map = pod.config_map(workload.ref.name)
    job = pod.job(config_map)
    spec = job["spec"]["template"]["spec"]
    (container,), worker = spec["containers"], main_container(workload, options.container)
    # A variable that holds the worker's own resources names a container that is not here.
    variables = [
        v for v in worker.get("env") or () if "resourceFieldRef" not in v.get("valueFrom", {})
    ]
    container["env"] = [*variables, *container["env"]]
    if worker.get("envFrom"):
        container["envFrom"] = worker["envFrom"]
    container["name"] = _NAME
    container["resources"] = {
        "requests": {"cpu": "10m", "memory": "32Mi"},
        "limits": {"cpu": "1000m", "memory": "256Mi"},
    }
    container["volumeMounts"] = [{"name": _NAME, "mountPath": MOUNT}]
    spec["volumes"] = [spec["volumes"][0] | {"name": _NAME}]
    return admissible(job, workload), config_map


def _metrics(options: WorkloadOptions, *, optional: bool) -> Iterator[DraftMetric]:
    percent = options.slowdown
    yield printed(
        WAITING,
        "The 95th percentile of the time that jobs wait for a worker.",
        max=options.max_latency,
        shown_unit="ms",
        optional=optional,
        **slowdown_bound(options, _WAITING_TOLERANCE),
    )
    slowdown = DEFAULT_SLOWDOWN if percent is None else percent
    yield printed(
        "jobs_per_second",
        "The work may take as much longer as a job may wait.",
        minimize=False,
        max_decrease=round(100 * slowdown / (100 + slowdown), 1),
        unit="jobs/s",
        optional=optional,
    )
