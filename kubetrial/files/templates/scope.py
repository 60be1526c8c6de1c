"""The names that a template can use, and the values behind them."""

from collections.abc import Callable, Sequence
from typing import Any

from kubetrial.files.templates.data import ExactFields, PlainFloat, Time, spell, view
from kubetrial.files.templates.model import PodSpan, QueryContext
from kubetrial.files.templates.resources import PodResources, promql_range
from kubetrial.files.templates.selectors import TextSelector
from kubetrial.files.templates.usage import figure
from kubetrial.spec import Assignments, Experiment
from kubetrial.spec.objects import Object, labels_of
from kubetrial.spec.usage import TrialUsage

PATCH_NAMES = ("Values", "Trial")
QUERY_NAMES = (
    *PATCH_NAMES,
    *("StartTime", "CompletionTime", "Range", "Name", "Namespace", "Target", "Pods"),
    "StartupSeconds",
)


class Scope(ExactFields):
    """A template's whole context, under its Go names."""

    pods: PodResources | None = None
    usage: TrialUsage | None = None


def values_scope(assignments: Assignments) -> Scope:
    values = {n: PlainFloat(v) if isinstance(v, float) else v for n, v in assignments.items()}
    return Scope(Values=ExactFields(values))


def patch_scope(experiment: Experiment, trial: Object, assignments: Assignments) -> Scope:
    return Scope(values_scope(experiment.values_for(assignments)), Trial=view(trial))


def query_scope(
    experiment: Experiment,
    context: QueryContext,
    select: Callable[[TextSelector], Sequence[PodSpan]] | None = None,
) -> Scope:
    def matching(selector: TextSelector) -> Sequence[PodSpan]:
        return [span for span in context.pods() if selector.matches(labels_of(span.pod))]

    trial, window = context.trial, context.window
    times = {"startTime": Time.of(window.start), "completionTime": Time.of(window.end)}
    described = trial_object(experiment, trial.name, trial.namespace, trial.assignments)
    scope = patch_scope(experiment, described | {"status": times}, trial.assignments)
    target = scope["Trial"] if context.target is None else view(context.target)
    scope.update(StartTime=times["startTime"], CompletionTime=times["completionTime"])
    scope.update(Range=promql_range(window), Name=trial.name, Namespace=trial.namespace)
    scope.update(Target=target, Pods=target)
    startup = context.usage.startup_seconds if context.usage else 1
    scope.update(StartupSeconds=figure("startupSeconds", startup))
    scope.pods = PodResources(trial.target_namespace, window, select or matching)
    scope.usage = context.usage
    return scope


def trial_labels(experiment: Experiment) -> dict[str, str]:
    ours = {f"{prefix}/experiment": experiment.name for prefix in experiment.label_prefixes}
    return experiment.spec.trial_template.metadata.labels | ours


def trial_object(
    experiment: Experiment, name: str, namespace: str, assignments: Assignments
) -> Object:
    """The trial as the old controller's Trial resource would have shown it."""
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": trial_labels(experiment),
        "annotations": experiment.spec.trial_template.metadata.annotations,
    }
    spec: dict[str, Any] = experiment.trial.to_object() | {
        "experimentRef": {"name": experiment.name, "namespace": experiment.metadata.namespace},
        "targetNamespace": experiment.trial.target_namespace or namespace,
        "assignments": [{"name": n, "value": spell(v)} for n, v in assignments.items()],
    }
    return {
        "apiVersion": experiment.api_version,
        "kind": "Trial",
        "metadata": metadata,
        "spec": spec,
    }
