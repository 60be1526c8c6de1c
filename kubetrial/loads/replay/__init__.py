"""A load that is made from access logs, for a workload that has no load test.

Read the files in the order that a request passes through them:

- `formats/` turns a line into a `LoggedRequest`, and `logs.py` opens files and pods' logs.
- `destination.py` tells the workload's requests from those for other services.
- `traffic.py` sums them up in bounded memory, by the route patterns of `routes.py`.
- `planner.py` chooses what a trial sends, with the bodies that `openapi.py` or a HAR provide.
"""
