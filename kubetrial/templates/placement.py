"""What a trial asks of its worker. It has no namespace yet, so templates see an empty one."""

import re

from kubetrial.spec import Assignments, Experiment
from kubetrial.templates.engine import compile_template
from kubetrial.templates.errors import EvaluationError
from kubetrial.templates.scope import Scope, patch_scope, trial_object
from kubetrial.templates.trial import trial_name


def render_placement(
    experiment: Experiment, assignments: Assignments, *, number: int
) -> tuple[dict[str, str], int]:
    """The properties, without those that come out empty, and the priority."""
    trial = trial_object(experiment, trial_name(experiment, number), "", assignments)
    scope, templates = patch_scope(trial, assignments), experiment.spec.placement.properties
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
