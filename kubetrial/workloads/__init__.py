"""Writes the experiment for a workload that is already running, for `tune` and `init`.

Read `draft.py` first. `discovery.py` is all that touches the cluster, and it only reads. Every
choice is made from what it returns, by pure functions: the ranges in `sizing.py` and `scaling.py`,
the load in `loads/`, and then `patches.py` and `metrics.py`. Nothing is imported here, as the
command line reads `options.py` on every start.
"""
