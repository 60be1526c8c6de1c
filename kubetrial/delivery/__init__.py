"""Takes a proven change to production.

Read `promotion.py` first. `writing.py` and `repository/` put the change into a team's own files,
and `permanent_change.py` applies it to the cluster.
"""
