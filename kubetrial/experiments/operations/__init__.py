"""What the commands do besides running trials: inspecting, pausing, destroying and promoting.

Read `managed.py` first, for the interface that experiments and hosting deployments share.
"""
