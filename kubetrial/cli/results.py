"""Commands that show results."""

from dataclasses import asdict
from typing import Annotated, Literal

from cyclopts import Parameter

from kubetrial.cli.options import ANYWHERE, Name, Where
from kubetrial.cli.output import print_json, print_table


def trials(
    name: Name,
    /,
    *,
    format: Annotated[
        Literal["table", "json", "csv"], Parameter(help="How to print them.")
    ] = "table",
    round: Annotated[int | None, Parameter(help="From before a --new: 1 is the first.")] = None,
    where: Where = ANYWHERE,
) -> None:
    """List an experiment's trials."""
    from kubetrial.control.request import find
    from kubetrial.report import as_csv, as_json, trial_table
    from kubetrial.store import Database, Trials

    database = Database()
    record = find(database, name, round_=round, **asdict(where))
    found = Trials(database, record.id).all()
    if format == "json":
        print_json([as_json(trial) for trial in found])
    elif format == "csv":
        print(as_csv(record.definition, found), end="")
    else:
        print_table(trial_table(record.definition, found))
