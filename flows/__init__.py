"""The Prefect flows."""

from kubetrial.flows.experiment import run_experiment
from kubetrial.flows.hosting import reconcile_models
from kubetrial.flows.sweep import sweep
from kubetrial.flows.sync import sync

__all__ = ["reconcile_models", "run_experiment", "sweep", "sync"]
