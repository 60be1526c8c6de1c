"""The load that a trial's Job sends: a k6 or Locust script, plain requests, or the user's own Job.

Each tool is one module with a function that returns a `Load`. Read `model.py`, and then `locust.py`
as the shortest example. `choice.py` picks one from the options, and `scripts.py` finds the files
that a script needs. The files in `assets/` run inside the Job, and print what was measured.
"""
