"""A trial's setup tasks: charts, manifests, Jobs and the built-in Prometheus.

Read `runner.py` first.
"""
