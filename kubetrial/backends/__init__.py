"""The interface to wherever trials run, which a cluster and the local machine both implement."""

from kubetrial.backends.conventions import (
    content_digest,
    job_timeout,
    measured_window,
    owner_of,
    sample_trial,
    setup_container,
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
