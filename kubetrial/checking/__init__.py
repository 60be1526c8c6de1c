"""Proves somebody else's change to a workload, for `check`.

Read `experiment.py` first. It turns a `Change` into an experiment with one candidate, which then
runs and is proven like any other. `change.py` makes a `Change` from `--set`, `sources.py` from KRR,
a VPA or a manifest, and `verdict.py` says what the runs showed.
"""
