"""What a trial is measured against: its targets as they are without any trial's patch."""

from contextlib import suppress

from kubetrial.files.templates import RenderedTrial
from kubetrial.kube.client.api import UnknownKind
from kubetrial.kube.client.transport import ApiError
from kubetrial.kube.labels import is_owned
from kubetrial.kube.status import workloads
from kubetrial.spec.objects import Object, Ref, dig
from kubetrial.trials.cluster.changes.patcher import Patcher
from kubetrial.trials.cluster.changes.targets import NoMatch, find_targets


def originals_of(patcher: Patcher, trial: RenderedTrial) -> dict[str, Object]:
    """The targets, and the ConfigMaps that they or the Job read, with no trace of the namespace.

    What we create ourselves is left out, as it follows from the experiment's file.
    """
    api, found = patcher.api, {}
    refs = _config_maps(trial.job, trial.namespace)
    with suppress(NoMatch, UnknownKind):  # setup is yet to create them
        refs += find_targets(api, trial, api.find, api.get)
    for ref in refs:
        try:
            live = api.get(ref)
        except ApiError as error:
            if not (error.denied and ref.kind == "ConfigMap"):
                raise
            continue
        if live and not is_owned(live, patcher.owner):
            original = patcher.original(live)
            refs += _config_maps(original, ref.namespace)
            found[f"{ref.kind}/{ref.name}"] = {k: v for k, v in original.items() if k != "metadata"}
    return found


def _config_maps(obj: Object, namespace: str) -> list[Ref]:
    names = workloads.used_by(dig(obj, "spec", "template", "spec", default={}), "ConfigMap")
    return [Ref("v1", "ConfigMap", namespace, name) for name in names]
