"""Trial resources that show the store's trials. Editing or deleting one changes no result."""

from collections.abc import Sequence

from kubetrial.experiments.sync.context import CustomResource
from kubetrial.kube.client.api import Api
from kubetrial.report import as_json, describe
from kubetrial.spec import API_VERSION
from kubetrial.spec.objects import Object, dig
from kubetrial.store import TrialRecord

_SHOWN = ("number", "role", "phase", "reason", "message", "namespace", "startedAt", "finishedAt")


def status_of(trial: TrialRecord) -> Object:
    facts = as_json(trial)
    return {name: facts[name] for name in _SHOWN} | {
        "assignments": describe(trial.assignments),
        "values": describe(trial.measured),
        "metrics": trial.measured,
    }


def owning_experiment(trial: CustomResource) -> str | None:
    """The uid of the Experiment resource whose trial this shows, or None if a user wrote it."""
    owners = dig(trial.obj, "metadata", "ownerReferences", default=[])
    return next(
        (o["uid"] for o in owners if o["kind"] == "Experiment" and o.get("controller")), None
    )


def copy_trials(
    api: Api,
    experiment: CustomResource,
    trials: Sequence[TrialRecord],
    present: Sequence[CustomResource],
) -> None:
    wanted = {f"{experiment.ref.name}-{trial.number:03}": trial for trial in trials}
    kept = {}
    for resource in present:
        trial = wanted.get(resource.ref.name)
        if trial and resource.obj.get("spec") == _spec(experiment, trial):
            kept[resource.ref.name] = resource
        else:
            api.delete(resource.obj)
    for name, trial in wanted.items():
        if name not in kept:
            manifest = _manifest(experiment, name, trial)
            if api.get(experiment.ref._replace(api_version=API_VERSION, kind="Trial", name=name)):
                continue  # a user's own trial has the name
            kept[name] = CustomResource(api, api.create(manifest))
        kept[name].report(**status_of(trial))


def _spec(experiment: CustomResource, trial: TrialRecord) -> Object:
    assignments = [{"name": name, "value": value} for name, value in trial.assignments.items()]
    return {"experimentRef": {"name": experiment.ref.name}, "assignments": assignments}


def _manifest(experiment: CustomResource, name: str, trial: TrialRecord) -> Object:
    ref = experiment.ref
    owner = {
        "apiVersion": ref.api_version,
        "kind": ref.kind,
        "name": ref.name,
        "uid": experiment.obj["metadata"]["uid"],
        "controller": True,
    }
    metadata = {
        "name": name,
        "namespace": ref.namespace,
        "labels": {"kubetrial.dev/experiment": ref.name},
        "ownerReferences": [owner],
    }
    spec = _spec(experiment, trial)
    return {"apiVersion": API_VERSION, "kind": "Trial", "metadata": metadata, "spec": spec}
