"""The sync flow: start what kubectl has applied, report on it, and tear down what it deleted."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelling

from kubetrial.errors import KubetrialError
from kubetrial.experiments.sync import cycle
from kubetrial.experiments.sync.context import FlowRunOutcome
from kubetrial.flows.public import PublicFlow, as_state
from kubetrial.flows.served import deployment_name
from kubetrial.flows.submitted import submitted_namespace
from kubetrial.spec.objects import Object

_LOCK_TIMEOUT = timedelta(minutes=2)  # for a flow run that has started to take its lock


@dataclass(frozen=True)
class _PrefectFlowRuns:
    """Starts, follows and cancels the flow runs that custom resources ask for."""

    client: SyncPrefectClient
    shared: Object
    """Parameters that every run gets."""

    def start(self, flow: str, parameters: Object, key: str) -> str:
        try:
            deployment = self.client.read_deployment_by_name(f"{flow}/{deployment_name(flow)}")
        except ObjectNotFound:
            raise KubetrialError(f"{flow} is not deployed; run `kubetrial serve`") from None
        run = self.client.create_flow_run_from_deployment(
            deployment.id, parameters=self.shared | parameters, idempotency_key=key
        )
        return str(run.id)

    def outcome(self, run: str) -> FlowRunOutcome:
        try:
            state = self.client.read_flow_run(UUID(run)).state
        except ObjectNotFound:
            state = None
        if state is None or state.is_crashed() or state.is_cancelled():
            return FlowRunOutcome("lost")
        if state.is_final():
            return FlowRunOutcome("failed" if state.is_failed() else "ended", state.message or "")
        # A run whose process was killed stays as it is in Prefect, for ever.
        recent = datetime.now(UTC) - state.timestamp < _LOCK_TIMEOUT
        return FlowRunOutcome("starting" if recent or state.is_scheduled() else "lost")

    def cancel(self, run: str) -> None:
        state = self.client.read_flow_run(UUID(run)).state
        if state and not (state.is_cancelling() or state.is_final()):
            self.client.set_flow_run_state(
                UUID(run), Cancelling(message="its resource was deleted")
            )


def sync_flow(
    namespace: str | None = None, context: str | None = None, blocks: list[str] | None = None
) -> Any:
    """Act on the Experiments, Trials and HostingDeployments that kubectl has applied.

    Args:
        namespace: The one namespace to follow. By default all of them.
        context: The kubeconfig context, by default the current one.
        blocks: Saved connections to use in place of this host's own, each as TYPE/NAME.
    """

    def work() -> None:
        log = get_run_logger()
        shared = {key: value for key, value in (("context", context), ("blocks", blocks)) if value}
        with get_client(sync_client=True) as client:
            flows = _PrefectFlowRuns(client, shared)
            problems = cycle.sync(
                submitted_namespace(namespace), context, flows, lambda what: log.info("%s", what)
            )
        if problems:
            raise KubetrialError("\n".join(problems))

    return as_state(work, blocks)


sync = PublicFlow[None](sync_flow, name="sync", persist_result=False)
