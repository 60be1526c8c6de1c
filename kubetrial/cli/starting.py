"""Commands for getting started."""

from typing import Annotated

from cyclopts import Parameter

from kubetrial.cli.options import Context, Namespace
from kubetrial.cli.output import say, warn
from kubetrial.scaffold.wishes import Wishes

_AS_FOUND = Wishes()


def init(
    workload: Annotated[str, Parameter(help="deployment/NAME or statefulset/NAME.")],
    /,
    *,
    namespace: Namespace = None,
    context: Context = None,
    wishes: Annotated[Wishes, Parameter(name="*")] = _AS_FOUND,
) -> None:
    """Print an experiment for a running workload. It sends a dozen GETs, and changes nothing."""
    from kubetrial.scaffold.draft import draft

    drafted = draft(workload, namespace, context, wishes)
    print(drafted.text, end="")
    say(drafted.summary)
    for warning in drafted.warnings:
        warn(warning)
