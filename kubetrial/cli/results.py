"""Commands that show results. They read only the store, so they work mid-run and offline."""

from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from kubetrial.cli.options import ANY_LOCATION, Json, Location, Name
from kubetrial.cli.output import print_json, print_result, print_table, print_text, say, write_whole
from kubetrial.errors import InputError

if TYPE_CHECKING:
    from kubetrial.store import ExperimentRecord, TrialRecord

NameOrFleet = Annotated[
    str | None, Parameter(help="The experiment's name. With none, the last fleet run.")
]
Round = Annotated[int | None, Parameter(help="From before a --new: 1 is the first.")]


def list_(*, where: Location = ANY_LOCATION, json: Json = False) -> None:
    """List the experiments, with what each has found, and saves in a month."""
    from kubetrial.experiments.operations.results import all_findings
    from kubetrial.experiments.operations.savings import overview, savings_of
    from kubetrial.store import Database

    found = all_findings(**asdict(where))
    if not (found or json):
        return say("No experiments yet. `kubetrial init deployment/NAME` writes one.")
    savings = savings_of(Database(), found)
    listed = []
    for findings, saved in zip(found, savings, strict=True):
        listed.append(findings.to_object() | {"savings": saved.to_object()})
    print_result(listed, overview(found, savings), json=json)
    for findings, saved in zip(found, savings, strict=True):
        if saved.tune_again:
            say(f"Tune {findings.record.name} again: {saved.tune_again}.")
    return None


def trials(
    name: Name,
    /,
    *,
    format: Annotated[
        Literal["table", "json", "csv"], Parameter(help="How to print them.")
    ] = "table",
    json: Annotated[bool, Parameter(help="The same as --format json.")] = False,
    round: Round = None,
    where: Location = ANY_LOCATION,
) -> None:
    """List an experiment's trials."""
    from kubetrial.report import as_csv, as_json, trial_table

    if json and format == "csv":
        raise InputError("give --json or --format csv, not both")
    record, found = _stored(name, round, where)
    if json or format == "json":
        print_json([as_json(trial) for trial in found])
    elif format == "csv":
        print_text(as_csv(record.definition, found), end="")
    else:
        print_table(trial_table(record.definition, found))


def trial(
    name: Name,
    number: Annotated[int, Parameter(help="The trial's number.")],
    /,
    *,
    json: Json = False,
    round: Round = None,
    where: Location = ANY_LOCATION,
) -> None:
    """Show one trial: its settings, values, steps and patches, and the logs of a failure."""
    from kubetrial.experiments.operations.results import trial_numbered
    from kubetrial.report import as_json
    from kubetrial.report.details import details

    found = trial_numbered(_stored(name, round, where)[1], number, name)
    lines = (
        f"{title}:\n{indent(text, '  ')}" if "\n" in text else f"{title}: {text}"
        for title, text in details(found).items()
    )
    print_result(as_json(found), "\n".join(lines), json=json)


def report(
    name: NameOrFleet = None,
    /,
    *,
    output: Annotated[
        str | None,
        Parameter(
            name=("--output", "-o"),
            allow_leading_hyphen=True,
            help="The file, by default NAME.html, or - for standard output. "
            "One that ends in .md gets just the answer, for a pull request.",
        ),
    ] = None,
    json: Annotated[bool, Parameter(help="Print the findings as JSON instead.")] = False,
    round: Round = None,
    where: Location = ANY_LOCATION,
) -> None:
    """Write a report: one HTML file that works offline."""
    from kubetrial.experiments.operations.results import findings_of

    if json and output:
        raise InputError("--json prints to standard output; drop --output, or --json")
    if name is None:
        return _report_fleet(output, json, round, where)
    findings = findings_of(name, round_=round, **asdict(where))
    if json:
        return print_json(findings.to_object())
    output, answer = output or f"{name}.html", findings.verdict
    if output.lower().endswith(".md"):
        text = answer.as_markdown()
    else:
        from kubetrial.report.page import as_html

        text = as_html(findings)
    if output == "-":
        return print_text(text)
    write_whole(Path(output), text)
    return say(f"Wrote {output}. {answer.summary}")


def _report_fleet(output: str | None, json: bool, round: int | None, where: Location) -> None:
    from kubetrial.experiments.fleet.report import FleetReport

    if round is not None:
        raise InputError("--round is for one experiment; name it")
    total = FleetReport.latest(**asdict(where))
    if json:
        return print_json(total)
    output = output or "kubetrial-fleet.html"
    text = total.as_markdown() if output.lower().endswith(".md") else total.as_html()
    if output == "-":
        return print_text(text)
    write_whole(Path(output), text)
    return say(f"Wrote {output}. {total.headline}")


def _stored(
    name: str, round: int | None, where: Location
) -> "tuple[ExperimentRecord, list[TrialRecord]]":
    from kubetrial.experiments.request import find
    from kubetrial.store import Database, Trials

    database = Database()
    record = find(database, name, round_=round, **asdict(where))
    return record, Trials(database, record.id).all()


COMMANDS = (list_, trials, trial, report)
