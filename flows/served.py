"""What `kubetrial serve` tells the runs that it starts, through their environment."""

import os

ALLOW_LOCAL = "KUBETRIAL_ALLOW_LOCAL"
"""Set if runs may execute an experiment's commands on this host."""
SERVE_NAME = "KUBETRIAL_SERVE_NAME"
"""Names one person's or one cluster's deployments, on a server that has several."""


def deployment_name(flow: str) -> str:
    return os.environ.get(SERVE_NAME) or flow
