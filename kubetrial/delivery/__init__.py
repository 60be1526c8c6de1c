"""Takes a proven change to production, and stands by it there.

Read `promotion.py` first, which picks the result; `staleness.py` refuses one that is out of date.
`writing.py` and `repository/` put the change into a team's own files, `printing.py` prints it, and
`applying.py` makes it in the cluster. Each of those has `tracking.py` record it, so that
`verification/` can follow it and `reverting.py` can take it back. `canary/` tries a change on real
traffic.
"""
