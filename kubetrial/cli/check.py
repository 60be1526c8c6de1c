"""The command that proves somebody else's change."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from kubetrial.cli.options import Context, Json, Loads, Namespace
from kubetrial.cli.output import plain, print_json, print_text, say, warn
from kubetrial.cli.tune import (
    AS_FOUND,
    NO_HISTORY,
    Choices,
    History,
    WorkloadName,
    prepared,
    run_flow,
)
from kubetrial.errors import KubetrialError

if TYPE_CHECKING:
    from kubetrial.report import Findings, Verdict
    from kubetrial.report.changes import Change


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
            help="The fewest batches of runs that prove the change (default 3).",
            validator=validators.Number(gte=2),
        ),
    ] = 3,
    scheduler: Annotated[
        str | None, Parameter(help="A scheduler file, which places trials on workers.")
    ] = None,
    json: Json = False,
) -> None:
    """Prove a change on a copy, and print Markdown for its pull request. Exit 1 if it fails."""
    from kubetrial.experiments.request import RunOptions
    from kubetrial.experiments.tuning.steps import Proposal

    proposal = Proposal(settings, source)
    options = RunOptions(confirm=confirm, context=context, scheduler=scheduler)
    tuning = prepared(workload, namespace, choices, loads, history, options, proposal=proposal)
    assert tuning.change, "there is a proposal"
    if tuning.draft.uploads:
        say(tuning.draft.uploads)
    for warning in (*tuning.change.warnings, *tuning.draft.warnings):
        warn(warning)
    verdict = run_flow(tuning)
    conclude(verdict, tuning.findings(), tuning.change.as_change(), json=json)


def conclude(verdict: "Verdict", findings: "Findings", change: "Change", *, json: bool) -> None:
    """Print the verdict on a given change, and raise unless it holds."""
    from kubetrial.report.findings import of_a_change

    if json:
        own_fields = {
            "holds": verdict.proven,
            "reason": verdict.summary,
            "changes": change.to_object(),
            "warnings": list(verdict.gaps),
            "pullRequest": verdict.as_markdown(),
        }
        print_json(findings.to_object() | own_fields)
    else:
        print_text(plain(verdict.as_markdown()), end="")
    if not verdict.proven:
        raise KubetrialError(f"the change {of_a_change(verdict.outcome)}. {verdict.summary}")
    say(f"The change holds. `{findings.promote_command} --write DIR` puts it in your files.")
