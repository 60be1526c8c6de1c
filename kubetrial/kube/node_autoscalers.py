"""Working with Karpenter and the cluster autoscaler, which add and remove nodes.

A pod that fits on none of today's nodes may fit on one that is yet to come. Neither autoscaler can
be detected with a namespace's rights, but both say what they will do in events on the pod.
"""

import logging
import re
import time
from dataclasses import dataclass, field

from kubetrial.errors import TrialFailure
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.labels import with_metadata
from kubetrial.spec.objects import Object, Ref, annotations_of, dig
from kubetrial.spec.reasons import Reason

log = logging.getLogger(__name__)

ANSWER_TIMEOUT = 45.0
"""Seconds of silence that show that there is no autoscaler. They answer in about 10."""

_ASK_EVERY = 1.0  # the shared watch has only warnings, and these events are not
_NOT_TO_BE_DISRUPTED = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
_ADDING = ("TriggeredScaleUp", "Nominated")
_AT_A_LIMIT = re.compile(r"max (node group|cluster|total)|backoff|limits? |not ready for scale-up")


def undisrupted(obj: Object) -> Object:
    """A copy of a pod, or of its controller, whose node is not removed to save money.

    Pods that say otherwise themselves are left so. A DaemonSet's would hold on to every node.
    """
    if obj["kind"] == "Pod":
        return _annotated(obj)
    if obj["kind"] == "DaemonSet" or not dig(obj, "spec", "template", "spec", "containers"):
        return obj
    return obj | {"spec": obj["spec"] | {"template": _annotated(obj["spec"]["template"])}}


def _annotated(pod: Object) -> Object:
    return with_metadata(pod, "annotations", _NOT_TO_BE_DISRUPTED | annotations_of(pod))


@dataclass
class ScaleUp:
    """Finds out whether a node is coming for one pod that fits on none."""

    api: Api
    pod: Object
    _since: float = field(default_factory=time.monotonic)
    _asked_at: float = float("-inf")
    _events: list[Object] = field(default_factory=list)

    def waiting(self, problem: str) -> Waiting:
        """What to wait for. Raises if no node will come, which is the configuration's fault."""
        name, events = f"pod {self.pod['metadata']['name']}", self._read_events()
        if adding := [event for event in events if event.get("reason") in _ADDING]:
            said = adding[-1].get("message", "")
            return Waiting(f"a new node for {name}: {said}", Reason.CLUSTER_FULL)
        refusals = [event.get("message", "") for event in events if _is_refusal(event)]
        if limited := next(filter(_AT_A_LIMIT.search, refusals), None):
            return Waiting(f"room for {name}: {limited}", Reason.CLUSTER_FULL)
        if not refusals and time.monotonic() - self._since < ANSWER_TIMEOUT:
            return Waiting(
                f"a node autoscaler to make room for {name}: {problem}", Reason.CLUSTER_FULL
            )
        log.debug("no node is coming for %s: %s", name, refusals or "no autoscaler has answered")
        raise TrialFailure(
            Reason.UNSCHEDULABLE, "; ".join((f"{name} fits on no node: {problem}", *refusals[-1:]))
        )

    def _read_events(self) -> list[Object]:
        if time.monotonic() - self._asked_at >= _ASK_EVERY:
            metadata = self.pod["metadata"]
            query = {"fieldSelector": f"involvedObject.uid={metadata['uid']}"}
            pages = self.api.pages(Ref("v1", "Event", metadata["namespace"]), query)
            self._events = [event for page in pages for event in page["items"]]
            self._asked_at = time.monotonic()
        return self._events


def _is_refusal(event: Object) -> bool:
    """Karpenter gives the same reason as the scheduler, so its message tells them apart."""
    by_karpenter = event.get("message", "").startswith("Failed to schedule pod")
    return by_karpenter or event.get("reason") == "NotTriggerScaleUp"
