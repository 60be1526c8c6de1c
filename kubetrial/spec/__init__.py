"""Frozen models of an experiment file. They hold data only; `kubetrial.files` checks it.

Read `experiment.py` first. `space.py`, `trial.py` and `metric.py` have its parts, `scheduling.py`
is a scheduler file, and `syntax/` parses text.
"""

from kubetrial.spec.base import Assignments, Metadata, Reference, Selector, Value
from kubetrial.spec.experiment import API_VERSION, Experiment, ExperimentSpec
from kubetrial.spec.metric import Credential, Metric, MetricTarget
from kubetrial.spec.space import Constraint, Parameter
from kubetrial.spec.trial import Patch, ReadinessGate, SetupTask, TrialSpec

__all__ = [
    "API_VERSION",
    "Assignments",
    "Constraint",
    "Credential",
    "Experiment",
    "ExperimentSpec",
    "Metadata",
    "Metric",
    "MetricTarget",
    "Parameter",
    "Patch",
    "ReadinessGate",
    "Reference",
    "Selector",
    "SetupTask",
    "TrialSpec",
    "Value",
]
