"""What the commands do besides running trials: inspecting, pausing and destroying.

Read `managed.py` first, for the interface that experiments and hosting deployments share.
"""
