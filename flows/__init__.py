"""The Prefect flows."""

from kubetrial.flows.experiment import run_experiment
from kubetrial.flows.sweep import sweep

__all__ = ["run_experiment", "sweep"]
