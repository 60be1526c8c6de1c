"""One pass over the resources. A problem with one is written to its status, and spares the rest."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from kubetrial.cluster.api import Api
from kubetrial.cluster.kubeconfig import Kubeconfig
from kubetrial.cluster.transport import ApiError
from kubetrial.control.sync.definitions import MANAGED_BY
from kubetrial.control.sync.experiments import sync_experiment
from kubetrial.control.sync.hostings import sync_hosting
from kubetrial.control.sync.mirrors import mirrored_experiment
from kubetrial.control.sync.resource import Resource
from kubetrial.control.sync.surroundings import Flows, Surroundings
from kubetrial.control.sync.trials import experiment_of, sync_trial
from kubetrial.errors import InputError, KubetrialError
from kubetrial.objects import Ref
from kubetrial.reader import hosting
from kubetrial.redaction import redact
from kubetrial.store import Claim, Database, heartbeat

_DEFINITIONS = Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition")
_KINDS = ("Experiment", "Trial", hosting.KIND)
_OUTAGE_PATIENCE = 20  # the next pass is never far off


def sync(
    namespace: str | None, context: str | None, flows: Flows, log: Callable[[str], None]
) -> list[str]:
    """Returns the problems that were no resource's fault."""
    config, database = Kubeconfig.load(context), Database()
    api = Api.connect(config).but(patience=_OUTAGE_PATIENCE)
    claim = Claim(database, f"sync {config.server} {namespace or ''}", "sync")
    try:
        with heartbeat(claim, api.stop):
            around = Surroundings(api, database, flows, log)
            steps = _steps(around, _resources(api, namespace))
            return [problem for step in steps if (problem := _attempt(*step))]
    finally:
        claim.release()


def _resources(api: Api, namespace: str | None) -> dict[str, list[Resource]]:
    found: dict[str, list[Resource]] = {}
    for definition in api.find(_DEFINITIONS, f"{MANAGED_BY}=kubetrial"):
        spec = definition["spec"]
        if (kind := spec["names"]["kind"]) in _KINDS:
            version = next(each["name"] for each in spec["versions"] if each["storage"])
            listed = api.find(Ref(f"{spec['group']}/{version}", kind, namespace or ""))
            found.setdefault(kind, []).extend(Resource(api, obj) for obj in listed)
    if "Trial" not in found:
        raise InputError(
            f"{api.transport.kubeconfig} lacks our resource definitions; "
            "run `kubetrial crds | kubectl create -f -`"
        )
    return defaultdict(list, found)


def _steps(
    around: Surroundings, resources: dict[str, list[Resource]]
) -> list[tuple[Resource, Callable[[], None]]]:
    """Users' trials come first, so that a deleted one is not taken up by a resumed search."""
    trials: dict[str | None, list[Resource]] = defaultdict(list)
    for trial in resources["Trial"]:
        trials[mirrored_experiment(trial)].append(trial)
    written = sorted(trials[None], key=lambda trial: trial.obj["metadata"]["creationTimestamp"])
    under_way = [
        (t, experiment_of(around, t))
        for t in written
        if "flowRun" in t.status and t.status["phase"] not in ("Completed", "Failed")
    ]
    around.trialling.update(identity for _, identity in under_way)
    engaged = [*under_way, *((e, around.identity(e)) for e in resources["Experiment"])]
    around.starting.update(
        identity for resource, identity in engaged if around.outcome(resource).state == "starting"
    )
    return [
        *((t, partial(sync_trial, around, t)) for t in written),
        *(
            (e, partial(sync_experiment, around, e, trials[e.obj["metadata"]["uid"]]))
            for e in resources["Experiment"]
        ),
        *((h, partial(sync_hosting, around, h)) for h in resources[hosting.KIND]),
    ]


def _attempt(resource: Resource, step: Callable[[], None]) -> str | None:
    try:
        step()
    except KubetrialError as error:
        if isinstance(error, ApiError) and error.status in (404, 409):
            return None  # it has changed since it was listed, and the next pass sees how
        invalid = isinstance(error, InputError) and not resource.deleting
        with suppress(KubetrialError):
            resource.report(message=redact(str(error)), **({"phase": "Invalid"} if invalid else {}))
        return None if invalid else f"{resource.ref}: {error}"
    return None
