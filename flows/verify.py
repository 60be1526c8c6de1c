"""The verify flow: look at each promoted change, and fail if one has regressed.

It changes nothing in the cluster, so it is safe to schedule. Each change of state is an event,
`kubetrial.change.<state>`, on which a team's own automations can notify.
"""

from collections.abc import Callable
from typing import Any

from prefect import get_run_logger

from kubetrial.delivery.verification import looking
from kubetrial.delivery.verification.judging import HOURS_TO_HOLD
from kubetrial.delivery.verification.looking import VerifyRequest
from kubetrial.delivery.verification.result import Verification
from kubetrial.errors import KubetrialError, Skipped, Stopped
from kubetrial.flows.public import Call, FailedWithResult, PublicFlow, as_state
from kubetrial.flows.scheduled import scheduled_run
from kubetrial.flows.submitted import submitted_history, submitted_namespace
from kubetrial.spec.objects import Object
from kubetrial.tasks.artifacts import Artifact
from kubetrial.tasks.reporting import emit
from kubetrial.tasks.step import Step
from kubetrial.waiting import Stop

verify = Step(looking.verify, "verify {record.name}")


def run_verification(request: VerifyRequest, warn: Callable[[str], None]) -> list[Verification]:
    """One change that cannot be looked at does not keep the others from it."""
    deliveries = request.deliveries()
    if not deliveries and scheduled_run():
        raise Skipped("nothing has been promoted")
    found, problems = [], []
    for delivery in deliveries:
        try:
            found.append(verify(delivery, request))
        except Stopped:
            raise
        except KubetrialError as error:
            if len(deliveries) == 1:
                raise
            problems.append(f"{delivery.name} was not verified: {error}")
            warn(problems[-1])
        else:
            _publish(found[-1])

    regressions = [
        f"{each.name} has regressed: {each.reason}." for each in found if each.needs_action
    ]
    if problems and not found:
        raise KubetrialError("none of the changes could be verified")
    if regressions or problems:
        raise FailedWithResult("\n".join([*regressions, *problems]), found)
    return found


def _publish(verification: Verification) -> None:
    """A schedule looks often, so it shows an artifact only for news."""
    get_run_logger().info(
        "%s is %s: %s", verification.name, verification.state, verification.reason
    )
    is_news = verification.state != verification.last_state
    if is_news:
        emit(verification.record.identity, "change", verification.state, verification.to_object())
    if is_news or not scheduled_run():
        parts = [verification.verdict.as_markdown(), verification.next_step or ""]
        Artifact("markdown").show("\n".join(parts), verification.name)


def verify_flow(
    name: str | None = None,
    namespace: str | None = None,
    hours: float = HOURS_TO_HOLD,
    prometheus: str | None = None,
    prometheus_label: str | None = None,
    context: str | None = None,
    blocks: list[str] | None = None,
) -> Any:
    """See whether promoted changes have arrived, and hold. The run fails if one has regressed.

    Args:
        name: The experiment whose result was promoted. By default all of them.
        namespace: Only the experiments of this namespace.
        hours: How long a change must run well to count as held.
        prometheus: The URL of a Prometheus with cAdvisor's metrics. By default one is sought in
            the cluster.
        prometheus_label: NAME=VALUE, which picks this cluster's series. Put commas between several.
        context: The kubeconfig context, by default the one that each experiment ran with.
        blocks: Saved connections to use in place of this host's own, each as TYPE/NAME.
    """
    form = dict(locals())
    return as_state(lambda: run_verification(_request(form), _log_warning), blocks)


def _request(form: Object) -> VerifyRequest:
    return VerifyRequest(
        (form["name"] or "").strip() or None,
        submitted_namespace(form["namespace"]),
        form["context"],
        submitted_history(form["prometheus"], form["prometheus_label"], None),
        form["hours"],
    )


def _log_warning(message: str) -> None:
    get_run_logger().warning("%s", message)


class VerifyFlow(PublicFlow[list[Verification]]):
    """Looks at promoted changes, and returns a `Verification` of each."""

    def start(self, request: VerifyRequest, warn: Callable[[str], None]) -> list[Verification]:
        """Run what the command line has already checked."""
        found: list[Verification] = self._launch(_call(request, warn), Stop())
        return found

    def _prepare(self, given: dict[str, Any], blocks: list[str] | None, stop: Stop) -> Call:
        return _call(_request(given), _log_warning)


def _call(request: VerifyRequest, warn: Callable[[str], None]) -> Call:
    """Prefect is not given the address of Prometheus, which may hold a token."""
    shown = {name: getattr(request, name) for name in ("name", "namespace", "context", "hours")}
    return Call(shown, lambda: run_verification(request, warn))


verify_changes = VerifyFlow(verify_flow, name="verify", persist_result=False, retries=0)
