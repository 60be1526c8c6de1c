"""Following one workload from a patch until only new pods serve, and then through the load.

When a patched pod crashes, the old one keeps serving and a load test would pass on the wrong
settings. So pods are judged one by one, by the attempt stamped on them, not by the workload's
status alone.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from kubetrial.errors import InfrastructureFault, TrialFailure
from kubetrial.kube.cache import ClusterCache
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.client.watch import Waiting
from kubetrial.kube.labels import STOP_FIRST, attempt_of, template_attempt
from kubetrial.kube.status import pods, settings, workloads
from kubetrial.spec.objects import Object, Ref, annotations_of, dig
from kubetrial.spec.reasons import Reason

log = logging.getLogger(__name__)

_STOP_FIRST_HINT = (
    "; the old pods keep serving meanwhile, unless the trial template sets `stopOldPodsFirst: true`"
)
_ROOM_AFTER = 2.0  # seconds without room, after which old pods may make way
_REFUSED_AFTER = 1.0  # seconds without a pod, after which a refusal is taken to be about ours


def history_of(workload: Ref) -> Ref:
    """The kind in which a workload keeps its earlier pod templates."""
    kind = "ReplicaSet" if workload.kind in workloads.WITH_REPLICA_SETS else "ControllerRevision"
    return Ref("apps/v1", kind, workload.namespace)


@dataclass
class RolloutWatcher:
    """Says what a workload's rollout is still waiting for, and raises if its pods go wrong."""

    cache: ClusterCache
    ref: Ref
    generation: int = 0
    """The workload's generation once written. An older copy is the watch lagging behind."""
    token: str | None = None
    """The attempt on its pod template, or None if that carries no stamp."""
    must_be_ready: bool = True
    old_warnings: frozenset[str] = frozenset()
    """The resource versions of the warning events from before the patch."""
    exact: bool = True
    """Whether a pod must have the settings of its template, as it must to be measured."""
    original: Object | None = None
    """The workload before it was patched. If given, only the patched settings must be exact."""
    _asked: Object | None = None
    has_left: Callable[[Object, Object], bool] = lambda workload, pod: False
    """Whether an old pod gets no more traffic, and so need not be waited for."""
    _excused: dict[tuple[str, str], int] = field(default_factory=dict)
    _since: dict[str, float] = field(default_factory=dict)
    _deleted: set[str] = field(default_factory=set)

    def remaining(self) -> Waiting | None:
        obj = self.cache.one(self.ref)
        if obj is None or obj["metadata"]["generation"] < self.generation:
            return Waiting(f"{self.ref} to appear", Reason.WORKLOAD_MISSING, 20)
        if template_attempt(obj) != self.token and self.generation:
            raise InfrastructureFault(
                Reason.PATCH_UNDONE, f"someone else has rolled back {self.ref}"
            )
        fresh, old = self._pods(obj)
        self._raise_if_altered(obj, fresh)
        if not workloads.is_observed(obj):
            return Waiting(f"the controller of {self.ref}", Reason.CONTROLLER_SILENT)
        if dig(obj, "status", "abort"):
            said = dig(obj, "status", "message", default="it was aborted")
            raise TrialFailure(Reason.ROLLOUT_FAILED, f"{self.ref} gave up on the new pods: {said}")
        self._replace_by_hand(obj, fresh, old)
        obstacles = [waiting for pod in fresh if (waiting := self.cache.why_pending(pod))]
        obstacles += self._refusal(obj, fresh)
        no_room = [waiting for waiting in obstacles if waiting.fault == Reason.CLUSTER_FULL]
        crowded = bool(no_room and old and self.generation) and self.ref.kind == "Deployment"
        if self._lasted("no room", crowded, _ROOM_AFTER) and not self._make_room(obj):
            hint = _STOP_FIRST_HINT if self.exact else ""
            return replace(no_room[0], what=f"{no_room[0].what}{hint}")
        if obstacles:
            return max(obstacles, key=lambda waiting: waiting.timeout is not None)
        if self.must_be_ready and (waiting := self._unready(obj, fresh)):
            return waiting
        if old := [pod for pod in old if not (self.must_be_ready and self.has_left(obj, pod))]:
            # With new pods ready, one that lingers says nothing about the new settings.
            name = old[0]["metadata"]["name"]
            return Waiting(
                f"old pod {name} to stop", Reason.OLD_POD_STUCK if self.must_be_ready else ""
            )
        return None

    def crashes(self) -> Iterator[pods.Crash]:
        if obj := self.cache.one(self.ref):
            for pod in self._pods(obj)[0]:
                yield from pods.crashes(pod)

    def raise_if_crashing(self, *, excuse: bool) -> None:
        """Fail on running out of memory or on a second crash.

        Programs often exit while something they need is starting, so such crashes are excused.
        """
        for crash in self.crashes():
            key = (crash.pod["metadata"]["uid"], crash.container)
            if pods.is_ready(crash.pod):
                continue
            if excuse:
                self._excused[key] = crash.count
            if crash.out_of_memory or crash.count - self._excused.get(key, 0) >= 2:
                raise self.cache.failure(crash, Reason.CRASH_LOOP_BACK_OFF)

    def raise_if_disturbed(self, start: datetime, end: datetime | None, autoscaled: bool) -> None:
        """Fail if a pod crashed, vanished or was replaced between those times."""

        def within(moment: datetime | None) -> bool:
            return moment is not None and start <= moment and (end is None or moment <= end)

        obj = self.cache.one(self.ref)
        if obj is None or pods.is_leaving(obj):
            raise InfrastructureFault(
                Reason.WORKLOAD_MISSING, f"{self.ref} was deleted during the trial"
            )
        if template_attempt(obj) != self.token and self.generation:
            raise InfrastructureFault(
                Reason.PATCH_UNDONE, f"someone else has rolled back {self.ref}"
            )
        self._raise_if_altered(obj, self._pods(obj)[0])
        for pod in self.cache.pods_of(obj):
            name, cause = pod["metadata"]["name"], pods.disruption(pod) or ""
            if (attempt_of(pod) != self.token and self.generation) or pods.left_before(pod, start):
                continue
            if "exceed" in cause and "limit" in cause:
                raise TrialFailure(Reason.EVICTED, f"pod {name} was evicted: {cause}")
            replaced = within(pods.created(pod)) and pods.created(pod) > start
            if cause or (not autoscaled and (replaced or (pods.is_leaving(pod) and end is None))):
                message = (
                    f"a pod of {self.ref} was replaced during the trial{cause and ': '}{cause}"
                )
                raise InfrastructureFault(Reason.POD_LOST, message)
        for crash in self.crashes():
            if within(crash.time):
                raise self.cache.failure(crash, Reason.CRASHED)

    def prune_history(self, *, last: bool = False) -> None:
        """Delete what earlier trials left, which would push out the owner's rollback history.

        The last time, the API server is asked, as no later call would see what a watch has missed.
        """
        if obj := self.cache.one(self.ref):
            for revision in self._history(obj, from_server=last):
                stale = template_attempt(revision) not in (None, self.token, template_attempt(obj))
                if stale and not dig(revision, "spec", "replicas"):
                    with suppress(ApiError):  # Kubernetes' `edit` role may not delete revisions
                        self.cache.api.delete(revision)

    def _pods(self, obj: Object) -> tuple[list[Object], list[Object]]:
        """The pods with the new settings, and those that should go."""
        fresh: list[Object] = []
        old: list[Object] = []
        for pod in self.cache.pods_of(obj):
            if not pods.is_over(pod):
                stale = self.generation and attempt_of(pod) != self.token
                (old if stale or pods.is_leaving(pod) else fresh).append(pod)
        return fresh, old

    def _raise_if_altered(self, obj: Object, fresh: list[Object]) -> None:
        """A webhook may change a pod as it is created, and a VPA may resize it later."""
        if not self.exact or obj["metadata"]["generation"] < self.generation:
            return
        self._asked = self._asked or obj
        if found := settings.differences(self._asked, obj, self.original):
            raise InfrastructureFault(
                Reason.PATCH_UNDONE, f"someone else has changed {self.ref}: {'; '.join(found)}"
            )
        for pod in fresh:
            settings.raise_if_altered(self._asked, pod, self.original)

    def _history(self, obj: Object, *, from_server: bool = False) -> list[Object]:
        read = self.cache.api.find if from_server else self.cache.all
        return [item for item in read(history_of(self.ref)) if workloads.is_child(item, obj)]

    def _unready(self, obj: Object, fresh: list[Object]) -> Waiting | None:
        if unready := next((pod for pod in fresh if not pods.is_ready(pod)), None):
            said = dig(self.cache.last_warning(unready), "message", default="").strip()
            return Waiting(f"pod {unready['metadata']['name']} to be ready{said and ': '}{said}")
        if left := workloads.rollout_remaining(obj):
            return Waiting(f"{self.ref}: {left}", Reason.ROLLOUT_STALLED)
        if len(fresh) != workloads.desired_pods(obj):
            return Waiting(f"the pods of {self.ref}", Reason.ROLLOUT_STALLED)
        return None

    def _refusal(self, obj: Object, fresh: list[Object]) -> list[Waiting]:
        wanted = workloads.desired_pods(obj)
        parents = [obj]
        if self.ref.kind in workloads.WITH_REPLICA_SETS:
            parents = [rs for rs in self._history(obj) if template_attempt(rs) == self.token]
        events = [
            event
            for parent in parents
            if (event := self.cache.last_warning(parent, "FailedCreate"))
            and event["metadata"]["resourceVersion"] not in self.old_warnings
            and len(fresh) < min(wanted, workloads.desired_pods(parent))
        ]
        if self._lasted("refused", bool(events), _REFUSED_AFTER):
            return [self.cache.refusal(events[0], wanted)]
        return []

    def _replace_by_hand(self, obj: Object, fresh: list[Object], old: list[Object]) -> None:
        """Delete the old pods that the controller will not.

        It replaces none under `OnDelete`, and a StatefulSet waits for ever on a broken pod.
        """
        on_delete = dig(obj, "spec", "updateStrategy", "type") == "OnDelete"
        settled = all(map(pods.is_ready, fresh)) and not any(map(pods.is_leaving, old))
        complete = len(fresh) + len(old) >= workloads.desired_pods(obj)
        broken = [pod for pod in old if self.ref.kind == "StatefulSet" and not pods.is_ready(pod)]
        for pod in broken or (old[:1] if on_delete and settled and complete else []):
            if pod["metadata"]["uid"] not in self._deleted and not pods.is_leaving(pod):
                self._deleted.add(pod["metadata"]["uid"])
                self.cache.api.delete(pod)

    def _make_room(self, obj: Object) -> bool:
        """Stop the old pods if the experiment allows it, and say whether it does.

        A rolling update needs room for old and new at once, which the new alone might not.
        """
        allowed = [
            old
            for old in self._history(obj)
            if template_attempt(old) != self.token
            and any(STOP_FIRST in annotations_of(each["spec"]["template"]) for each in (obj, old))
        ]
        for old in allowed:
            if dig(old, "spec", "replicas"):
                log.debug("stopping the pods of %s to make room", Ref.of(old))
                self.cache.api.merge(Ref.of(old), {"spec": {"replicas": 0}})
                self._since.pop("no room", None)
        return bool(allowed)

    def _lasted(self, state: str, holds: bool, seconds: float) -> bool:
        if not holds:
            self._since.pop(state, None)
            return False
        return time.monotonic() - self._since.setdefault(state, time.monotonic()) >= seconds
