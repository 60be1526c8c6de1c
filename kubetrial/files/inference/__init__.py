"""Fills in the roles and units that an experiment file leaves out.

The search and the reports go only by typed fields. `tune` writes them, but a hand-written or
StormForge file has none, so they are inferred here, once, when the file is read. This is the only
place that reads meaning from a name or from a rendered template.

`patches.py` finds out what each parameter does by rendering trials. `roles.py` and `units.py` draw
conclusions from that, and from names.
"""

from kubetrial.files.inference import roles, units
from kubetrial.files.inference.patches import writes_of
from kubetrial.spec import Experiment, Metric
from kubetrial.spec.experiment import Scope
from kubetrial.spec.trial import LoadSummary

_LOAD_ANNOTATION = "kubetrial.dev/load"
_DIGEST_ANNOTATION = "kubetrial.dev/workload-digest"


def with_meaning(experiment: Experiment) -> Experiment:
    """The experiment with a role for every parameter and metric. What it states is kept."""
    experiment = _with_annotations_as_fields(experiment)
    if any(metric.role is None for metric in experiment.spec.metrics):
        metrics = [_metric_with_meaning(experiment, metric) for metric in experiment.spec.metrics]
        experiment = experiment.with_spec(metrics=tuple(metrics))
    if all(parameter.role for parameter in experiment.spec.parameters):
        return experiment

    writes = writes_of(experiment)
    parameters = []
    for stated, parameter in zip(
        experiment.spec.parameters, roles.parameters_with_roles(experiment, writes), strict=True
    ):
        if stated.role is None and not stated.unit:
            unit = units.of_parameter(parameter, writes[parameter.name])
            parameter = parameter.model_copy(update={"unit": unit})
        parameters.append(parameter)
    return experiment.with_spec(parameters=tuple(parameters))


def _metric_with_meaning(experiment: Experiment, metric: Metric) -> Metric:
    if metric.role:
        return metric
    role = roles.of_metric(experiment, metric)
    shown = metric.shown_unit or ("" if metric.unit else units.of_metric(metric))
    return metric.model_copy(update={"role": role, "shown_unit": shown})


def _with_annotations_as_fields(experiment: Experiment) -> Experiment:
    """A file may state its load and its workload's digest as annotations."""
    annotations = experiment.metadata.annotations
    if _DIGEST_ANNOTATION in annotations and experiment.spec.scope == Scope():
        experiment = experiment.with_spec(scope=Scope(digest=annotations[_DIGEST_ANNOTATION]))
    if _LOAD_ANNOTATION in annotations and experiment.trial.load is None:
        load = LoadSummary(description=annotations[_LOAD_ANNOTATION])
        experiment = experiment.with_trial(load=load)
    return experiment
