"""Ranks a cluster's workloads by what they could save, from what they reserve and what they use.

Read `run` first: it lists the workloads (`inventory`), finds their usage (`history` for
Prometheus, `current` for metrics-server and samples), and hands both to `ranking`, which is pure.
None of that writes to the cluster. `workloads.observation` reads the same history for one
workload. Nothing is imported here, as the command line reads `options` on every start.
"""
