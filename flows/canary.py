"""The canary flow.

    discover → observe production → plan → serve under the guard → conclude

Read `run_canary_steps` first. The rest of this file is the two ways in: as a served flow, and as a
call from Python or a terminal. Neither sends a user's request to a new pod without `yes`.
"""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.runtime import flow_run

from kubetrial.delivery.canary.options import CanaryOptions
from kubetrial.delivery.canary.steps import Canary, CanaryRequest
from kubetrial.errors import InputError
from kubetrial.experiments.tuning.steps import Proposal
from kubetrial.flows.public import Call, FailedWithResult, PublicFlow, as_state
from kubetrial.flows.submitted import (
    chosen_run_name,
    submitted_history,
    submitted_namespace,
    submitted_source,
)
from kubetrial.flows.supervision import supervised
from kubetrial.report import Verdict
from kubetrial.spec.objects import Object
from kubetrial.tasks.canary import conclude, discover, observe, plan, serve
from kubetrial.tasks.form_fields import quoted_title
from kubetrial.waiting import Stop

Say = Callable[[str], None]

_OPTIONS = {option.name for option in fields(CanaryOptions)}


def run_canary_steps(canary: Canary, stop: Stop, also_say: Say = lambda line: None) -> Verdict:
    """Take one change to its verdict on real traffic. The user must have agreed to that."""

    def say(line: str) -> None:
        get_run_logger().info("%s", line)
        also_say(line)

    with supervised(stop):
        workload = discover(canary)
        production = observe.after(workload, canary)
        manifests = plan.after(production, canary)
        served = serve.after(manifests, canary, stop, say)
        verdict = conclude.after(served, canary)

    if not verdict.proven:
        raise FailedWithResult(f"The change {verdict.outcome}. {verdict.summary}", verdict)
    return verdict


def canary_flow(
    workload: str,
    namespace: str | None = None,
    settings: list[str] | None = None,
    source: str | None = None,
    length: str = "1h",
    yes: bool = False,
    max_slowdown: float | None = None,
    container: str | None = None,
    latency_query: str | None = None,
    errors_query: str | None = None,
    prometheus: str | None = None,
    prometheus_label: str | None = None,
    days: float | None = None,
    context: str | None = None,
    blocks: list[str] | None = None,
) -> Any:
    """Try a change on real traffic, beside a control. The run fails unless the change holds.

    Args:
        workload: As deployment/NAME or rollout/NAME.
        namespace: Its namespace, by default the context's.
        settings: Each as NAME=VALUE, such as cpu=200m or memory_limit=256Mi. With no change given,
            it is the answer of tune, or else what the usage of the live pods implies.
        source: vpa/NAME, or the text of KRR's JSON or of a changed manifest, which Prefect stores.
        length: How long the pods serve, such as 10m or 2h.
        yes: Agree that two added pods serve real users. Without it, the run only says which share
            of their requests that would be.
        max_slowdown: By how many percent latency may exceed the control's, by default 20.
        container: The container that cpu and memory mean, by default the application's.
        latency_query: PromQL for the counters of a histogram in seconds, such as
            job_seconds_bucket{pod="$pod"}. By default the usual series and the logs are read.
        errors_query: With that, a counter of failures, such as jobs_failed_total{pod="$pod"}.
        prometheus: The URL of a Prometheus. By default one is sought in the cluster.
        prometheus_label: NAME=VALUE, which picks this cluster's series. Put commas between several.
        days: Days of history to read, by default 7.
        context: The kubeconfig context, by default the current one.
        blocks: Saved connections to use in place of this host's own, each as TYPE/NAME.
    """
    form = dict(locals())

    def work() -> Verdict:
        canary = _agreed_to(form | {"source": submitted_source(source)}, quoted_title("yes"))
        return run_canary_steps(canary, Stop())

    return as_state(work, blocks)


def _agreed_to(given: Object, switch: str) -> Canary:
    """The canary that the parameters describe. `switch` is how the caller would say yes."""
    options = {name: given[name] for name in _OPTIONS if given.get(name) not in (None, "")}
    settings = given["settings"] or ()
    settings = (settings,) if isinstance(settings, str) else tuple(settings)
    source: str | Path | None = given["source"]
    request = CanaryRequest(
        workload=given["workload"].strip(),
        namespace=submitted_namespace(given["namespace"]),
        context=given["context"],
        proposal=Proposal(settings, source) if settings or source else None,
        options=CanaryOptions(**options),
        history=submitted_history(given["prometheus"], given["prometheus_label"], given["days"]),
    )
    canary = Canary(request)
    if given["yes"] is not True:
        raise InputError(f"{' '.join(canary.plan)} Nothing was started; agree with {switch}")
    return canary


class CanaryFlow(PublicFlow[Verdict]):
    """Tries a change on real traffic, and returns the `Verdict`."""

    python_only = frozenset({"cpu_price", "memory_price", "currency"})

    def start(self, canary: Canary, stop: Stop, say: Say) -> Verdict:
        """Run what the user of the command line has agreed to."""
        verdict: Verdict = self._launch(_call(canary, stop, say), stop)
        return verdict

    def _prepare(self, given: dict[str, Any], blocks: list[str] | None, stop: Stop) -> Call:
        return _call(_agreed_to(given, "yes=True"), stop, lambda line: None)


def _call(canary: Canary, stop: Stop, say: Say) -> Call:
    """Prefect gets no change, which may hold secrets, and so no `yes` with which to run another."""
    request = canary.request
    parameters = {
        "workload": request.workload,
        "namespace": canary.ref.namespace,
        "length": request.options.length,
        "context": request.context,
    }
    return Call(parameters, lambda: run_canary_steps(canary, stop.child(), say))


def _run_name() -> str:
    return chosen_run_name() or str(flow_run.parameters["workload"])[:100]


run_canary = CanaryFlow(
    canary_flow, name="canary", flow_run_name=_run_name, persist_result=False, retries=0
)
