"""One trial in the form that `render` prints."""

from kubetrial.files.templates import RenderedPatch, render_trial
from kubetrial.search.capacity.planning import with_plans
from kubetrial.spec import Assignments, Experiment
from kubetrial.spec.objects import Object


def rendered(experiment: Experiment, assignments: Assignments, namespace: str | None) -> Object:
    own = experiment.spec.trial_template.metadata.namespace
    place = own or namespace or experiment.metadata.namespace or "default"
    trial = render_trial(with_plans(experiment), assignments, number=1, namespace=place)
    return {
        "assignments": assignments,
        "helmValues": {
            setup.task.name: {setting.name: setting.value for setting in setup.helm_values}
            for setup in trial.setup
            if setup.helm_values
        },
        "patches": [_patch(patch) for patch in trial.patches],
        "job": trial.job,
        "idleSeconds": trial.idle_seconds,
    }


def _patch(patch: RenderedPatch) -> Object:
    target: Object = patch.target.to_object()
    if patch.selector:
        target["selector"] = patch.selector.to_object()
    return {"target": target, "type": patch.type, "data": patch.shown}
