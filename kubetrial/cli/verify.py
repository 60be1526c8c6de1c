"""The command that follows promoted changes."""

from typing import Annotated

from cyclopts import Parameter

from kubetrial.cli.options import Context, Json, Namespace
from kubetrial.cli.output import print_result, say, warn
from kubetrial.cli.prefect_server import start_prefect
from kubetrial.errors import KubetrialError
from kubetrial.workloads.scan.options import HistoryOptions


def verify(
    name: Annotated[
        str | None, Parameter(help="The experiment's name. With none, all that were promoted.")
    ] = None,
    /,
    *,
    namespace: Namespace = None,
    context: Context = None,
    hours: Annotated[
        float, Parameter(help="How long a change must run well to count as held (default 24).")
    ] = 24,
    prometheus: Annotated[
        str | None,
        Parameter(help="A Prometheus with cAdvisor's metrics. By default one is sought."),
    ] = None,
    prometheus_label: Annotated[
        tuple[str, ...], Parameter(help="NAME=VALUE, which picks this cluster's series.")
    ] = (),
    json: Json = False,
) -> None:
    """See whether promoted changes have arrived, and whether they hold. Exit 1 on a regression."""
    from kubetrial.delivery.verification.looking import VerifyRequest
    from kubetrial.delivery.verification.result import overview

    history = HistoryOptions(prometheus=prometheus, prometheus_label=prometheus_label)
    request = VerifyRequest(name, namespace, context, history, hours)
    if not request.deliveries():
        say("Nothing has been promoted yet. `kubetrial promote NAME --write DIR` does that.")
        return print_result([], json=json)
    start_prefect()
    from kubetrial.flows.verify import verify_changes

    found = verify_changes.start(request, warn)
    if name is None:
        print_result(found, overview(found), json=json)
    else:
        verdict = found[0].verdict
        print_result(found, verdict.summary, verdict.usage, " ".join(verdict.gaps), json=json)
    for step in filter(None, (verification.next_step for verification in found)):
        say(step)
    if regressed := [verification.name for verification in found if verification.needs_action]:
        raise KubetrialError(f"{', '.join(regressed)} regressed")
    return None
