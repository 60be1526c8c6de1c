"""Trial resources that a user wrote. Each runs once, when no other run has its experiment."""

from kubetrial.control import status
from kubetrial.control.sync.mirrors import status_of
from kubetrial.control.sync.resource import Resource
from kubetrial.control.sync.surroundings import Surroundings
from kubetrial.errors import Fault, InputError
from kubetrial.objects import Object, dig
from kubetrial.reader import check_assignments
from kubetrial.report import describe
from kubetrial.store import (
    Claim,
    ExperimentRecord,
    Experiments,
    Identity,
    Journal,
    TrialRecord,
    Trials,
    holder_of,
)


def experiment_of(around: Surroundings, resource: Resource) -> Identity:
    return around.identity(resource, str(dig(resource.obj, "spec", "experimentRef", "name")))


def sync_trial(around: Surroundings, resource: Resource) -> None:
    identity = experiment_of(around, resource)
    live = holder_of(around.database, identity.subject) is not None
    trial, record = _stored(around, resource, identity)
    if resource.deleting:
        _tear_down(around, resource, record, trial, live)
    elif trial:
        resource.report(**status_of(trial))
        resource.hold(trial.finished_at is None)
    elif (outcome := around.outcome(resource)).state == "failed" and not resource.changed:
        resource.report(phase="Failed", message=outcome.message)
    elif outcome.state != "starting" and "number" not in resource.status:
        _start(around, resource, identity, live)


def _stored(
    around: Surroundings, resource: Resource, identity: Identity
) -> tuple[TrialRecord | None, ExperimentRecord | None]:
    """Its trial is the first requested one, with its assignments, since it was started."""
    started = resource.status
    if "round" not in started:
        return None, None
    for record in Experiments(around.database).matching(
        **identity._asdict(), round=started["round"]
    ):
        for trial in Trials(around.database, record.id).all()[started["afterTrial"] :]:
            if trial.requested and describe(trial.assignments) == started["assignments"]:
                return trial, record
    return None, None


def _start(around: Surroundings, resource: Resource, identity: Identity, live: bool) -> None:
    given = _assignments(resource)
    experiments = Experiments(around.database)
    record = experiments.latest(identity)
    if record is None or record.wanted != "run":
        waiting = f"there is no experiment {identity.name} here, or it is paused or destroyed"
        return resource.report(phase="Pending", message=waiting)
    (assignments,) = check_assignments(record.definition, [given])
    if live or identity in around.starting:
        waiting = f"waiting for the run of {identity.name} to end"
        return resource.report(phase="Pending", message=waiting, assignments=describe(assignments))
    # With `replicas: 0` an experiment runs no search, but it does run these.
    spec = record.definition.spec
    spec = spec.model_copy(update={"replicas": max(spec.replicas, 1)})
    document = record.definition.model_copy(update={"spec": spec}).to_object()
    around.starting.add(identity)
    return around.start(
        resource,
        "experiment",
        {
            "experiment": experiments.save_definition(identity.name, document),
            "assignments": [assignments],
        },
        assignments=describe(assignments),
        round=record.round,
        afterTrial=len(Trials(around.database, record.id).all()),
    )


def _assignments(resource: Resource) -> Object:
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
    around: Surroundings,
    resource: Resource,
    record: ExperimentRecord | None,
    trial: TrialRecord | None,
    live: bool,
) -> None:
    if trial is None and around.cancel_if_starting(resource):
        return
    if record and trial and not trial.decided:
        if live:  # which restores as it ends
            around.flows.cancel(resource.status["flowRun"])
            return
        _abandon(around, record, trial)
    resource.hold(False)


def _abandon(around: Surroundings, record: ExperimentRecord, trial: TrialRecord) -> None:
    """Or the next run would try it again. What a dead run left of it, the next one tears down."""
    claim = Claim(around.database, record.identity.subject, record.name)
    try:
        trial = status.failed(trial, Fault("Deleted", "its resource was deleted"), "infrastructure")
        left = any(entry.trial == trial.number for entry in Journal(claim).entries())
        Trials(around.database, record.id).save(claim, trial if left else status.torn_down(trial))
    finally:
        claim.release()
