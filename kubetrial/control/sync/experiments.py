"""Experiment resources. Each is kept running to its budget, for as long as it exists."""

from kubetrial.control.experiment import ManagedExperiment
from kubetrial.control.request import Request
from kubetrial.control.run import Run
from kubetrial.control.sync.mirrors import mirror
from kubetrial.control.sync.resource import Resource
from kubetrial.control.sync.surroundings import Surroundings
from kubetrial.reader import read_experiment
from kubetrial.report import describe
from kubetrial.spec import Experiment
from kubetrial.store import ExperimentRecord, Experiments, Trials, holder_of


def sync_experiment(around: Surroundings, resource: Resource, mirrors: list[Resource]) -> None:
    identity = around.identity(resource)
    last = Experiments(around.database).latest(identity)
    live = holder_of(around.database, identity.subject) is not None
    if resource.deleting:
        return _tear_down(around, resource, last, live)
    if "afterRound" not in resource.status:  # applied anew after a deletion, it starts afresh
        resource.report(afterRound=last.round if last and last.wanted == "destroy" else 0)
    record = last if last and last.round > resource.status["afterRound"] else None
    if record:
        trials = Trials(around.database, record.id).all()
        mirror(around.api, resource, [trial for trial in trials if not trial.requested], mirrors)
        done = sum(t.counts and t.role != "confirm" and not t.requested for t in trials)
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
    if live and untold and identity not in around.trialling:
        _hand_over(around, resource, experiment)
    if live or identity not in around.starting:
        _drive(around, resource, experiment, record, live)
    return None


def _hand_over(around: Surroundings, resource: Resource, experiment: Experiment) -> None:
    """It still counts as changed, so if the run ends too soon to notice, another is started."""
    config = around.api.transport.kubeconfig
    request = Request(experiment, context=None if config.in_cluster else config.context)
    if Run(request).hand_to_live_run():
        resource.hold(True)
        resource.report(handedOver=resource.digest)
        around.log(f"the run of {resource.ref} now follows its new spec")


def _drive(
    around: Surroundings,
    resource: Resource,
    experiment: Experiment,
    record: ExperimentRecord | None,
    live: bool,
) -> None:
    seen = record and ManagedExperiment(around.database, record).inspect(items=False)
    outcome = around.outcome(resource)
    unfinished = not (record and seen) or (
        record.wanted == "run" and seen.phase in ("Stopped", "Paused") and experiment.at_once
    )
    if not live and (resource.changed or (unfinished and outcome.state != "failed")):
        saved = Experiments(around.database).save_definition(
            experiment.name, experiment.to_object()
        )
        around.start(resource, "experiment", {"experiment": saved, "new": record is None})
    elif not live and outcome.state == "failed":
        resource.report(phase="Failed", message=outcome.message)
    elif seen and seen.phase == "Paused" and not experiment.at_once:
        resource.report(phase=seen.phase, message="Its replicas is 0.")
    elif seen:
        resource.report(phase=seen.phase, message=seen.message)


def _tear_down(
    around: Surroundings, resource: Resource, last: ExperimentRecord | None, live: bool
) -> None:
    if not live and around.cancel_if_starting(resource):
        return
    if last and resource.status.keys() & {"digest", "handedOver"}:
        ManagedExperiment(around.database, last).destroy(around.log, purge=False)
        around.log(f"tore down {resource.ref}")
    resource.hold(False)
