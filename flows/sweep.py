"""The sweep flow: restore and clean up after runs that died. It is safe to schedule."""

from typing import Any

from prefect import get_run_logger

from kubetrial.delivery import applying
from kubetrial.errors import Skipped
from kubetrial.experiments.operations import cluster
from kubetrial.flows.public import PublicFlow, as_state
from kubetrial.flows.scheduled import scheduled_run
from kubetrial.flows.submitted import submitted_namespace
from kubetrial.kube.client.kubeconfig import NoKubeconfig


def sweep_flow(
    namespace: str | None = None, context: str | None = None, blocks: list[str] | None = None
) -> Any:
    """Undo what dead runs have left in a cluster. Live runs are left alone.

    Args:
        namespace: The one namespace to sweep. By default all of them.
        context: The kubeconfig context, by default the current one.
        blocks: Saved connections to use in place of this host's own, each as TYPE/NAME.
    """

    def work() -> list[str]:
        log = get_run_logger()
        try:
            where = (submitted_namespace(namespace), context)
            actions = cluster.sweep(*where, log.warning) + applying.sweep(*where, log.warning)
            undone = [str(action) for action in actions]
        except NoKubeconfig as error:  # a host that only runs local trials has the schedule too
            raise Skipped(str(error)) if scheduled_run() else error from None
        log.info("%s", "\n".join(undone) or "Nothing was left behind.")
        return undone

    return as_state(work, blocks)


sweep = PublicFlow[list[str]](sweep_flow, name="sweep", persist_result=False)
