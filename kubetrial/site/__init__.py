"""The interface to wherever trials run, which a cluster and the local machine both implement."""

from kubetrial.site.conventions import (
    job_patience,
    measured_window,
    owner_of,
    sample_trial,
    setup_container,
    side_by_side,
    tail,
    undo_action,
)
from kubetrial.site.interface import Action, Attempt, Bench, Plan, Site, Tenancy, no_blocks

__all__ = [
    "Action",
    "Attempt",
    "Bench",
    "Plan",
    "Site",
    "Tenancy",
    "job_patience",
    "measured_window",
    "no_blocks",
    "owner_of",
    "sample_trial",
    "setup_container",
    "side_by_side",
    "tail",
    "undo_action",
]
