"""The cluster as one trial sees it: what is there now, and why a pod is not running yet."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from kubetrial.errors import InfrastructureFault, TrialFailure
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.client.watch import Waiting, Watches
from kubetrial.kube.node_autoscalers import ScaleUp
from kubetrial.kube.status import pods
from kubetrial.kube.status.workloads import pods_in, pods_of, used_by
from kubetrial.redaction import opened, redact, remember_setting, remember_within, tail
from kubetrial.spec.objects import Object, Ref, all_containers, dig
from kubetrial.spec.reasons import Reason

_STUCK_POD_TIMEOUT = 20  # the kubelet has retried by then, so waiting longer rarely helps


@dataclass(frozen=True)
class ClusterCache:
    """Reads objects from shared watches, and explains what holds up or has ended a pod."""

    api: Api
    watches: Watches
    report: Callable[[str], None] = lambda what: None
    _scale_ups: dict[str, ScaleUp] = field(default_factory=dict)
    _searched_for_secrets: set[Ref] = field(default_factory=set)

    def all(self, ref: Ref) -> list[Object]:
        return self.watches.all(self.api, ref)

    def one(self, ref: Ref) -> Object | None:
        return self.watches.one(self.api, ref)

    def pods_of(self, obj: Object) -> list[Object]:
        namespace = obj["metadata"].get("namespace")
        return pods_of(obj, self.all(pods_in(namespace))) if namespace else []

    def wait(self, check: Callable[[], Waiting | None], seconds: float, reason: str) -> None:
        self.watches.wait(self.api.stop, check, seconds, reason, self.report)

    def warnings(self, namespace: str) -> list[Object]:
        """Warning events, oldest first."""
        events = self.all(Ref("v1", "Event", namespace))
        return sorted(events, key=lambda e: e.get("lastTimestamp") or e.get("eventTime") or "")

    def last_warning(self, obj: Object, reason: str | None = None) -> Object | None:
        about = [
            event
            for event in self.warnings(obj["metadata"]["namespace"])
            if event["involvedObject"].get("uid") == obj["metadata"]["uid"]
            and reason in (None, event.get("reason"))
        ]
        return about[-1] if about else None

    def failure(self, crash: pods.Crash, reason: str) -> TrialFailure:
        reason = Reason.OOM_KILLED if crash.out_of_memory else reason
        logs = self.last_lines(crash.pod, crash.container, previous=crash.restarted)
        return TrialFailure(reason, redact(str(crash)), logs)

    def remember_secrets(self, namespace: str, pod_spec: Object) -> None:
        """Register the credentials that such a pod has, as its log or answers may echo them."""
        for container in all_containers(pod_spec):
            remember_within(" ".join((*container.get("command", ()), *container.get("args", ()))))
            for variable in container.get("env", ()):
                remember_setting(variable["name"], variable.get("value", ""))
        for kind in ("Secret", "ConfigMap"):
            for name in used_by(pod_spec, kind):
                with suppress(ApiError, InfrastructureFault):
                    self._remember_secrets_in(Ref("v1", kind, namespace, name))

    def _remember_secrets_in(self, ref: Ref) -> None:
        if ref in self._searched_for_secrets or not (obj := self.api.but(timeout=0).get(ref)):
            return
        self._searched_for_secrets.add(ref)
        if ref.kind == "Secret":
            opened(obj)
            return
        for key, value in (obj.get("data") or {}).items():
            remember_setting(key, value)

    def last_lines(self, pod: Object, container: str, *, previous: bool = False) -> str:
        """The end of a container's log, if any. It may be restarting, so both logs are tried."""
        api = self.api.but(timeout=0)
        self.remember_secrets(pod["metadata"]["namespace"], pod["spec"])
        for earlier in (previous, not previous):
            with suppress(ApiError, InfrastructureFault):
                query = {"tailLines": "50", "previous": str(earlier).lower()}
                text = api.log(pod, container, **query)
                if text.strip() and not text.startswith("unable to retrieve container logs"):
                    return tail(text)
        return ""

    def why_pending(self, pod: Object) -> Waiting | None:
        """What keeps a pod from starting. Raises if that is the configuration's own fault."""
        name = f"pod {pod['metadata']['name']}"
        if not pod["spec"].get("nodeName"):
            scheduled = pods.condition(pod, "PodScheduled")
            said = scheduled.get("message", "").split(". preemption")[0]
            if scheduled.get("reason") != "Unschedulable":
                return Waiting(f"{name} to be scheduled", Reason.NOT_SCHEDULED)
            if pods.fits_no_node(pod, self._nodes):
                uid = pod["metadata"]["uid"]
                return self._scale_ups.setdefault(uid, ScaleUp(self.api, pod)).waiting(said)
            return Waiting(f"room for {name}: {said}", Reason.CLUSTER_FULL)
        held = [waiting for s in pods.statuses(pod) if (waiting := dig(s, "state", "waiting"))]
        for waiting in held:
            reason, said = waiting.get("reason", ""), redact(waiting.get("message", ""))
            if reason == "InvalidImageName" or pods.blames_memory(said):
                reason = Reason.OOM_KILLED if pods.blames_memory(said) else reason
                raise TrialFailure(reason, f"{name} cannot start: {said}")
            if "Image" in reason:
                return Waiting(
                    f"the image of {name}: {said}", Reason.IMAGE_PULL_FAILED, _STUCK_POD_TIMEOUT
                )
            if reason.startswith("CreateContainer"):
                return Waiting(f"{name} to start: {said}", reason, _STUCK_POD_TIMEOUT)
        if any(s.get("started") or s.get("restartCount") for s in pods.statuses(pod)):
            return None
        if dig(pod, "status", "phase") != "Pending":
            return None
        said = redact(dig(self.last_warning(pod), "message", default=""))
        if pods.blames_memory(said):
            raise TrialFailure(Reason.OOM_KILLED, f"{name} has too little memory to start")
        return Waiting(f"{name} to start{said and ': '}{said}", Reason.POD_NOT_STARTED)

    def refusal(self, event: Object, replicas: int) -> Waiting:
        """Judge a controller's report that it may not create a pod."""
        parent = event["involvedObject"]
        said = redact(event.get("message", "").removeprefix("Error creating: "))
        subject = f"a pod of {parent['kind']} {parent['name']}"
        if pods.is_never_admitted(said, replicas):
            raise TrialFailure(Reason.POD_REJECTED, f"{subject} is not allowed: {said}")
        if "exceeded quota" in said:
            return Waiting(f"room for {subject}: {said}", Reason.CLUSTER_FULL)
        return Waiting(
            f"{subject} to be created: {said}", Reason.POD_NOT_CREATED, _STUCK_POD_TIMEOUT
        )

    @cached_property
    def _nodes(self) -> list[Object] | None:
        return self.api.find_if_allowed(Ref("v1", "Node"))
