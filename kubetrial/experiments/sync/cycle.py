"""One pass over the resources. A problem with one goes into its status, and the rest go on."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from kubetrial.errors import InputError, KubetrialError
from kubetrial.experiments.sync.context import CustomResource, FlowRuns, SyncContext
from kubetrial.experiments.sync.crds import MANAGED_BY
from kubetrial.experiments.sync.experiments import sync_experiment
from kubetrial.experiments.sync.hostings import sync_hosting
from kubetrial.experiments.sync.trial_copies import owning_experiment
from kubetrial.experiments.sync.trials import experiment_of, sync_trial
from kubetrial.files import hosting
from kubetrial.kube.client.api import Api
from kubetrial.kube.client.kubeconfig import Kubeconfig
from kubetrial.kube.client.transport import ApiError
from kubetrial.redaction import redact
from kubetrial.spec.objects import Ref
from kubetrial.store import Database, RunLock, heartbeat

_DEFINITIONS = Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition")
_KINDS = ("Experiment", "Trial", hosting.KIND)
_OUTAGE_TIMEOUT = 20  # the next pass is never far off


def sync(
    namespace: str | None, context: str | None, flows: FlowRuns, log: Callable[[str], None]
) -> list[str]:
    """Returns the problems that were no resource's fault."""
    config, database = Kubeconfig.load(context), Database()
    api = Api.connect(config).but(timeout=_OUTAGE_TIMEOUT)
    lock = RunLock(database, f"sync {config.server} {namespace or ''}", "sync")
    try:
        with heartbeat(lock, api.stop):
            sync = SyncContext(api, database, flows, log)
            steps = _steps(sync, _resources(api, namespace))
            return [problem for step in steps if (problem := _attempt(*step))]
    finally:
        lock.release()


def _resources(api: Api, namespace: str | None) -> dict[str, list[CustomResource]]:
    found: dict[str, list[CustomResource]] = {}
    for definition in api.find(_DEFINITIONS, f"{MANAGED_BY}=kubetrial"):
        spec = definition["spec"]
        if (kind := spec["names"]["kind"]) in _KINDS:
            version = next(each["name"] for each in spec["versions"] if each["storage"])
            listed = api.find(Ref(f"{spec['group']}/{version}", kind, namespace or ""))
            found.setdefault(kind, []).extend(CustomResource(api, obj) for obj in listed)
    if "Trial" not in found:
        raise InputError(
            f"{api.transport.kubeconfig} lacks our resource definitions; "
            "run `kubetrial crds | kubectl create -f -`"
        )
    return defaultdict(list, found)


def _steps(
    sync: SyncContext, resources: dict[str, list[CustomResource]]
) -> list[tuple[CustomResource, Callable[[], None]]]:
    """Users' trials come first, so that a deleted one is not taken up by a resumed search."""
    trials: dict[str | None, list[CustomResource]] = defaultdict(list)
    for trial in resources["Trial"]:
        trials[owning_experiment(trial)].append(trial)
    written = sorted(trials[None], key=lambda trial: trial.obj["metadata"]["creationTimestamp"])
    under_way = [
        (t, experiment_of(sync, t))
        for t in written
        if "flowRun" in t.status and t.status["phase"] not in ("Completed", "Failed")
    ]
    sync.trialling.update(identity for _, identity in under_way)
    engaged = [*under_way, *((e, sync.identity(e)) for e in resources["Experiment"])]
    sync.starting.update(
        identity for resource, identity in engaged if sync.outcome(resource).state == "starting"
    )
    return [
        *((t, partial(sync_trial, sync, t)) for t in written),
        *(
            (e, partial(sync_experiment, sync, e, trials[e.obj["metadata"]["uid"]]))
            for e in resources["Experiment"]
        ),
        *((h, partial(sync_hosting, sync, h)) for h in resources[hosting.KIND]),
    ]


def _attempt(resource: CustomResource, step: Callable[[], None]) -> str | None:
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
