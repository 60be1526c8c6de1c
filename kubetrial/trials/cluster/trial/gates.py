"""Readiness gates: conditions that the experiment asks to wait for."""

from dataclasses import dataclass

from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.status import pods, workloads
from kubetrial.spec import Selector
from kubetrial.spec.objects import Object, Ref, dig, labels_of

_PREFIXES = ("kubetrial.dev/", "stormforge.io/", "redskyops.dev/")
APP_READY = "kubetrial.dev/app-ready"


def built_in(condition: str) -> str | None:
    """The name of the condition if it is one of ours, under any of its prefixes."""
    return condition.partition("/")[2] if condition.startswith(_PREFIXES) else None


@dataclass(frozen=True)
class ConditionCheck:
    """Checks whether an object, or all that a selector matches, has a gate's conditions."""

    ref: Ref
    conditions: tuple[str, ...]
    selector: Selector | None = None
    generation: int = 0

    def remaining(self, cache: ClusterCache) -> Waiting | None:
        found = [obj for obj in cache.all(self.ref) if self._selects(obj)]
        if not found:
            return Waiting(f"{self.ref} to exist")
        for obj in found:
            if obj["metadata"].get("generation", 0) < self.generation:
                return Waiting(f"{Ref.of(obj)} to show the patch")
            for condition in self.conditions:
                if not holds(condition, obj, cache.pods_of(obj)):
                    return Waiting(f"{Ref.of(obj)} to be {condition}")
        return None

    def _selects(self, obj: Object) -> bool:
        if self.ref.name:
            return bool(obj["metadata"]["name"] == self.ref.name)
        gone = obj["kind"] == "Pod" and pods.is_leaving(obj)
        return not gone and (self.selector or Selector()).matches(labels_of(obj))


def holds(condition: str, obj: Object, its_pods: list[Object]) -> bool:
    name = built_in(condition)
    if name == "always-true":
        return True
    if dig(obj, "status", "observedGeneration") is not None and not workloads.is_observed(obj):
        return False
    if name in ("app-ready", "rollout-status") and workloads.is_workload(Ref.of(obj)):
        return workloads.rollout_remaining(obj) is None
    if name in ("app-ready", "rollout-status", "pod-ready"):
        return all(pods.is_ready(pod) for pod in its_pods if not pods.is_over(pod))
    if name and name.startswith("status-"):
        field, _, value = name.removeprefix("status-").partition("-")
        status = {key.lower(): item for key, item in (obj.get("status") or {}).items()}
        return str(status.get(field.lower())).lower() == value.lower()
    found = pods.condition(obj, condition)
    observed = found.get("observedGeneration")
    return found.get("status") == "True" and workloads.is_current(observed, obj)
