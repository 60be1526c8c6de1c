"""Commands for getting started."""

from typing import Annotated

from cyclopts import Parameter

from kubetrial.cli.options import Context, Namespace
from kubetrial.cli.output import say, warn
from kubetrial.workloads.options import WorkloadOptions

_AS_FOUND = WorkloadOptions()


def init(
    workload: Annotated[str, Parameter(help="deployment/NAME or statefulset/NAME.")],
    /,
    *,
    namespace: Namespace = None,
    context: Context = None,
    options: Annotated[WorkloadOptions, Parameter(name="*")] = _AS_FOUND,
) -> None:
    """Print an experiment for a running workload. It sends a dozen GETs, and changes nothing."""
    from kubetrial.workloads.draft import draft

    drafted = draft(workload, namespace, context, options)
    print(drafted.text, end="")
    say(drafted.summary)
    for warning in drafted.warnings:
        warn(warning)
