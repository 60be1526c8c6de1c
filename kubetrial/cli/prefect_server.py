"""Getting Prefect ready for a command that runs a flow."""

import os

from kubetrial.cli.output import say


def start_prefect() -> None:
    """Have the embedded server, if it is needed, start while we import the flows."""
    for handler in ("CONSOLE", "DEBUG"):  # we print our own progress
        os.environ.setdefault(f"PREFECT_LOGGING_HANDLERS_{handler}_LEVEL", "CRITICAL")
    from kubetrial.server import embedded_server

    if server := embedded_server():
        server.start()
        say(f"Prefect's UI is at {server.url} while this runs")
