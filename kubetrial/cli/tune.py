"""Commands that start from a running workload, with no experiment file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from kubetrial.cli import run
from kubetrial.cli.options import DEFAULT_RUN, Context, Json, Loads, Namespace, RunOptions
from kubetrial.cli.output import agreed, say, warn
from kubetrial.cli.prefect_server import start_prefect
from kubetrial.errors import InputError, KubetrialError
from kubetrial.workloads.options import WorkloadOptions
from kubetrial.workloads.scan.options import HistoryOptions

if TYPE_CHECKING:
    from kubetrial.experiments.fleet.request import FleetRequest
    from kubetrial.experiments.plan import RunPlan
    from kubetrial.experiments.tuning.draft import Draft
    from kubetrial.kube.client.api import Api
    from kubetrial.workloads.discovery import Workload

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
    """How many workloads to tune at the same time, each in another namespace (default 2)."""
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
    from kubetrial.experiments.plan import RunPlan
    from kubetrial.experiments.request import Request
    from kubetrial.experiments.rounds import new_if_changed
    from kubetrial.experiments.tuning.calibration import (
        MOST_STEPS,
        LiveUsage,
        LoadCalibration,
        has_fixed_load,
    )
    from kubetrial.experiments.tuning.draft import compose

    with discovered(workload, namespace, context, choices, loads) as (api, found, choices):
        usage = LiveUsage.read(api, found, choices, history)
    floors = usage.memory_floors(choices) if usage else None
    drafted = compose(found, choices, copy=not live, memory_floors=floors)
    request = Request(drafted.experiment(), context=context, **asdict(options))
    plan = RunPlan(new_if_changed(request))
    plan.refuse_if_live()
    _show(drafted, plan, with_warnings=not yes)
    if usage:
        say(f"Memory stays above the peaks of the last {usage.hours:.3g} hours.")
    if usage and not has_fixed_load(found, choices):
        say(f"First, up to {MOST_STEPS} more runs scale that load to the busiest of those hours.")
    if not (yes or agreed("Go ahead?")):
        raise KubetrialError("nothing was changed; pass --yes to agree without being asked")
    if usage:
        choices = LoadCalibration(found, choices, usage, request).matched(
            run.run_with_progress, say
        )
        drafted = compose(found, choices, copy=not live, memory_floors=floors)
        plan = RunPlan(new_if_changed(replace(request, experiment=drafted.experiment())))
    return run.execute(plan, json)


def init(
    workload: WorkloadName,
    /,
    *,
    namespace: Namespace = None,
    context: Context = None,
    choices: Choices = AS_FOUND,
    loads: Loads = None,
    copy: Annotated[bool, Parameter(help="Run trials on a copy, not the workload itself.")] = False,
) -> None:
    """Print the experiment for a workload, to edit and run. It changes nothing."""
    from kubetrial.experiments.tuning.draft import compose

    with discovered(workload, namespace, context, choices, loads) as (_, found, choices):
        drafted = compose(found, choices, copy=copy)
    print(drafted.text, end="")
    say(drafted.summary)
    for warning in drafted.warnings:
        warn(warning)


@contextmanager
def discovered(
    workload: str,
    namespace: str | None,
    context: str | None,
    given: WorkloadOptions,
    loads: Path | None,
) -> Iterator[tuple["Api", "Workload", WorkloadOptions]]:
    """The cluster, the workload that `KIND/NAME` means, and its saved options under those given."""
    from kubetrial.kube.client.api import connected
    from kubetrial.kube.client.kubeconfig import Kubeconfig
    from kubetrial.workloads.discovery import discover, workload_named
    from kubetrial.workloads.saved_options import SavedOptions

    saved, config = SavedOptions.read(loads), Kubeconfig.load(context)
    with connected(config) as api:
        found = discover(api, workload_named(workload, namespace or config.namespace))
        yield api, found, saved.under(found, given)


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

    given = asdict(fleet) | asdict(options) | {"schedule": None, "allow_cluster_roles": None}
    return FleetRequest(
        **{name: value for name, value in given.items() if value is not None},
        namespace=namespace,
        context=context,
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


def _show(drafted: "Draft", plan: "RunPlan", *, with_warnings: bool) -> None:
    """Say what will be tried, and for how long. The run itself repeats the plan's part."""
    experiment = plan.experiment
    say(drafted.summary)
    for parameter in (each for each in experiment.spec.parameters if not each.constant):
        values = ", ".join(parameter.values) or f"{parameter.min} to {parameter.max}"
        say(f"  {parameter.name}: {values}, and {parameter.baseline} today")
    for note in drafted.notes:
        say(f"  {note}")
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
