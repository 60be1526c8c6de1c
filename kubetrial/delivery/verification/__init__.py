"""Follows a promoted change in the cluster, and changes nothing there.

`looking.py` reads what there is to see, `judging.py` decides what that means, and `result.py` words
the outcome.
"""
