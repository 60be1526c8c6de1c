"""Commands that start from a running workload, with no experiment file."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from kubetrial.cli import run
from kubetrial.cli.options import DEFAULT_RUN, Context, Json, Loads, Namespace, RunOptions
from kubetrial.cli.output import agreed, print_text, say, warn
from kubetrial.cli.prefect_server import start_prefect
from kubetrial.errors import InputError, KubetrialError
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.scan.options import HistoryOptions

if TYPE_CHECKING:
    from kubetrial.experiments import request
    from kubetrial.experiments.fleet.request import FleetRequest
    from kubetrial.experiments.plan import RunPlan
    from kubetrial.experiments.tuning.steps import Proposal, Tuning
    from kubetrial.report import Verdict

_KINDS = "deployment/NAME, or a statefulset, daemonset, rollout, job or cronjob."
WorkloadName = Annotated[str, Parameter(help=_KINDS)]
Choices = Annotated[WorkloadOptions, Parameter(name="*")]
History = Annotated[HistoryOptions, Parameter(name="*")]
Yes = Annotated[bool, Parameter(name=("--yes", "-y"), help="Do not ask first.")]

AS_FOUND, NO_HISTORY = WorkloadOptions(), HistoryOptions()
_SECONDS_AROUND_LOAD = 15
"""About how long a trial takes to start its pods, to warm them up and to remove them."""


@Parameter(name="*", group=Group.create_ordered("Many workloads, in place of one's name"))
@dataclass(frozen=True, kw_only=True)
class FleetOptions:
    """The options that make `tune` a fleet run."""

    top: int | None = None
    """Tune this many workloads, those with the largest estimated savings."""
    selector: Annotated[str | None, Parameter(name=("--selector", "-l"))] = None
    """Tune the workloads with these labels, as for kubectl."""
    all_namespaces: Annotated[bool, Parameter(name=("--all-namespaces", "-A"))] = False
    """Choose from every namespace that you may read."""
    at_once: int | None = None
    """How many workloads to tune at the same time (default 1)."""
    time_budget: str | None = None
    """Stop after this long, such as 45m or 6h. Running it again goes on."""
    schedule: str | None = None
    """Have `serve` run it, at an interval such as 7d, or by a cron expression in UTC."""


_ONE_WORKLOAD = FleetOptions()


def tune(
    workload: Annotated[str | None, Parameter(help=_KINDS)] = None,
    /,
    *,
    namespace: Namespace = None,
    context: Context = None,
    choices: Choices = AS_FOUND,
    loads: Loads = None,
    history: History = NO_HISTORY,
    live: Annotated[bool, Parameter(help="Restart the workload itself, not a copy.")] = False,
    options: RunOptions = DEFAULT_RUN,
    fleet: FleetOptions = _ONE_WORKLOAD,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Find and prove the cheapest settings of one workload or many, on copies. It resumes."""
    if workload is None:
        if fleet.top is None and not fleet.selector:
            raise InputError("name a workload, as deployment/NAME, or give --top N or -l SELECTOR")
        if live or options.allow_cluster_roles:
            flag = "--live" if live else "--allow-cluster-roles"
            raise InputError(f"many workloads are tuned only on copies; drop {flag}")
        many = _fleet_request(fleet, namespace, context, choices, loads, history, options)
        return _tune_fleet(many, fleet.schedule, yes=yes, json=json)
    unset = asdict(_ONE_WORKLOAD)
    if given := [name for name, value in asdict(fleet).items() if value is not unset[name]]:
        flag = f"--{given[0].replace('_', '-')}"
        raise InputError(f"{flag} is for many workloads; drop it, or {workload}")
    tuning = prepared(
        workload, namespace, choices, loads, history, _run_options(options, context), live=live
    )
    _show(tuning, with_warnings=not yes)
    if not (yes or agreed("Go ahead?")):
        raise KubetrialError("nothing was changed; pass --yes to agree without being asked")
    run_flow(tuning)
    return run.print_findings(tuning.findings(), json)


def init(
    workload: WorkloadName,
    /,
    *,
    namespace: Namespace = None,
    context: Context = None,
    choices: Choices = AS_FOUND,
    loads: Loads = None,
    history: History = NO_HISTORY,
    live: Annotated[bool, Parameter(help="Restart the workload itself, not a copy.")] = False,
    copy: Annotated[bool, Parameter(help="Run trials on a copy, which is the default.")] = False,
) -> None:
    """Print the experiment for a workload, to edit and run. It changes nothing."""
    if copy and live:
        raise InputError("trials run either on a copy or live; drop --copy or --live")
    options = _run_options(DEFAULT_RUN, context)
    tuning = prepared(workload, namespace, choices, loads, history, options, live=live)
    drafted = tuning.draft_to_edit()
    print_text(drafted.text, end="")
    say(drafted.summary)
    for note in drafted.notes:
        say(f"  {note}")
    for warning in drafted.warnings:
        warn(warning)


def prepared(
    workload: str,
    namespace: str | None,
    choices: WorkloadOptions,
    loads: Path | None,
    history: HistoryOptions,
    options: "request.RunOptions",
    *,
    live: bool = False,
    proposal: "Proposal | None" = None,
) -> "Tuning":
    from kubetrial.experiments.tuning.steps import Tuning, TuningRequest
    from kubetrial.workloads.saved_options import SavedOptions

    return Tuning(
        TuningRequest(
            workload=workload,
            namespace=namespace,
            options=choices,
            saved=SavedOptions.read(loads),
            history=history,
            run=options,
            live=live,
            proposal=proposal,
        )
    )


def run_flow(tuning: "Tuning") -> "Verdict":
    """Run the tune or the check flow, with its progress on standard error."""
    plan = tuning.plan  # Bad input is refused before Prefect is started.
    start_prefect()
    from kubetrial.cli.progress import TerminalWatcher
    from kubetrial.flows import check_change, tune_workload

    flow = check_change if tuning.change else tune_workload
    with run.in_terminal(plan) as (stop, progress):
        return flow.start(tuning, stop, TerminalWatcher(progress))


def _run_options(options: RunOptions, context: str | None) -> "request.RunOptions":
    from kubetrial.experiments import request

    return request.RunOptions(**asdict(options), context=context)


def _fleet_request(
    fleet: FleetOptions,
    namespace: str | None,
    context: str | None,
    choices: WorkloadOptions,
    loads: Path | None,
    history: HistoryOptions,
    options: RunOptions,
) -> "FleetRequest":
    from kubetrial.experiments.fleet.request import FleetRequest
    from kubetrial.workloads.saved_options import SavedOptions

    given = asdict(fleet) | {"schedule": None}
    return FleetRequest(
        **{name: value for name, value in given.items() if value is not None},
        namespace=namespace,
        run=_run_options(options, context),
        history=history,
        defaults=choices,
        saved=SavedOptions.read(loads),
    )


def _tune_fleet(request: "FleetRequest", when: str | None, *, yes: bool, json: bool) -> None:
    if when is None:
        start_prefect()
    from kubetrial.cli import fleet

    if when is None:
        fleet.execute(request, yes=yes, json=json)
    else:
        fleet.schedule(request, when, json=json)


def _show(tuning: "Tuning", *, with_warnings: bool) -> None:
    """Say what will be tried, and for how long. The run itself repeats the plan's part."""
    drafted, plan = tuning.draft, tuning.plan
    experiment = plan.experiment
    say(drafted.summary)
    for parameter in (each for each in experiment.spec.parameters if not each.constant):
        values = ", ".join(parameter.values) or f"{parameter.min} to {parameter.max}"
        say(f"  {parameter.name}: {values}, and {parameter.baseline} today")
    for note in drafted.notes:
        say(f"  {note}")
    if experiment.trial.run_on == "copy":
        say("\n".join(experiment.trial.sandbox.description()))
    say(_expected_time(plan, drafted.load_seconds))
    for warning in drafted.warnings:
        warn(warning)
    if with_warnings:
        say("\n".join(plan.changes.in_brief()))
        for warning in plan.changes.warnings:
            warn(warning)
    scope = experiment.spec.scope
    for sentence in (*tuning.evidence.what_was_seen(), *scope.further):
        say(sentence)
    if tuning.needs_calibration:
        say("First, a run or a few compare that load with production's, and raise it to match.")


def _expected_time(plan: "RunPlan", load_seconds: int | None) -> str:
    from kubetrial.search.stopping import USUAL_RIGHTSIZING_TRIALS, expected_batches

    experiment, repeats = plan.experiment, plan.settings.confirm
    at_once = min(experiment.at_once, plan.changes.sandboxes_that_fit or experiment.at_once)
    searched = min(experiment.budget, USUAL_RIGHTSIZING_TRIALS)
    turns, runs = searched + max(2 * repeats - 1, 0), "runs"
    if at_once > 1:
        search = math.ceil((searched - 1) / (at_once - 1))
        turns = 1 + search + expected_batches(repeats, at_once - 1)
        runs = f"batches of up to {at_once} runs"
    minutes = math.ceil(turns * ((load_seconds or 0) + _SECONDS_AROUND_LOAD) / 60)
    plus = "" if load_seconds else f", plus {turns} times the length of the load"
    return (
        f"Expect about {turns} {runs} and {minutes} min{plus}; "
        "more if the proof is close, or memory keeps climbing."
    )
