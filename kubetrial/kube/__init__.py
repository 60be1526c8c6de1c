"""Kubernetes itself, with no knowledge of experiments.

`client/` talks to the API server, and `status/` judges objects in pure functions. The files here
join the two, to follow a workload, a Job or a log. Read `rollout.py` first.
"""
