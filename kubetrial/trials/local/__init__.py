"""Trials as processes of this machine, for trying the tool and for tuning plain programs.

Read `executor.py` first: it does a trial's steps. `backend.py` plans the run and cleans up,
`processes.py` starts and ends processes, `variables.py` works out their environment, and
`support.py` lists what needs a cluster.
"""

from kubetrial.trials.local.backend import LocalBackend
