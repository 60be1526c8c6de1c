"""One attempt at a trial on a cluster.

Read `executor.py` first: it has the steps, and runs the Job. It uses:

- `application.py`, which gives the workloads the trial's settings and waits until they are ready.
  It patches them, creates copies (`copy.py`) or resizes their pods (`resize.py`), and then checks
  readiness gates (`gates.py`) and whether old pods still get traffic (`traffic.py`).
- `usage.py`, which measures CPU, memory and start-up time meanwhile.
- `soak.py`, which says how long to repeat the load while memory climbs.
- `environment.py`, through which metrics read the cluster afterwards.
"""
