"""The interface to wherever trials run, which a cluster and the local machine both implement."""

from kubetrial.site.conventions import (
    content_digest,
    job_patience,
    measured_window,
    owner_of,
    sample_trial,
    setup_container,
    side_by_side,
    tail,
    undo_action,
)
from kubetrial.site.interface import (
    BUSY,
    Action,
    Attempt,
    Bench,
    Offer,
    Plan,
    Site,
    Tenancy,
    WorkerSite,
    no_blocks,
)

__all__ = [
    "BUSY",
    "Action",
    "Attempt",
    "Bench",
    "Offer",
    "Plan",
    "Site",
    "Tenancy",
    "WorkerSite",
    "content_digest",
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
