"""The interface to wherever trials run, which a cluster and the local machine both implement."""

from kubetrial.backends.bounds import EarlyStop, with_bounds
from kubetrial.backends.conventions import (
    can_share_namespace,
    content_digest,
    job_timeout,
    measured_window,
    owner_of,
    sample_trial,
    setup_container,
    slots_of,
    undo_action,
)
from kubetrial.backends.interface import (
    Action,
    AttemptInputs,
    Backend,
    BackendContext,
    Plan,
    TrialExecutor,
    WorkerBackend,
    WorkerInfo,
    no_blocks,
)
from kubetrial.backends.job_containers import awaited_containers
