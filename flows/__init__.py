"""The Prefect flows, which put the core's steps in order. Read `tune`, `experiment` and `trial`.

`canary`, `fleet`, `verify`, `hosting`, `sweep` and `sync` are flows too. `public` lets Python call
one like a function. `submitted`, `scheduled` and `served` concern runs that Prefect starts,
`supervision` notices Cancel, and `work_pool` sends trials to Prefect's workers.
"""

from kubetrial.flows.canary import run_canary
from kubetrial.flows.experiment import run_experiment
from kubetrial.flows.fleet import tune_fleet
from kubetrial.flows.hosting import reconcile_models
from kubetrial.flows.sweep import sweep
from kubetrial.flows.sync import sync
from kubetrial.flows.tune import check_change, tune_workload
from kubetrial.flows.verify import verify_changes

__all__ = [
    "check_change",
    "reconcile_models",
    "run_canary",
    "run_experiment",
    "sweep",
    "sync",
    "tune_fleet",
    "tune_workload",
    "verify_changes",
]
