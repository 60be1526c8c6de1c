"""Fills a trial's assignments into everything that the experiment says about it."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager

from kubetrial.spec import Assignments, Experiment, Patch, SetupTask
from kubetrial.templates.data import spell
from kubetrial.templates.engine import compile_template
from kubetrial.templates.errors import TemplateError
from kubetrial.templates.job import build_job
from kubetrial.templates.model import (
    HelmSetting,
    LabelRole,
    RenderedPatch,
    RenderedSetup,
    RenderedTrial,
)
from kubetrial.templates.patches import render_patch
from kubetrial.templates.scope import Scope, patch_scope, trial_object

_LONGEST_NAME = 52
_ROLES: tuple[LabelRole, ...] = ("trialRun", "trialSetup", "trialResource")


def render_trial(
    experiment: Experiment, assignments: Assignments, *, number: int, namespace: str
) -> RenderedTrial:
    """Raises `TemplateError` if a template fails, or the assignments are not the experiment's."""
    assignments = _checked(experiment, assignments)
    name = trial_name(experiment, number)
    target_namespace = experiment.trial.target_namespace or namespace
    scope = patch_scope(trial_object(experiment, name, namespace, assignments), assignments)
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
