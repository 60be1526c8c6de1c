"""Choosing the namespaces for a run's trials, and holding each with a Lease.

Read `selection.py` first, and then `lease.py`. `anchor.py` makes a run's sandboxes expire.
"""
