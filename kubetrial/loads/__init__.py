"""The load that a trial's Job sends: a k6 or Locust script, plain requests, or the user's own Job.

Each tool is one module that gives its pod and its metrics. Read `model.py`, and then `locust.py` as
the shortest example. `choice.py` makes a `Load` from the options, `metrics.py` has the bounds, and
`scripts.py` gathers the files that a script uses. The files in `assets/` run inside the Job, and
print its figures and its report.
"""
