"""The sweep flow: restore and clean up after runs that died. It is safe to schedule."""

from typing import Any

from prefect import get_run_logger

from kubetrial.control import verbs
from kubetrial.flows.public import PublicFlow, conclude


def sweep_flow(namespace: str | None = None, context: str | None = None) -> Any:
    """Undo what dead runs have left in a cluster. Live runs are left alone.

    Args:
        namespace: The one namespace to sweep. By default all of them.
        context: The kubeconfig context, by default the current one.
    """

    def work() -> list[str]:
        log = get_run_logger()
        undone = [str(action) for action in verbs.sweep(namespace, context, log.warning)]
        log.info("%s", "\n".join(undone) or "Nothing was left behind.")
        return undone

    return conclude(work)


sweep = PublicFlow(sweep_flow, name="sweep", persist_result=False)
