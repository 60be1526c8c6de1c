"""Runs trials on a Kubernetes cluster.

Read `backend.py` first, and then `trial/executor.py`, which has one trial's steps. `planning/`
checks a run before it starts, `namespaces/` reserves where trials run, `setup/` installs what they
need, `copies/` builds disposable copies, and `changes/` makes and undoes every write. Import the
modules themselves, as the Kubernetes client loads slowly.
"""
