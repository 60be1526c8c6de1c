"""What there is to know about a running workload. Nothing here changes the cluster.

Read `discovery.py` first, which finds the workload and the objects around it. `observation.py`
reads what its pods have used, and `dependencies.py` what they talk to. Pure functions then choose
what may be tuned: the requests in `sizing.py`, the pods in `scaling.py`, and the settings of
`runtimes/` in `settings.py`. `scan/` ranks all the workloads of a cluster.

Nothing is imported here, as the command line reads `options.py` on every start.
"""
