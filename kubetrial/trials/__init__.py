"""The five steps of one attempt at a trial, on any backend.

Read `steps.py` first: it has setup, patch, run, collect and teardown. `attempt.py` stores their
progress, and `status.py` has the changes to a trial's record. `context.py` holds what a run's
trials share, `events.py` what they tell listeners, and `token.py` cancels one attempt.
`compatibility.py` says whether stored results still hold after the experiment was edited.
"""
