"""What one pass over the custom resources works with, and its interface to Prefect's flow runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from kubetrial.kube.client.api import Api
from kubetrial.objects import Object
from kubetrial.store import Database, Identity
from kubetrial.sync.resource import CustomResource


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
