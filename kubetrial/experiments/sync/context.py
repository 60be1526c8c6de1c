"""One custom resource, and what a pass over all of them works with."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from kubetrial.kube.client.api import Api
from kubetrial.spec.objects import Object, Ref, annotations_of, dig, labels_of, merge_patch_between
from kubetrial.store import Database, Identity

_FINALIZER = "kubetrial.dev/teardown"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class CustomResource:
    """Reads one applied resource, and writes its finalizer and its status."""

    def __init__(self, api: Api, obj: Object) -> None:
        self._api, self.obj, self.ref = api, obj, Ref.of(obj)

    @property
    def status(self) -> Object:
        return dict(self.obj.get("status") or {})

    @property
    def deleting(self) -> bool:
        return bool(dig(self.obj, "metadata", "deletionTimestamp"))

    @property
    def declared(self) -> Object:
        """The resource as its author wrote it."""
        metadata = {
            "name": self.ref.name,
            "namespace": self.ref.namespace,
            "labels": labels_of(self.obj),
            "annotations": {
                k: v for k, v in annotations_of(self.obj).items() if k != _LAST_APPLIED
            },
        }
        written = {key: self.obj[key] for key in ("apiVersion", "kind", "spec") if key in self.obj}
        return written | {"metadata": metadata}

    @property
    def digest(self) -> str:
        """Unlike the generation, this changes with the annotations too."""
        return hashlib.sha256(json.dumps(self.declared, sort_keys=True).encode()).hexdigest()[:12]

    @property
    def changed(self) -> bool:
        """Whether it declares something that has not been acted on."""
        return self.status.get("digest") != self.digest

    def hold(self, held: bool) -> None:
        """Add or remove our finalizer, which makes a deletion wait for our teardown."""
        finalizers = dig(self.obj, "metadata", "finalizers", default=[])
        if (_FINALIZER in finalizers) != held:
            wanted = [each for each in finalizers if each != _FINALIZER] + [_FINALIZER] * held
            version = self.obj["metadata"]["resourceVersion"]
            patch = {"metadata": {"finalizers": wanted, "resourceVersion": version}}
            self.obj = self._api.merge(self.ref, patch)

    def report(self, **fields: Any) -> None:
        """Set these fields of the status, if they differ. None removes one."""
        if message := fields.get("message"):  # kubectl has no such option
            fields["message"] = message.replace("use --new", "delete it and apply it again")
        fields["observedGeneration"] = self.obj["metadata"]["generation"]
        wanted = {k: v for k, v in (self.status | fields).items() if v is not None}
        if wanted != self.status:
            patch = {"status": merge_patch_between(self.status, wanted)}
            self._api.call("PATCH", f"{self._api.path(self.ref)}/status", body=patch)
            self.obj = self.obj | {"status": wanted}


class FlowRunOutcome(NamedTuple):
    """What has become of the flow run that was started for a resource."""

    state: Literal["starting", "ended", "failed", "lost"]
    """`starting` lasts long enough for a run to take its lock, which then speaks for it."""
    message: str = ""


class FlowRuns(Protocol):
    """Starts, looks up and cancels flow runs, so that syncing need not import Prefect."""

    def start(self, flow: str, parameters: Object, key: str) -> str:
        """Have the flow's deployment run, once for each key, and return the run's id."""

    def outcome(self, run: str) -> FlowRunOutcome: ...

    def cancel(self, run: str) -> None: ...


@dataclass(frozen=True)
class SyncContext:
    """What one pass over the custom resources works with."""

    api: Api
    database: Database
    flows: FlowRuns
    log: Callable[[str], None]
    starting: set[Identity] = field(default_factory=set)
    """Experiments for which a run is on its way, though none has the lock yet."""
    trialling: set[Identity] = field(default_factory=set)
    """Those whose run, if they have one, is for a trial that a user wrote."""

    def identity(self, resource: CustomResource, name: str | None = None) -> Identity:
        server = self.api.transport.kubeconfig.server
        return Identity(server, resource.ref.namespace, name or resource.ref.name)

    def outcome(self, resource: CustomResource) -> FlowRunOutcome:
        run = resource.status.get("flowRun")
        return self.flows.outcome(run) if run else FlowRunOutcome("lost")

    def start(
        self, resource: CustomResource, flow: str, parameters: Object, **status: object
    ) -> None:
        """Start a run for the resource. A repeated call finds the same run by its key."""
        resource.hold(True)
        key = (
            f"{resource.obj['metadata']['uid']} {resource.digest} {resource.status.get('flowRun')}"
        )
        run = self.flows.start(flow, parameters | {"namespace": resource.ref.namespace}, key)
        resource.report(flowRun=run, digest=resource.digest, phase="Starting", message="", **status)
        self.log(f"started {flow} for {resource.ref}")

    def cancel_if_starting(self, resource: CustomResource) -> bool:
        """True if a run may yet begin, so that teardown must wait for a later pass."""
        if self.outcome(resource).state != "starting":
            return False
        self.flows.cancel(resource.status["flowRun"])
        return self.outcome(resource).state == "starting"
