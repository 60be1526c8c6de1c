"""Experiment resources. Each is kept running to its budget, for as long as it exists."""

from kubetrial.experiments.operations.experiment import ManagedExperiment
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.request import Request
from kubetrial.experiments.sync.context import CustomResource, SyncContext
from kubetrial.experiments.sync.trial_copies import copy_trials
from kubetrial.files import read_experiment
from kubetrial.report import describe
from kubetrial.spec import Experiment
from kubetrial.store import (
    ExperimentPhase,
    ExperimentRecord,
    Experiments,
    Trials,
    holder_of,
)


def sync_experiment(
    sync: SyncContext, resource: CustomResource, copies: list[CustomResource]
) -> None:
    identity = sync.identity(resource)
    last = Experiments(sync.database).latest(identity)
    live = holder_of(sync.database, identity.subject) is not None
    if resource.deleting:
        return _tear_down(sync, resource, last, live)
    if "afterRound" not in resource.status:  # applied anew after a deletion, it starts afresh
        resource.report(afterRound=last.round if last and last.wanted == "destroy" else 0)
    record = last if last and last.round > resource.status["afterRound"] else None
    if record:
        trials = Trials(sync.database, record.id).all()
        copy_trials(sync.api, resource, [trial for trial in trials if not trial.requested], copies)
        done = sum(t.counts and t.in_search and not t.requested for t in trials)
        best = record.recommendation
        resource.report(
            trials=f"{done}/{record.definition.budget}",
            best=best and describe(best["assignments"]),
            recommendation=best,
        )
    reading = read_experiment(resource.declared)
    resource.report(warnings=list(reading.warnings) or None)
    experiment = reading.experiment
    untold = resource.changed and resource.status.get("handedOver") != resource.digest
    if live and untold and identity not in sync.trialling:
        _hand_over(sync, resource, experiment)
    if live or identity not in sync.starting:
        _drive(sync, resource, experiment, record, live)
    return None


def _hand_over(sync: SyncContext, resource: CustomResource, experiment: Experiment) -> None:
    """Pass a change to the live run. If that ends too soon to notice, another is started."""
    config = sync.api.transport.kubeconfig
    request = Request(experiment, context=None if config.in_cluster else config.context)
    if RunPlan(request).hand_to_live_run():
        resource.hold(True)
        resource.report(handedOver=resource.digest)
        sync.log(f"the run of {resource.ref} now follows its new spec")


def _drive(
    sync: SyncContext,
    resource: CustomResource,
    experiment: Experiment,
    record: ExperimentRecord | None,
    live: bool,
) -> None:
    seen = record and ManagedExperiment(sync.database, record).inspect(items=False)
    outcome = sync.outcome(resource)
    unfinished = not (record and seen) or (
        record.wanted == "run"
        and seen.phase in (ExperimentPhase.STOPPED, ExperimentPhase.PAUSED)
        and experiment.at_once
    )
    if not live and (resource.changed or (unfinished and outcome.state != "failed")):
        saved = Experiments(sync.database).save_definition(
            experiment.name, experiment.to_object(), sync.identity(resource)
        )
        sync.start(resource, "experiment", {"experiment": saved, "new": record is None})
    elif not live and outcome.state == "failed":
        resource.report(phase="Failed", message=outcome.message)
    elif seen and seen.phase == ExperimentPhase.PAUSED and not experiment.at_once:
        resource.report(phase=seen.phase, message="Its replicas is 0.")
    elif seen:
        resource.report(phase=seen.phase, message=seen.message)


def _tear_down(
    sync: SyncContext, resource: CustomResource, last: ExperimentRecord | None, live: bool
) -> None:
    if not live and sync.cancel_if_starting(resource):
        return
    if last and resource.status.keys() & {"digest", "handedOver"}:
        ManagedExperiment(sync.database, last).destroy(sync.log, purge=False)
        sync.log(f"tore down {resource.ref}")
    resource.hold(False)
