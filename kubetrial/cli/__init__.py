"""The command line, with one module for each group of commands.

Read `tune.py` or `run.py` first; the commands are listed below. Each imports what it needs when it
runs, so that all start quickly.
"""

import atexit
import gc
import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Group, Parameter

from kubetrial.cli import (
    canary,
    check,
    files,
    hosting,
    manage,
    promote,
    results,
    run,
    scan,
    serve,
    tune,
    verify,
)
from kubetrial.cli.output import DebugLines, WarningLines, discard_output, print_text, say
from kubetrial.errors import InputError, KubetrialError
from kubetrial.redaction import redact
from kubetrial.waiting import Stop

app = App(
    name="kubetrial",
    help="Find the best settings for a Kubernetes workload by experiment.",
    version=lambda: version("kubetrial"),
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


def completion(shell: Literal["bash", "zsh", "fish", "powershell"], /) -> None:
    """Print the script that completes commands and options in a shell."""
    print_text(app.generate_completion(shell=shell))


_GROUPS = {
    "From a cluster to a change": (
        scan.scan,
        tune.tune,
        check.check,
        canary.canary,
        promote.promote,
        verify.verify,
    ),
    "Run experiment files": (tune.init, run.run, run.demo),
    "Use results": results.COMMANDS,
    "Inspect files": files.COMMANDS,
    "Manage": (
        run.plan,
        run.apply,
        manage.status,
        manage.pause,
        run.resume,
        hosting.rollback,
        manage.free,
        manage.destroy,
        manage.sweep,
    ),
    "Serve": serve.COMMANDS,
    "Set up": (completion,),
}
for _title, _commands in _GROUPS.items():
    _group = Group.create_ordered(_title)
    for _order, _command in enumerate(_commands):
        app.command(_command, group=_group, sort_key=_order)


@app.meta.default
def _with_common_options(
    *arguments: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    verbose: Annotated[
        bool,
        Parameter(name=("--verbose", "-v"), help="Show API requests, and why things are done."),
    ] = False,
    connection: Annotated[
        tuple[str, ...],
        Parameter(help="A block in Prefect, as TYPE/NAME, to use in place of the environment."),
    ] = (),
) -> None:
    logger = logging.getLogger("kubetrial")
    logger.handlers = [DebugLines() if verbose else WarningLines()]
    logger.setLevel(logging.DEBUG if verbose else logging.NOTSET)
    with ExitStack() as stack:
        if connection:
            from kubetrial.blocks.loading import using
            from kubetrial.flows.public import prefect_api

            stack.enter_context(prefect_api(Stop()))
            stack.enter_context(using(connection))
        app(arguments, exit_on_error=False)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit codes: 0 done, 1 the work failed, 2 bad input, 130 interrupted."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    atexit.register(gc.freeze)  # collecting Prefect's modules at exit would take most of a second
    try:
        app.meta(arguments, exit_on_error=False)
        print_text("", end="")  # whatever is still buffered
    except CycloptsError:
        return 2
    except KubetrialError as error:
        say(f"error: {redact(str(error))}", "red")
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        discard_output()
    return 0
