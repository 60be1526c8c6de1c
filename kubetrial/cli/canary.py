"""The command that tries a change on real traffic."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from kubetrial.cli.check import conclude
from kubetrial.cli.options import Context, Json, Namespace
from kubetrial.cli.output import agreed, say, warn
from kubetrial.cli.prefect_server import start_prefect
from kubetrial.cli.run import stop_on_signals
from kubetrial.cli.tune import NO_HISTORY, History, Yes
from kubetrial.delivery.canary.options import CanaryOptions
from kubetrial.errors import KubetrialError, Stopped
from kubetrial.waiting import Stop

if TYPE_CHECKING:
    from kubetrial.delivery.canary.steps import Canary
    from kubetrial.report import Verdict

_AS_USUAL = CanaryOptions()


def canary(
    workload: Annotated[str, Parameter(help="deployment/NAME or rollout/NAME.")],
    /,
    *,
    settings: Annotated[
        tuple[str, ...],
        Parameter(
            name="--set",
            help="cpu=200m, memory_limit=256Mi, cpu_limit=none or SIDECAR_cpu=20m. Repeat it for "
            "more. With no change, it tries the answer of tune, or what the pods' usage implies.",
        ),
    ] = (),
    source: Annotated[
        str | None,
        Parameter(
            name="--from",
            allow_leading_hyphen=True,
            help="KRR's JSON, a VPA or a changed manifest: a file, - for standard input, "
            "or vpa/NAME.",
        ),
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    options: Annotated[CanaryOptions, Parameter(name="*")] = _AS_USUAL,
    history: History = NO_HISTORY,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Try a change on real traffic, and print Markdown for its pull request. Exit 1 if it fails."""
    from kubetrial.delivery.canary.steps import Canary, CanaryRequest
    from kubetrial.experiments.tuning.steps import Proposal

    request = CanaryRequest(
        workload=workload,
        namespace=namespace,
        context=context,
        proposal=Proposal(settings, source) if settings or source else None,
        options=options,
        history=history,
    )
    steps = Canary(request)
    _show(steps)
    if not (yes or agreed("Send real traffic to them?")):
        raise KubetrialError("nothing was started; pass --yes to agree without being asked")

    verdict = _run_flow(steps)
    conclude(verdict, steps.findings(), steps.change.as_change(), json=json)


def _show(steps: "Canary") -> None:
    plan = steps.plan
    for name, field, was, now in steps.change.as_change().table[1:]:
        say(f"{name}: {field} from {was or 'nothing'} to {now or 'nothing'}")
    say("\n".join(plan))
    for warning in steps.warnings:
        warn(warning)


def _run_flow(steps: "Canary") -> "Verdict":
    start_prefect()
    from kubetrial.flows import run_canary

    stop = Stop()
    interrupted = stop_on_signals(steps.name, stop)
    try:
        return run_canary.start(steps, stop, say)
    except Stopped:
        if not interrupted:
            raise
        say("The canary is out of service. Its pods finish their work, and then go.")
        raise KeyboardInterrupt from None
