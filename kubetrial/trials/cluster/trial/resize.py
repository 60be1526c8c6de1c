"""Giving the last trial's pods this trial's CPU, which saves a rollout.

Only pods are resized. Their workload keeps the last trial's template, with its undo, so the next
rollout or the restore replaces them as usual. A resized pod has not started with its CPU, so this
is only for trials of the search, and the proof always runs on fresh pods.
"""

import logging
import math
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from kubetrial.files.templates.engine import compile_template
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.status import pods, settings, workloads
from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object, PatchError, Ref, dig, parse_quantity
from kubetrial.trials.backend import AttemptInputs
from kubetrial.trials.cluster.changes.patcher import Patched
from kubetrial.trials.cluster.changes.targets import PatchTarget
from kubetrial.waiting import backoff

log = logging.getLogger(__name__)

_RESIZE_TIMEOUT = 15.0
_SECTIONS = ("requests", "limits")
_KINDS = (*workloads.KINDS, "ConfigMap", "Secret")


@dataclass(frozen=True)
class FinishedRollout:
    """The objects that a trial patched, whose pods came through its load and are still running."""

    patched: Mapping[Ref, Patched]
    asked: Mapping[Ref, Object]
    """Each object as the trial's patches made it, before the server filled in defaults."""
    startup_seconds: float


@dataclass(frozen=True)
class Resize:
    """Changes the CPU of the last trial's pods in place, and checks that they keep it."""

    cache: ClusterCache
    rollout: FinishedRollout
    asked: Mapping[Ref, Object]
    """Each object as this attempt's patches make it. None of them is written."""

    @classmethod
    def made(
        cls,
        attempt: AttemptInputs,
        cache: ClusterCache,
        rollout: FinishedRollout,
        targets: Mapping[Ref, PatchTarget],
        autoscaled: Collection[Ref],
    ) -> Self | None:
        """Resize the pods. None if the trial needs fresh ones, which then replace these."""
        if not attempt.may_reuse_pods or targets.keys() != rollout.patched.keys():
            return None
        try:
            asked = {ref: t.edit(rollout.patched[ref].original, None) for ref, t in targets.items()}
        except PatchError:
            return None  # patching reports it
        resize = cls(cache, rollout, asked)
        obstacle = (
            ("an HPA may add pods" if asked.keys() & autoscaled else None)
            or ("the trial has setup tasks" if attempt.trial.setup else None)
            or metric_obstacle(attempt.experiment)
            or change_obstacle(rollout, asked, attempt.experiment.trial.ready_timeout)
            or resize._apply()
        )
        if obstacle:
            log.debug("trial %d gets fresh pods: %s", attempt.number, obstacle)
            return None
        log.debug("trial %d has resized the last trial's pods", attempt.number)
        return resize

    def raise_if_undone(self) -> None:
        """A pod that replaces a resized one has the template's CPU, and not this trial's."""
        for ref, pod in self._pods():
            settings.raise_if_altered(self.asked[ref], pod, self.rollout.patched[ref].original)

    def _apply(self) -> str | None:
        """Resize every pod and wait for the kubelet, or say why that cannot be done."""
        api = self.cache.api
        for ref, patched in self.rollout.patched.items():
            if _content(api.get(ref) or {}) != _content(patched.obj):
                return f"{ref} has changed since the last trial"
        if not all(pods.is_ready(pod) for _, pod in self._pods()):
            return "a pod is not ready"
        changing = [(ref, pod) for ref, pod in self._pods() if not self._has_cpu(ref, pod)]
        if not changing:
            return "its CPU is the last trial's"
        for ref, pod in changing:
            patch = {"spec": {"containers": _with_cpu(pod, _cpu(self.asked[ref]))}}
            path = f"{api.path(Ref.of(pod))}/resize"
            try:
                api.call("PATCH", path, body=patch, writes_to=ref.namespace)
            except ApiError as error:  # no right, an older cluster, a quota or another QoS class
                return str(error)
        for _ in backoff(api.stop, _RESIZE_TIMEOUT, first=0.05, longest=0.1):
            if all(self._has_cpu(ref, pod) for ref, pod in self._pods()):
                return None
            if any(pods.condition(pod, "PodResizePending") for _, pod in self._pods()):
                return "its node has no room for the resize"
        return "the kubelet did not resize its pods in time"

    def _pods(self) -> list[tuple[Ref, Object]]:
        return [
            (ref, pod)
            for ref, patched in self.rollout.patched.items()
            if workloads.is_workload(ref)
            for pod in self.cache.pods_of(patched.obj)
            if not (pods.is_leaving(pod) or pods.is_over(pod))
        ]

    def _has_cpu(self, ref: Ref, pod: Object) -> bool:
        """By the pod's status, which has what the kubelet has put into effect."""
        actual = _cpu_of(dig(pod, "status", "containerStatuses", default=[]))
        return _cpu(self.asked[ref]).items() <= actual.items()


def metric_obstacle(experiment: Experiment) -> str | None:
    """Why a metric might tell a resized pod from a fresh one."""
    for metric in experiment.spec.metrics:
        if metric.type not in ("cost", "load", "log", "kubernetes"):
            return f"{metric.name} may count from the start of a pod"
        if metric.target and metric.target.kind not in ("Pod", "PodList"):
            return f"{metric.name} may read the CPU from a pod template"
        if metric.type == "kubernetes":
            uses = compile_template(experiment.dialect, metric.query).uses
            if any(use.path[:1] == ("StartupSeconds",) for use in uses):
                return f"{metric.name} reads the start-up time"
    return None


def change_obstacle(
    rollout: FinishedRollout, asked: Mapping[Ref, Object], ready_timeout: float
) -> str | None:
    """Why the rollout's pods, once resized, might not behave as fresh ones would."""
    for ref, obj in asked.items():
        before = rollout.asked[ref]
        if ref.kind not in _KINDS:
            return f"the pods of a {ref.kind} are never resized"
        if _without_cpu(obj) != _without_cpu(before):
            return f"more than the CPU of {ref} changes"
        try:
            had, wanted = _cpu(before), _cpu(obj)
        except ValueError:
            return "its CPU is no quantity"
        if had == wanted:
            continue
        if had.keys() != wanted.keys() or min(wanted.values()) <= 0:
            return "a request or a limit is added or removed"
        if any(math.ceil(had[key]) != math.ceil(wanted[key]) for key in had):
            return "runtimes size their threads by whole cores as they start"
        if any(word in str(obj["spec"]["template"]) for word in ("limits.cpu", "requests.cpu")):
            return "its containers are told their CPU as they start"
        if any(map(_restarts_on_resize, _containers(obj))):
            return "its resizePolicy asks for a restart"
        slower = float(max(had[key] / wanted[key] for key in had))
        allowed = min(ready_timeout, *map(_seconds_to_start, _containers(obj)))
        if slower > 1 and (rollout.startup_seconds + 1) * slower > allowed:
            return "a pod might not start in time with so little CPU"
    return None


def _containers(obj: Object) -> list[Object]:
    return list(dig(obj, "spec", "template", "spec", "containers", default=()))


def _cpu(obj: Object) -> dict[tuple[str, str], Decimal]:
    return _cpu_of(_containers(obj))


def _cpu_of(containers: list[Object]) -> dict[tuple[str, str], Decimal]:
    """Cores by container and section. As in a pod, a limit stands in for a missing request."""
    found = {}
    for container in containers:
        request, limit = (dig(container, "resources", section, "cpu") for section in _SECTIONS)
        for section, amount in zip(_SECTIONS, (request or limit, limit), strict=True):
            if amount is not None:
                found[container["name"], section] = parse_quantity(amount)
    return found


def _with_cpu(pod: Object, cpu: Mapping[tuple[str, str], Decimal]) -> list[Object]:
    containers = {c["name"]: deepcopy(c) for c in pod["spec"]["containers"]}
    for (name, section), cores in cpu.items():
        containers[name].setdefault("resources", {}).setdefault(section, {})["cpu"] = f"{cores:f}"
    return list(containers.values())


def _without_cpu(obj: Object) -> Object:
    obj = deepcopy(obj)
    for container in _containers(obj):
        for section in _SECTIONS:
            dig(container, "resources", section, default={}).pop("cpu", None)
    return obj


def _content(obj: Object) -> list[object]:
    return [dig(obj, "metadata", "uid"), *map(obj.get, ("spec", "data", "binaryData"))]


def _restarts_on_resize(container: Object) -> bool:
    policy = {"resourceName": "cpu", "restartPolicy": "RestartContainer"}
    return policy in container.get("resizePolicy", ())


def _seconds_to_start(container: Object) -> float:
    """After that long, a probe has the container killed."""
    if not (probe := container.get("startupProbe") or container.get("livenessProbe")):
        return math.inf
    retries = probe.get("periodSeconds", 10) * (probe.get("failureThreshold", 3) - 1)
    return float(probe.get("initialDelaySeconds", 0) + retries)
