"""Experiments whose patches are for a hosting deployment. Read `backend` first.

`override` rolls out each trial's spec and restores the deployment, and `patching` makes that spec.
"""
