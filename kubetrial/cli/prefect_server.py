"""Getting Prefect ready for a command that runs a flow."""

import os
import sys

from kubetrial.cli.output import say


def start_prefect() -> None:
    """Have the embedded server, if it is needed, start while we import the flows."""
    for handler in ("CONSOLE", "DEBUG"):  # we print our own progress
        os.environ.setdefault(f"PREFECT_LOGGING_HANDLERS_{handler}_LEVEL", "CRITICAL")
    from kubetrial.server import embedded_server

    if server := embedded_server():
        server.start()
        address = server.how_to_open(on_terminal=sys.stderr.isatty())
        say(f"While this runs, Prefect's UI is at {address}")
