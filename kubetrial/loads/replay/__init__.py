"""A load that is made from access logs, for a workload that has no load test.

Read the files in the order that a request passes through them:

- `formats/` turns a line into a `LoggedRequest`, and `logs.py` opens files and pods' logs.
- `destination.py` tells the workload's requests from those for other services.
- `traffic.py` sums them up in bounded memory, by the route patterns of `routes.py`.
- `planner.py` chooses what a trial sends, with the bodies that `openapi.py` or a HAR provide.
- `load.py` makes a Job of that plan, which runs `assets/k6-replay.js`.

`source.py` takes a workload through these steps, and `search/likeness.py` judges the result.
"""
