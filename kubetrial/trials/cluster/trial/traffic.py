"""Whether the load can still reach an old pod that is stopping, so that a trial must wait for it.

A Service sends no new connection to a pod that is being deleted. But a connection that is already
open stays, and a pod that takes its work from a queue needs none, so in doubt the trial waits.
"""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.labels import attempt_of
from kubetrial.kube.rollout import RolloutWatcher
from kubetrial.kube.status import pods, workloads
from kubetrial.spec.objects import Object, Ref, dig, labels_of
from kubetrial.trials.backend import AttemptInputs

log = logging.getLogger(__name__)

_MONITORING = ("prometheus", "datadog", "newrelic")


@dataclass(frozen=True)
class Traffic:
    """Decides for each old pod, once, whether an attempt's load may still reach it."""

    attempt: AttemptInputs
    cache: ClusterCache
    _verdicts: dict[str, bool] = field(default_factory=dict)

    def has_left(self, workload: Object, pod: Object) -> bool:
        """Whether this old pod of the workload can no longer affect the trial's values."""
        if not pods.is_leaving(pod):
            return False
        metadata = pod["metadata"]
        if metadata["uid"] not in self._verdicts:
            reason = self._reason_to_wait(workload, pod)
            log.debug("old pod %s is stopping, and %s", metadata["name"], reason or "gets no load")
            self._verdicts[metadata["uid"]] = reason is None
        return self._verdicts[metadata["uid"]]

    def _reason_to_wait(self, workload: Object, pod: Object) -> str | None:
        experiment, namespace = self.attempt.experiment, pod["metadata"]["namespace"]
        if any(metric.type in _MONITORING for metric in experiment.spec.metrics):
            return "a query of the monitoring system might count it"
        own = {other["metadata"]["uid"] for other in self.cache.pods_of(workload)}
        others = any(
            other["metadata"]["uid"] not in own
            and not (pods.is_over(other) or pods.has_ended(other))
            for other in self.cache.all(workloads.pods_in(namespace))
        )
        job = dig(self.attempt.trial.job, "spec", "template", "spec")
        used = workloads.used_by(job, "ConfigMap")
        scripts = [
            doc.get("data") for doc in experiment.resources if doc["metadata"]["name"] in used
        ]
        services = self.cache.api.find_if_allowed(Ref("v1", "Service", namespace)) or []
        load = json.dumps([job["containers"], scripts])
        return reason_to_wait(pod, services, load, has_neighbours=others)


def has_switched(rollout: RolloutWatcher) -> bool:
    """Whether the new pods are ready and the old are stopping, so that Services can follow.

    The workload's status says so a moment later.
    """
    if (obj := rollout.cache.one(rollout.ref)) is None:
        return False
    own = rollout.cache.pods_of(obj)
    serving = [pod for pod in own if not (pods.is_leaving(pod) or pods.is_over(pod))]
    return len(serving) == workloads.desired_pods(obj) and all(
        pods.is_ready(pod) and attempt_of(pod) == rollout.token for pod in serving
    )


def reason_to_wait(
    pod: Object, services: Sequence[Object], load: str, *, has_neighbours: bool
) -> str | None:
    """Why a pod that is being deleted may still get work. `load` is the text of the Job."""
    own = [
        service
        for service in services
        if (selector := service["spec"].get("selector"))
        and selector.items() <= labels_of(pod).items()
    ]
    if not own:
        return "has no Service, so it may fetch its work itself"
    for service in own:
        if (
            service["spec"].get("publishNotReadyAddresses")
            or service["spec"].get("clusterIP") == "None"
        ):
            return f"may still be listed by Service {service['metadata']['name']}"
    names = "|".join(re.escape(service["metadata"]["name"]) for service in own)
    if has_neighbours and not re.search(rf"(?<![\w-])({names})(?![\w-])", load):
        return "the load may come through another pod, over a connection that is still open"
    return None
