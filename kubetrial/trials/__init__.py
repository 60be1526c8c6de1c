"""One attempt at a trial, and the places where it can run.

Read `steps.py` first: it has setup, patch, run, collect and teardown. `attempt.py` stores their
progress, and `status.py` has the changes to a trial's record. `context.py` holds what a run's
trials share, and `events.py` what they tell listeners. `compatibility.py` says whether stored
results still hold after the experiment was edited.

`backend.py` is the interface that `cluster/` and `local/` implement, and `scheduling/` decides
where each trial runs.
"""
