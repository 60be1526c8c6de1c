"""Every layout that an experiment file has had, and the way from each to the one model.

Real files mix the layouts whatever their `apiVersion` says, so fields are recognised by shape. The
version decides only the dialect of the templates and the prefix of the labels.
"""

from functools import cache
from typing import Any, Literal

from kubetrial.files.problems import Problems
from kubetrial.files.redsky.metrics import number_namesakes, upgrade_metric
from kubetrial.files.resources import BOOKKEEPING, drop_bookkeeping
from kubetrial.files.syntax import Node, Shape, conform, model_shape, suggestion
from kubetrial.spec import (
    API_VERSION,
    Experiment,
    ExperimentSpec,
    Metadata,
    Metric,
    Reference,
    TrialSpec,
)
from kubetrial.spec.base import Model
from kubetrial.spec.metric import MetricType
from kubetrial.spec.trial import TrialTemplate

API_VERSIONS = (
    API_VERSION,
    "optimize.stormforge.io/v1beta2",
    "redskyops.dev/v1beta1",
    "redskyops.dev/v1alpha1",
    "redsky.carbonrelay.com/v1alpha1",
)
_TRIAL_STATE = {
    "assignments": "the search chooses them; to fix a value, make its `min` and `max` equal",
    "experimentRef": "a trial always belongs to the experiment that it is written in; remove it",
    "patchOperations": "they are rendered from the experiment's `patches`; write them there",
    "readinessChecks": "they are made from `readinessGates`; write them there",
    "values": "they are what the experiment's `metrics` measure; remove them",
}
_SETTINGS = {"experimentBudget": "budget", "burnIn": "burnIn", "parallelism": "parallelism"}
_PINS = ("fieldPath", "resourceVersion", "uid")
_JOB_TEMPLATE = TrialSpec.model_fields["job_template"].rebuild_annotation()


class OptimizationEntry(Model):
    """One entry of `spec.optimization`, where older files keep the budget and the like."""

    name: str
    """`experimentBudget`, `burnIn` or `parallelism`."""
    value: str
    """A whole number."""


@cache
def file_shape() -> Shape:
    """What a file may hold: the model's fields, less what the reader adds, plus the older ones."""
    return model_shape(
        Experiment,
        {
            Experiment: {"directory": None, "resources": None, "status": Any},
            ExperimentSpec: {
                "optimization": tuple[OptimizationEntry, ...],
                "template": TrialTemplate,
            },
            Metadata: dict.fromkeys(BOOKKEEPING, Any),
            Metric: {"scheme": str, "type": Literal[MetricType, "local", "pods"]},
            Reference: dict.fromkeys(_PINS, Any),
            TrialSpec: {"template": _JOB_TEMPLATE, **dict.fromkeys(_TRIAL_STATE, Any)},
        },
    )


def upgrade(root: Node, problems: Problems) -> None:
    """Rewrite an experiment's tree, in place, to the layout of the model."""
    for job in _job_templates(root):  # a whole Job is often pasted in
        if job.get("kind").text == "Job":
            job.value = {
                k: v for k, v in job.fields.items() if k not in ("apiVersion", "kind", "status")
            }
    problems.extend(conform(root, file_shape()))
    root.fields.pop("status", None)
    root.fields.setdefault("metadata", root.child("metadata", {}))
    spec = root.fields.setdefault("spec", root.child("spec", {}))
    _rename(spec, "template", "trialTemplate", problems)
    trial = spec.get("trialTemplate", "spec")
    _rename(trial, "template", "jobTemplate", problems)
    _refuse_trial_state(trial, problems)
    _apply_settings(spec, problems)
    for owner in (root, spec.get("trialTemplate"), spec.get("namespaceTemplate")):
        drop_bookkeeping(owner)
    drop_bookkeeping(trial.get("jobTemplate"))
    for patch in spec.get("patches").items:
        _unpin(patch.get("targetRef"), problems)
    own_version = root.get("apiVersion").value == API_VERSION
    metrics = spec.fields.setdefault("metrics", spec.child("metrics", [])).items
    for metric in metrics:
        upgrade_metric(metric, problems)
    if not own_version:
        number_namesakes(metrics, problems)
    for parameter in spec.fields.setdefault("parameters", spec.child("parameters", [])).items:
        _settle_kind(parameter, own_version, problems)


def _job_templates(root: Node) -> list[Node]:
    outer, inner = ("template", "trialTemplate"), ("template", "jobTemplate")
    return [root.get("spec", trial, "spec", job) for trial in outer for job in inner]


def _rename(node: Node, old: str, new: str, problems: Problems) -> None:
    if (value := node.fields.pop(old, None)) is None or value.value == {}:
        return
    if node.get(new).value:
        problems.error(value, f"`{old}` is the older name of `{new}`, which is given too; keep one")
    else:
        node.fields[new] = value


def _refuse_trial_state(trial: Node, problems: Problems) -> None:
    for name, reason in _TRIAL_STATE.items():
        if (node := trial.fields.pop(name, None)) and node.value:
            problems.error(node, f"`{name}` is the state of one trial, not a setting: {reason}")


def _apply_settings(spec: Node, problems: Problems) -> None:
    for entry in spec.fields.pop("optimization", Node([])).items:
        name, value = entry.get("name").text, entry.get("value")
        field = {key.lower(): field for key, field in _SETTINGS.items()}.get(name.lower())
        if field is None:
            fix = suggestion(name, _SETTINGS, "remove it")
            problems.warn(entry, f"optimization setting `{name}` has no effect here; {fix}")
            continue
        number = Node(value.text, value.line, (*entry.path, name), value.text)
        if any(note.fatal for note in conform(number, Shape("integer"))):
            problems.error(
                value, f"`{name}` must be a whole number, not {value.text!r}; correct it"
            )
        elif spec.fields.setdefault(field, number).value != number.value:
            given = spec.get(field).value
            problems.error(
                value, f"`{name}` is {number.value}, but is also given as {given}; keep one"
            )


def _unpin(reference: Node, problems: Problems) -> None:
    for name in _PINS:
        if (node := reference.fields.pop(name, None)) and node.value:
            problems.warn(node, f"`{name}` has no effect, as targets are found by name; remove it")


def _settle_kind(parameter: Node, own_version: bool, problems: Problems) -> None:
    """Decide, while spellings are still known, what the baseline and a bound like `1.0` are."""
    baseline = parameter.get("baseline")
    if parameter.get("values").items:
        baseline.value = None if baseline.value is None else baseline.text
        return
    if isinstance(baseline.value, str):
        number = Node(baseline.value, text=baseline.text)
        conform(number, Shape("number"))
        baseline.value = baseline.value if number.value is None else number.value
    numbers = [parameter.get(key) for key in ("min", "max", "step")]
    pointed = [node for node in numbers if "." in node.text]
    if not pointed or "type" in parameter.fields or any((n.value or 0) % 1 for n in numbers):
        return
    kind = "float" if own_version else "int"  # the older versions had whole numbers only
    parameter.fields["type"] = parameter.child("type", kind)
    problem = f"{pointed[0].text} leaves the parameter's type in doubt, and it is taken as {kind}"
    problems.warn(pointed[0], f"{problem}; add `type: float` or `type: int`")
