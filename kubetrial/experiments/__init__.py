"""The life of an experiment's run: checking the request, taking its lock, choosing trials, ending.

Read `run.py` first, and then `study.py`, which chooses each trial. `request.py` and `plan.py` come
before a run. `rounds.py` and `recurring.py` relate it to earlier ones.

`tuning/`, `checking/` and `fleet/` write the experiments of `tune`, `check` and `tune --top`.
`operations/` has the commands that run no trial, and `sync/` follows what kubectl applies.
"""
