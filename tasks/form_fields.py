"""What the UI's forms call each flow parameter, and errors reworded to match.

The core words its errors for the command line. Someone who has filled in a form has never seen
`--new`, so a deployment's run names the form's fields instead.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from prefect.context import FlowRunContext

from kubetrial.errors import InputError

_TITLES = {
    "adopt": "Adopt an existing endpoint",
    "allow_cluster_roles": "Allow cluster-wide roles",
    "assignments": "Run only these settings",
    "at_once": "Workloads at once",
    "blocks": "Connections",
    "budget": "Trials",
    "confirm": "Confirmation runs",
    "context": "Kubeconfig context",
    "days": "Days of history",
    "delete_unused": "Delete unused models",
    "deployment": "Hosting deployment",
    "duration": "Seconds of load",
    "hours": "Hours until it has held",
    "length": "Serve for",
    "local": "Run without a cluster",
    "max_latency": "Most p95 latency, in ms",
    "max_slowdown": "Most slowdown, in percent",
    "new": "Start a new round",
    "options": "More options",
    "prometheus": "Prometheus URL",
    "rate": "Requests a second",
    "retry": "Retry a failed rollout",
    "selector": "Label selector",
    "source": "Change from",
    "top": "Number of workloads",
    "yes": "Serve real users",
}
_OTHER_NAMES = {"-n": "namespace", "--for": "length"}
"""The flags that are not spelled as their parameters are."""
_COMMAND_OR_FLAG = re.compile(
    r"`[^`\n]*`|(?<![\w-])(?P<verb>(?:use|pass|drop) )?(?P<flag>--[a-z][a-z-]*|-n)(?![\w=-])"
)
_PLACE_IN_TEXT = re.compile(r"^<text>(?::(\d+))?", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^assignments\[(\d+)\]", re.MULTILINE)


def title_of(parameter: str) -> str:
    return _TITLES.get(parameter, parameter.replace("_", " ").capitalize())


def quoted_title(parameter: str) -> str:
    return f"“{title_of(parameter)}”"


def in_form_terms_if_served(message: str) -> str:
    """The message in the form's terms if a deployment has started this run, and else as it is."""
    context = FlowRunContext.get()
    if context and context.flow_run and context.flow_run.deployment_id:
        return in_form_terms(message, context.parameters or {})
    return message


def in_form_terms(message: str, parameters: Mapping[str, object]) -> str:
    """The message with each flag that is one of these parameters named as its field is.

    A command in backticks is meant for a terminal, and stays as it is.
    """

    def field(found: re.Match[str]) -> str:
        flag, verb = found["flag"] or "", found["verb"] or ""
        name = _OTHER_NAMES.get(flag) or flag[2:].replace("-", "_")
        if name not in parameters:
            return found[0]
        switch = isinstance(parameters[name], bool)
        if verb == "drop ":
            verb = "turn off " if switch else "clear "
        elif verb:
            verb = "turn on " if switch else "set "
        return verb + quoted_title(name)

    message = _COMMAND_OR_FLAG.sub(field, message)
    return _ASSIGNMENT.sub(
        lambda found: f"{quoted_title('assignments')}, item {int(found[1]) + 1}", message
    )


@contextmanager
def reading_field(parameter: str) -> Iterator[None]:
    """Have the reader's errors about text with no file name say which field holds the text."""
    try:
        yield
    except InputError as error:
        title = quoted_title(parameter)
        placed = _PLACE_IN_TEXT.sub(
            lambda found: f"{title}, line {found[1]}" if found[1] else title, str(error)
        )
        raise InputError(placed) from None
