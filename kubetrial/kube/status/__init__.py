"""Pure functions that say what state a pod or a workload is in. Read `pods.py` first."""
