"""Proves somebody else's change to a workload, for `check`.

Read `experiment.py` first. It turns a `ProposedChange` into an experiment with one candidate, which
then runs and is proven like any other. `change.py` makes the change from `--set`, and `sources.py`
from KRR, a VPA or a manifest.
"""
