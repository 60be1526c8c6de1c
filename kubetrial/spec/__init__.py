"""Frozen models of an experiment file. They hold data only; `kubetrial.files` checks it.

Read `experiment.py` first. `space.py`, `trial.py`, `metric.py` and `cost.py` have its parts, and
`scheduling.py` is a scheduler file. `usage.py` and `reasons.py` describe what became of a trial.
`objects/` has pure functions on Kubernetes objects, which every other package uses.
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
