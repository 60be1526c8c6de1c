"""Tunes one running workload, or checks a change to it.

Read `steps.py` first: it has the steps that the `tune` and `check` flows put in order. `draft.py`
writes the workload's experiment from `metrics.py` and `patches.py`, and `file.py` lays it out as
YAML. `calibration.py` scales the load to production's.
"""
