"""The sandbox in which a copy runs: cut off from everything real, with clones of what it needs.

Read `plan.py` first, which works out what one trial's sandbox holds, and then `trial/copy.py`,
which opens it. `seal.py`, `gate.sh` and `policies.py` are the seal, and `openings.py` has the ways
through it that the user asked for. `hub.py` is what a run's trials share: a name server, and the
data that `data.py` takes from production. `clones.py` and `volumes.py` say where that comes from.
"""
