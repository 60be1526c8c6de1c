"""gunicorn: the number of workers.

The command line beats GUNICORN_CMD_ARGS, which beats the configuration file, which beats
WEB_CONCURRENCY.
"""

import re

from kubetrial.workloads.runtimes.container import Container
from kubetrial.workloads.runtimes.model import Runtime, RuntimePlan
from kubetrial.workloads.runtimes.text import Text
from kubetrial.workloads.runtimes.workers import plan_workers, variables_named

_WORKERS = r"""(?<!\S)(?:--workers[=\s]|-w)\s*["']?([^\s"';]+)"""
_CONFIG = r"""(?<!\S)(?:--config[=\s]|-c)\s*["']?(?:file:)?([^\s"';]+)"""
_DEFAULT_CONFIG = "gunicorn.conf.py"
_FROM_VARIABLE = (
    r"""int\(os\.(?:getenv\(|environ\.get\(|environ\[)["'](\w+)["']"""
    r"""(?:,\s*["']?(\d+)["']?)?[])]\)\s*"""
)


def plan(container: Container) -> RuntimePlan:
    extra = container.variable("GUNICORN_CMD_ARGS")
    named = extra.find(_CONFIG) + container.flags("gunicorn", _CONFIG)
    path = named[-1].value if named else _DEFAULT_CONFIG
    config = container.file(path) or next(
        (text for mounted, text in container.files.items() if mounted.endswith(f"/{path}")), None
    )
    in_image = container.process and container.process.gunicorn_config
    if config is None and in_image and path.removeprefix("./") == _DEFAULT_CONFIG:
        config = Text.of(in_image).without_comments()
    known = container.shows_arguments("gunicorn") and (config is not None or not named)
    # An entrypoint, or a configuration file in the image, may read a variable of its own.
    custom = variables_named(container, "(GUNICORN_|WEB_|NUM_)?WORKERS")
    flags = container.flags("gunicorn", _WORKERS)
    found = [
        *variables_named(container, "WEB_CONCURRENCY"),
        *([] if known else custom),
        *(_in_config(container, config) if config else []),
        *extra.find(_WORKERS),
        *flags,
    ]
    if flags and not flags[-1].span:
        passed_on = [*variables_named(container, "WEB_CONCURRENCY"), *custom]
        found += [text for text in passed_on if text.value == flags[-1].value]
    return plan_workers(container, "gunicorn", found, defaults=known)


def _in_config(container: Container, config: Text) -> list[Text]:
    """What the file assigns to `workers`, followed into the environment if it is read there."""
    assigned = config.find(r"^[ \t]*workers[ \t]*=[ \t]*(.+)")
    if len(assigned) != 1:
        return [Text.of("depends on a condition")] if assigned else []
    if not (read := re.fullmatch(_FROM_VARIABLE, assigned[0].value)):
        return assigned
    if read[2] and container.is_unset(read[1]):
        return [assigned[0].cut(*read.span(2))]
    return [container.variable(read[1])]


RUNTIME = Runtime(
    "gunicorn", plan, programs="gunicorn", images=".*gunicorn.*", variables="GUNICORN_.*"
)
