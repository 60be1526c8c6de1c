"""Tunes many workloads in one run, for `tune --top N` and `tune -l SELECTOR`.

Read `run.py` first: it has the steps that the fleet flow puts in order. `request.py` is what the
user asks for, and `report.py` adds up what the workloads' experiments have proven. `commands.py`
checks the commands that `scan` prints.
"""
