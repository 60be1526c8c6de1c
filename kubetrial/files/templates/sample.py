"""Tries an experiment's templates on made-up trials, so that mistakes show before a real one."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property

from pydantic.alias_generators import to_snake

from kubetrial.files.syntax import Note, suggestion
from kubetrial.files.templates.engine import compile_template
from kubetrial.files.templates.errors import EvaluationError, MissingData, TemplateError
from kubetrial.files.templates.model import (
    PodSpan,
    QueryContext,
    RenderedPatch,
    RenderedTrial,
    Window,
)
from kubetrial.files.templates.patches import render_patch
from kubetrial.files.templates.scope import (
    PATCH_NAMES,
    QUERY_NAMES,
    Scope,
    patch_scope,
    query_scope,
    trial_object,
)
from kubetrial.files.templates.trial import render_priority, render_trial, trial_name
from kubetrial.spec import Assignments, Experiment, Metric, Patch
from kubetrial.spec.objects import Object
from kubetrial.spec.week import DERIVED_VALUES

_START = datetime(2024, 1, 1, tzinfo=UTC)
_POD: Object = {
    "metadata": {"name": "sample"},
    "spec": {"containers": [{"resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}]},
}


def unknown_names(
    experiment: Experiment, text: str, *, query: bool
) -> Iterator[tuple[str, TemplateError]]:
    """Each name that a template reads but will not be given, also in branches not taken."""
    parameters = [parameter.name for parameter in experiment.spec.parameters]
    parameters += DERIVED_VALUES if experiment.spec.week else ()
    known = QUERY_NAMES if query else PATCH_NAMES
    written = to_snake if experiment.dialect == "jinja" else ".{}".format
    for path, line in dict.fromkeys(compile_template(experiment.dialect, text).uses):
        match path:
            case ("Values", name, *_) if name not in parameters:
                fix = suggestion(name, parameters, "" if parameters else "add it")
                yield name, TemplateError(f"there is no parameter `{name}`; {fix}", line)
            case (name, *_) if name in QUERY_NAMES and name not in known:
                problem = (
                    f"`{written(name)}` is known only after a trial; use it in a metric's query"
                )
                yield name, TemplateError(problem, line)
            case (name, *_) if name not in known:
                options = [written(option) for option in known]
                fix = suggestion(name, options)
                if name in parameters:
                    fix = f"did you mean `{written('Values')}.{name}`?"
                yield name, TemplateError(f"templates have no `{name}`; {fix}", line)


class SampleTrial:
    """Renders an experiment's templates for one made-up trial, to find mistakes before a run.

    Each method raises `TemplateError` as a real trial would.
    """

    def __init__(self, experiment: Experiment, assignments: Assignments) -> None:
        self._experiment = experiment
        self._assignments = assignments
        self._name = trial_name(experiment, 1)
        template = experiment.spec.trial_template
        self._namespace = template.metadata.namespace or experiment.metadata.namespace or "default"

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._assignments.items())

    def patch(self, patch: Patch) -> tuple[RenderedPatch, list[Note]]:
        return render_patch(self._experiment, patch, self._scope)

    def text(self, text: str) -> str:
        return compile_template(self._experiment.dialect, text).render(self._scope)

    def priority(self) -> int:
        return render_priority(self._experiment, self._scope)

    def trial(self) -> RenderedTrial:
        return render_trial(
            self._experiment, self._assignments, number=1, namespace=self._namespace
        )

    def query(self, metric: Metric, text: str) -> str | None:
        """None if the result hangs on parts of the metric's target that cannot be made up."""
        template = compile_template(self._experiment.dialect, text)
        window = Window(_START, _START + timedelta(minutes=2))
        target = {"items": [_POD]} if metric.target else None
        context = QueryContext(self._bare_trial, window, target, list, usage=None)
        scope = query_scope(self._experiment, context, lambda _: [PodSpan(_POD, 1)])
        try:
            return template.render(scope)
        except (EvaluationError, MissingData):
            if metric.target:
                return None
            raise

    @cached_property
    def _scope(self) -> Scope:
        trial = trial_object(self._experiment, self._name, self._namespace, self._assignments)
        return patch_scope(self._experiment, trial, self._assignments)

    @cached_property
    def _bare_trial(self) -> RenderedTrial:
        """A trial with nothing rendered, so that queries can be tried while patches are broken."""
        return RenderedTrial(
            name=self._name,
            namespace=self._namespace,
            target_namespace=self._namespace,
            assignments=self._assignments,
            environment={},
            labels={},
            setup=(),
            patches=(),
            job={},
            idle_seconds=None,
        )
