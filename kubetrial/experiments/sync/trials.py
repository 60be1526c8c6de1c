"""Trial resources that a user wrote. Each runs once, when no other run has its experiment."""

from kubetrial.errors import Fault, InputError
from kubetrial.experiments.sync.context import CustomResource, SyncContext
from kubetrial.experiments.sync.trial_copies import status_of
from kubetrial.files import check_assignments
from kubetrial.report import describe
from kubetrial.spec.objects import Object, dig
from kubetrial.spec.reasons import Reason
from kubetrial.store import (
    ExperimentRecord,
    Experiments,
    Identity,
    Journal,
    RunLock,
    TrialRecord,
    Trials,
    holder_of,
)
from kubetrial.trials import status


def experiment_of(sync: SyncContext, resource: CustomResource) -> Identity:
    return sync.identity(resource, str(dig(resource.obj, "spec", "experimentRef", "name")))


def sync_trial(sync: SyncContext, resource: CustomResource) -> None:
    identity = experiment_of(sync, resource)
    live = holder_of(sync.database, identity.subject) is not None
    trial, record = _stored(sync, resource, identity)
    if resource.deleting:
        _tear_down(sync, resource, record, trial, live)
    elif trial:
        resource.report(**status_of(trial))
        resource.hold(trial.finished_at is None)
    elif (outcome := sync.outcome(resource)).state == "failed" and not resource.changed:
        resource.report(phase="Failed", message=outcome.message)
    elif outcome.state != "starting" and "number" not in resource.status:
        _start(sync, resource, identity, live)


def _stored(
    sync: SyncContext, resource: CustomResource, identity: Identity
) -> tuple[TrialRecord | None, ExperimentRecord | None]:
    """Its trial is the first requested one, with its assignments, since it was started."""
    started = resource.status
    if "round" not in started:
        return None, None
    for record in Experiments(sync.database).matching(**identity._asdict(), round=started["round"]):
        for trial in Trials(sync.database, record.id).all()[started["afterTrial"] :]:
            if trial.requested and describe(trial.assignments) == started["assignments"]:
                return trial, record
    return None, None


def _start(sync: SyncContext, resource: CustomResource, identity: Identity, live: bool) -> None:
    given = _assignments(resource)
    experiments = Experiments(sync.database)
    record = experiments.latest(identity)
    if record is None or record.wanted != "run":
        waiting = f"there is no experiment {identity.name} here, or it is paused or destroyed"
        return resource.report(phase="Pending", message=waiting)
    (assignments,) = check_assignments(record.definition, [given])
    if live or identity in sync.starting:
        waiting = f"waiting for the run of {identity.name} to end"
        return resource.report(phase="Pending", message=waiting, assignments=describe(assignments))
    # With `replicas: 0` an experiment runs no search, but it does run these.
    spec = record.definition.spec
    spec = spec.model_copy(update={"replicas": max(spec.replicas, 1)})
    document = record.definition.model_copy(update={"spec": spec}).to_object()
    sync.starting.add(identity)
    return sync.start(
        resource,
        "experiment",
        {
            "experiment": experiments.save_definition(identity.name, document, identity),
            "assignments": [assignments],
        },
        assignments=describe(assignments),
        round=record.round,
        afterTrial=len(Trials(sync.database, record.id).all()),
    )


def _assignments(resource: CustomResource) -> Object:
    match resource.obj.get("spec"):
        case {"experimentRef": {"name": str()}, "assignments": list(listed), **more} if not more:
            pairs = [each for each in listed if isinstance(each, dict) and "value" in each]
            given = {str(each.get("name")): each["value"] for each in pairs}
            if len(given) == len(listed):
                return given
    raise InputError(
        "a Trial's spec has just `experimentRef: {name: NAME}`, and `assignments` as a list "
        "with one `{name: PARAMETER, value: VALUE}` for each parameter"
    )


def _tear_down(
    sync: SyncContext,
    resource: CustomResource,
    record: ExperimentRecord | None,
    trial: TrialRecord | None,
    live: bool,
) -> None:
    if trial is None and sync.cancel_if_starting(resource):
        return
    if record and trial and not trial.decided:
        if live:  # which restores as it ends
            sync.flows.cancel(resource.status["flowRun"])
            return
        _abandon(sync, record, trial)
    resource.hold(False)


def _abandon(sync: SyncContext, record: ExperimentRecord, trial: TrialRecord) -> None:
    """Give the trial up, so that the next run only tears it down and does not try it again."""
    lock = RunLock(sync.database, record.identity.subject, record.name)
    try:
        trial = status.failed(
            trial, Fault(Reason.DELETED, "its resource was deleted"), "infrastructure"
        )
        left = any(entry.trial == trial.number for entry in Journal(lock).entries())
        Trials(sync.database, record.id).save(lock, trial if left else status.torn_down(trial))
    finally:
        lock.release()
