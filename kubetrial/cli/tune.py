"""Commands that start from a running workload, with no experiment file."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from kubetrial.cli import run
from kubetrial.cli.options import DEFAULT_RUN, Context, Json, Namespace, RunOptions
from kubetrial.cli.output import agreed, say, warn
from kubetrial.errors import KubetrialError
from kubetrial.workloads.options import WorkloadOptions

if TYPE_CHECKING:
    from kubetrial.experiments.plan import RunPlan
    from kubetrial.workloads.draft import Draft

WorkloadName = Annotated[
    str, Parameter(help="deployment/NAME, or a statefulset, daemonset, rollout, job or cronjob.")
]
Choices = Annotated[WorkloadOptions, Parameter(name="*")]
Yes = Annotated[bool, Parameter(name=("--yes", "-y"), help="Do not ask first.")]

AS_FOUND = WorkloadOptions()
_SECONDS_AROUND_LOAD = 15
"""About how long a trial takes to start its pods, to warm them up and to remove them."""


def tune(
    workload: WorkloadName,
    /,
    *,
    namespace: Namespace = None,
    context: Context = None,
    choices: Choices = AS_FOUND,
    live: Annotated[bool, Parameter(help="Restart the workload itself, not a copy.")] = False,
    options: RunOptions = DEFAULT_RUN,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Find and prove a workload's cheapest settings, on a copy. Running it again resumes."""
    from kubetrial.experiments.plan import RunPlan
    from kubetrial.experiments.request import Request
    from kubetrial.experiments.rounds import new_if_changed
    from kubetrial.workloads.draft import draft

    drafted = draft(workload, namespace, context, choices, copy=not live)
    request = Request(drafted.experiment(), context=context, **asdict(options))
    plan = RunPlan(new_if_changed(request))
    plan.refuse_if_live()
    _show(drafted, plan, with_warnings=not yes)
    if not (yes or agreed("Go ahead?")):
        raise KubetrialError("nothing was changed; pass --yes to agree without being asked")
    run.execute(plan, json)


def init(
    workload: WorkloadName,
    /,
    *,
    namespace: Namespace = None,
    context: Context = None,
    choices: Choices = AS_FOUND,
    copy: Annotated[bool, Parameter(help="Run trials on a copy, not the workload itself.")] = False,
) -> None:
    """Print the experiment for a workload, to edit and run. It changes nothing."""
    from kubetrial.workloads.draft import draft

    drafted = draft(workload, namespace, context, choices, copy=copy)
    print(drafted.text, end="")
    say(drafted.summary)
    for warning in drafted.warnings:
        warn(warning)


def _show(drafted: "Draft", plan: "RunPlan", *, with_warnings: bool) -> None:
    """Say what will be tried, and for how long. The run itself repeats the plan's part."""
    experiment = plan.experiment
    say(drafted.summary)
    for parameter in (each for each in experiment.spec.parameters if not each.constant):
        values = ", ".join(parameter.values) or f"{parameter.min} to {parameter.max}"
        say(f"  {parameter.name}: {values}, and {parameter.baseline} today")
    runs = experiment.budget + max(2 * plan.settings.confirm - 1, 0)
    each = (drafted.load_seconds or 0) + _SECONDS_AROUND_LOAD
    minutes = math.ceil(runs * each / max(experiment.at_once, 1) / 60)
    plus = "" if drafted.load_seconds else f", plus {runs} times the length of the load"
    say(f"Expect up to {runs} runs and {minutes} min{plus}; more if the proof is close.")
    for warning in drafted.warnings:
        warn(warning)
    if with_warnings:
        say("\n".join(map(str, plan.changes.actions)))
        for warning in plan.changes.warnings:
            warn(warning)
