"""The checks before a run: what it would touch, the rights that takes, and a dry run of its writes.

Read `planner.py` first.
"""
