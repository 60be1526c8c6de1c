"""The number of worker processes, which gunicorn and uvicorn tune in the same way.

It is a parameter of its own: a worker that waits for a database uses no CPU, so the right number
does not follow from the resources.
"""

import math
import re

from kubetrial.workloads.runtimes.container import Container
from kubetrial.workloads.runtimes.model import Append, Replace, RuntimePlan, Setting
from kubetrial.workloads.runtimes.text import Text


def variables_named(container: Container, pattern: str) -> list[Text]:
    """The values of the variables with such a name, unless they are empty."""
    variables = container.variables.items()
    return [text for name, text in variables if re.fullmatch(pattern, name) and text.value]


def plan_workers(
    container: Container, server: str, found: list[Text], defaults: bool
) -> RuntimePlan:
    """Tunes the last of `found`. If it is empty, `defaults` says that there is one worker."""
    if not container.may_search:
        return RuntimePlan()
    edit: Replace | Append
    count = found[-1].find(r"\A\s*([1-9]\d*)\s*\Z") if found else []
    if count and count[0].span:
        today, edit = int(count[0].value), Replace(count[0].span, "{{ $workers }}")
    elif not found and defaults and container.can_add_to("WEB_CONCURRENCY"):
        today, edit = 1, Append("WEB_CONCURRENCY", "{{ $workers }}", today="1")
    else:
        fix = "to have them tuned, give --workers a number in the container's args"
        return RuntimePlan(
            notes=[f"{server}'s workers are computed, or are set in the image; {fix}."]
        )
    high = max(today, 2 * math.ceil(container.cpu.today / 1000) + 1)
    description = f"The number of {server} workers, each of which holds a copy of the application."
    setting = Setting("workers", description, today, low=1, high=high)
    return RuntimePlan([setting], [edit], workers=today)
