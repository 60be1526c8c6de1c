"""Experiments whose patches are for a hosting deployment. Read `backend` first.

`override` makes each trial's spec, rolls it out, and restores the deployment.
"""
