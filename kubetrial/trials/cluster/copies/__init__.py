"""Disposable copies of workloads, on which trials run without touching what serves users.

Read `builder.py` first: it lists the objects of one trial's copy. `labels.py` keeps the copy out of
existing Services, `pods.py` out of existing volumes, and `network.py` gives it a Service and
NetworkPolicies of its own. Nothing here writes: the trial creates the objects, and journals them
like any others.
"""

from kubetrial.trials.cluster.copies.builder import NEIGHBOURS, Copies, build_copies
