"""Disposable copies of workloads, on which trials run without touching what serves users.

Read `builder.py` first: it lists the objects of one trial's copies. `labels.py` keeps a copy from
being selected, registered or scraped, `pods.py` keeps it out of existing volumes, and `network.py`
gives it Services of its own. Nothing here writes, and nothing here seals: `sandbox` does both.
"""

from kubetrial.trials.cluster.copies.builder import (
    NEIGHBOURS,
    Copies,
    CopyBuilder,
    Member,
    Role,
    patched_targets,
)
