"""The command that proves somebody else's change."""

from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter, validators

from kubetrial.cli import run
from kubetrial.cli.options import Context, Json, Loads, Namespace
from kubetrial.cli.output import plain, print_json, say, warn
from kubetrial.cli.tune import AS_FOUND, NO_HISTORY, Choices, History, WorkloadName, discovered
from kubetrial.errors import InputError, KubetrialError


def check(
    workload: WorkloadName,
    /,
    *,
    settings: Annotated[
        tuple[str, ...],
        Parameter(
            name="--set",
            help="cpu=200m, memory=256Mi, cpu_limit=none, SIDECAR_cpu=20m or replicas=2. "
            "Repeat it for more.",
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
    choices: Choices = AS_FOUND,
    loads: Loads = None,
    history: History = NO_HISTORY,
    confirm: Annotated[
        int,
        Parameter(
            help="The fewest runs of the change that prove it (default 3).",
            validator=validators.Number(gte=2),
        ),
    ] = 3,
    scheduler: Annotated[
        str | None, Parameter(help="A scheduler file, which places trials on workers.")
    ] = None,
    json: Json = False,
) -> None:
    """Prove a change on a copy, and print Markdown for its pull request. Exit 1 if it fails."""
    if not (settings or source):
        raise InputError("say what to check: --set cpu=200m --set memory=256Mi, or --from FILE")
    if choices.min_replicas:
        raise InputError("check tries no other number of pods; drop --min-replicas")
    from kubetrial.experiments.checking.change import ProposedChange, as_admitted, with_settings
    from kubetrial.experiments.checking.experiment import experiment_for
    from kubetrial.experiments.checking.sources import change_from
    from kubetrial.experiments.checking.verdict import CheckVerdict
    from kubetrial.experiments.operations.results import latest_findings
    from kubetrial.experiments.plan import RunPlan
    from kubetrial.experiments.request import Request
    from kubetrial.experiments.rounds import new_unless_unfinished
    from kubetrial.experiments.tuning.calibration import LiveUsage, LoadCalibration
    from kubetrial.experiments.tuning.draft import compose

    with discovered(workload, namespace, context, choices, loads) as (api, found, choices):
        change = (
            change_from(api, found, source) if source else ProposedChange(found, found.workload)
        )
        if settings:
            change = with_settings(change, settings, choices.container)
        as_admitted(api, change.workload, source or "--set")
        live = LiveUsage.read(api, found, choices, history)
    peaks = live.peak_memory_mib if live else {}
    drafted = compose(found, choices, copy=True)
    experiment = experiment_for(change, drafted, choices, peaks)
    request = Request(experiment, context=context, confirm=confirm, scheduler=scheduler)
    if live:
        choices = LoadCalibration(found, choices, live, request).matched(run.run_with_progress, say)
        drafted = compose(found, choices, copy=True)
        request = replace(request, experiment=experiment_for(change, drafted, choices, peaks))
    plan = RunPlan(new_unless_unfinished(request))
    conditions = f"It was tried on {drafted.summary.removeprefix('Tunes ')}"
    warnings = [*change.warnings, *drafted.warnings]
    for warning in warnings:
        warn(warning)
    run.run_with_progress(plan)
    findings = latest_findings(plan.database, plan.identity)
    verdict = CheckVerdict(change, findings, conditions, warnings)
    if json:
        print_json(verdict)
    else:
        print(plain(verdict.as_markdown()), end="")
    if not verdict.holds:
        raise KubetrialError(f"the change {verdict.outcome}. {verdict.reason}")
    say(f"The change holds. `{findings.promote_command} --write DIR` puts it in your files.")
