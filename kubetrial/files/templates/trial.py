"""Renders an experiment's templates for one trial: its objects, its placement and its queries."""

import hashlib
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from kubetrial.files.templates.data import spell
from kubetrial.files.templates.engine import compile_template
from kubetrial.files.templates.errors import EvaluationError, TemplateError
from kubetrial.files.templates.job import build_job
from kubetrial.files.templates.model import (
    HelmSetting,
    LabelRole,
    QueryContext,
    RenderedPatch,
    RenderedSetup,
    RenderedTrial,
)
from kubetrial.files.templates.patches import render_patch
from kubetrial.files.templates.scope import (
    Scope,
    patch_scope,
    query_scope,
    trial_object,
    values_scope,
)
from kubetrial.spec import Assignments, Experiment, Metric, Patch, SetupTask
from kubetrial.spec.usage import UNMEASURED

_LONGEST_NAME = 52
_ROLES: tuple[LabelRole, ...] = ("trialRun", "trialSetup", "trialResource")


def render_trial(
    experiment: Experiment, assignments: Assignments, *, number: int, namespace: str
) -> RenderedTrial:
    """Raises `TemplateError` if a template fails, or the assignments are not the experiment's."""
    assignments = _checked(experiment, assignments)
    name = trial_name(experiment, number)
    target_namespace = experiment.trial.target_namespace or namespace
    trial = trial_object(experiment, name, namespace, assignments)
    scope = patch_scope(experiment, trial, assignments)
    environment = {variable_name(key): spell(value) for key, value in assignments.items()}
    labels = {role: _labels(experiment, name, role) for role in _ROLES}
    patches = [_patch(experiment, p, i, scope) for i, p in enumerate(experiment.spec.patches)]
    job, idle_seconds = build_job(
        experiment,
        {"name": name, "namespace": namespace, "labels": labels["trialRun"]},
        environment | _pushgateway(experiment, name, namespace, target_namespace),
        [patch for patch in patches if patch.for_job],
    )
    return RenderedTrial(
        name=name,
        namespace=namespace,
        target_namespace=target_namespace,
        assignments=assignments,
        environment=environment,
        labels=labels,
        setup=tuple(_setup(experiment, task, scope) for task in experiment.trial.setup_tasks),
        patches=tuple(sorted(patches, key=lambda p: p.target.kind not in ("ConfigMap", "Secret"))),
        job=job,
        idle_seconds=idle_seconds,
    )


def trial_name(experiment: Experiment, number: int) -> str:
    """A DNS label with room for a suffix. A long prefix is cut, and a digest keeps it distinct."""
    metadata = experiment.spec.trial_template.metadata
    given = metadata.generate_name or metadata.name or experiment.name
    prefix = re.sub(r"[^a-z0-9]", "-", given.lower()).strip("-") or "trial"
    suffix = f"-{number:03}"
    if len(prefix + suffix) > _LONGEST_NAME:
        suffix = f"-{hashlib.sha256(given.encode()).hexdigest()[:6]}{suffix}"
    return prefix[: _LONGEST_NAME - len(suffix)] + suffix


def prometheus_service(namespace: str, brand: str = "optimize") -> str:
    """The name of the built-in Prometheus' Service, cut to the 63 characters that one may have."""
    room = 63 - len(f"{brand}--prometheus")
    return f"{brand}-{namespace[:room]}-prometheus"


def variable_name(parameter: str) -> str:
    """The environment variable that carries a parameter's assignment."""
    return re.sub(r"[./]", "_", parameter.upper())


def _checked(experiment: Experiment, assignments: Assignments) -> Assignments:
    parameters = {parameter.name: parameter for parameter in experiment.spec.parameters}
    if odd := sorted(parameters.keys() ^ assignments.keys()):
        raise TemplateError(f"the assignments and the parameters differ in {', '.join(odd)}")
    for name, parameter in parameters.items():
        if not parameter.admits(assignments[name]):
            raise TemplateError(f"{assignments[name]!r} is not a value of parameter `{name}`")
    return {name: parameter.cast(assignments[name]) for name, parameter in parameters.items()}


def _labels(experiment: Experiment, name: str, role: LabelRole) -> dict[str, str]:
    values = {"experiment": experiment.name, "trial": name, "trial-role": role}
    return {f"{p}/{key}": v for p in experiment.label_prefixes for key, v in values.items()}


def _pushgateway(experiment: Experiment, name: str, namespace: str, target: str) -> dict[str, str]:
    if not any(task.builtin_prometheus for task in experiment.trial.setup_tasks):
        return {}
    host = prometheus_service(target) + ("" if target == namespace else f".{target}")
    return {"PUSHGATEWAY_URL": f"http://{host}:9091/metrics/job/trialRun/instance/{name}"}


@contextmanager
def _within(what: str) -> Iterator[None]:
    try:
        yield
    except TemplateError as error:
        where = f"{what}, line {error.line}" if error.line else what
        raise type(error)(f"{where}: {error}", error.line) from None


def _patch(experiment: Experiment, patch: Patch, index: int, scope: Scope) -> RenderedPatch:
    with _within(f"patch {index + 1}"):
        rendered, notes = render_patch(experiment, patch, scope)
        for note in notes:
            if note.fatal:
                raise TemplateError(note.message, note.node.line)
    return rendered


def _setup(experiment: Experiment, task: SetupTask, scope: Scope) -> RenderedSetup:
    settings = []
    for value in task.helm_values:
        with _within(f"Helm value `{value.name}` of setup task `{task.name}`"):
            if value.value_from:
                text = spell(scope["Values"][value.value_from.parameter_ref.name])
            else:
                text = compile_template(experiment.dialect, value.value).render(scope)
        settings.append(HelmSetting(value.name, text, value.force_string))
    return RenderedSetup(task, tuple(settings))


def render_placement(
    experiment: Experiment, assignments: Assignments, *, number: int
) -> tuple[dict[str, str], int]:
    """The properties, without those that come out empty, and the priority."""
    trial = trial_object(experiment, trial_name(experiment, number), "", assignments)
    scope = patch_scope(experiment, trial, assignments)
    templates = experiment.spec.placement.properties
    rendered = {name: _render(experiment, text, scope) for name, text in templates.items()}
    properties = {name: value for name, value in rendered.items() if value}
    return properties, render_priority(experiment, scope)


def render_priority(experiment: Experiment, scope: Scope) -> int:
    text = _render(experiment, experiment.spec.placement.priority, scope)
    if not re.fullmatch(r"([-+]?[0-9]{1,18})?", text):
        raise EvaluationError(f"`priority` comes out as {text[:60]!r}; make it a whole number")
    return int(text or 0)


def _render(experiment: Experiment, template: object, scope: Scope) -> str:
    return compile_template(experiment.dialect, str(template)).render(scope).strip()


def render_query(experiment: Experiment, text: str, context: QueryContext) -> str:
    return compile_template(experiment.dialect, text).render(query_scope(experiment, context))


def is_exact(experiment: Experiment, metric: Metric) -> bool:
    """Whether the metric is a formula of the assignments, such as a price, and nothing else."""
    if metric.cost:
        return metric.cost.is_exact
    return metric.type == "kubernetes" and _is_formula(experiment.dialect, metric.query)


def exact_value(experiment: Experiment, metric: Metric, assignments: Assignments) -> float | None:
    """None unless the metric is exact, and its formula has a value for these assignments."""
    if not is_exact(experiment, metric):
        return None
    if metric.cost:
        return metric.cost.of(experiment.values_for(assignments), UNMEASURED, 0)
    cast = {p.name: p.cast(assignments[p.name]) for p in experiment.spec.parameters}
    scope = values_scope(experiment.values_for(cast))
    try:
        value = float(compile_template(experiment.dialect, metric.query).render(scope))
    except (TemplateError, ValueError):
        return None
    return value if math.isfinite(value) else None


@lru_cache(maxsize=256)
def _is_formula(dialect: str, text: str) -> bool:
    template = compile_template(dialect, text)
    return template.repeatable and all(use.path[:1] == ("Values",) for use in template.uses)
