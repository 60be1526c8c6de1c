"""Which round of an experiment a request continues, and what earlier rounds have to offer.

A round is one definition of an experiment with its trials. `--new` adds one, and keeps the others.
"""

import logging
from dataclasses import replace

from kubetrial.errors import InputError
from kubetrial.experiments.request import Request, find
from kubetrial.report import observation_of
from kubetrial.search import Observation, Recommendation
from kubetrial.spec import Experiment
from kubetrial.spec.experiment import Scope
from kubetrial.spec.objects import Object
from kubetrial.store import (
    Database,
    ExperimentPhase,
    ExperimentRecord,
    Experiments,
    Identity,
    RunSettings,
    Trials,
)
from kubetrial.trials.compatibility import refuse_if_invalidating

log = logging.getLogger(__name__)


def to_resume(
    database: Database, identity: Identity, request: Request, *, live: bool = False
) -> ExperimentRecord | None:
    """The round to carry on with. One that has no results yet is simply replaced by another."""
    previous = None if request.new else Experiments(database).latest(identity)
    if previous is None:
        return None
    try:
        refuse_if_invalidating(previous.definition, request.definition)
    except InputError:
        if live or any(trial.values for trial in Trials(database, previous.id).all()):
            raise
        log.debug("round %d has no results and another definition, so it is left", previous.round)
        return None
    return previous


def with_earlier_budget(request: Request, resumed: ExperimentRecord | None) -> Request:
    """A request with no budget keeps the one that the round was given, until the file's changes.

    A smaller one that has been reached was a first look, so the round then goes on to the file's.
    """
    declared = request.experiment.budget
    if request.budget or resumed is None or resumed.settings.file_budget != declared:
        return request
    given = resumed.definition.budget
    if given < declared and resumed.phase == ExperimentPhase.COMPLETED:
        return request
    log.debug("round %d keeps its budget of %d, not the file's %d", resumed.round, given, declared)
    return replace(request, budget=given)


def redefine(
    database: Database, record: ExperimentRecord, request: Request, settings: RunSettings
) -> None:
    """Store a request as the round's definition. Its seed stays unless another is given."""
    settings = settings.but(seed=record.settings.seed if request.seed is None else request.seed)
    if request.assignments:  # the search is later resumed on its own terms
        request = replace(request, budget=request.budget or record.definition.spec.budget)
        settings = settings.but(
            confirm=record.settings.confirm, scheduler=record.settings.scheduler
        )
    Experiments(database).redefine(record.id, request.definition, settings)


def warm_start(
    database: Database, identity: Identity, request: Request, resumed: ExperimentRecord | None
) -> list[Observation]:
    """The results that `warmStart` names: another experiment's, or this one's previous round's."""
    experiments = Experiments(database)
    if not (name := request.experiment.spec.search.warm_start):
        return []
    if name == identity.name:
        rounds = experiments.matching(**identity._asdict())
        sources = [each for each in rounds if not resumed or each.id != resumed.id][-1:]
    else:
        sources = [experiments.latest(identity._replace(name=name)) or find(database, name)]
    trials = (trial for source in sources for trial in Trials(database, source.id).all())
    return [observation_of(trial, request.experiment) for trial in trials if trial.counts]


def earlier_recommendation(database: Database, record: ExperimentRecord) -> Recommendation | None:
    """That of the last round before this one to have made one."""
    rounds = Experiments(database).matching(**record.identity._asdict())
    made = [r.recommendation for r in rounds if r.round < record.round and r.recommendation]
    return Recommendation.model_validate(made[-1]) if made else None


def passed_canaries(database: Database, identity: Identity, digest: str) -> list[Object]:
    """The pod specs with which this version has passed a canary, since it last failed one."""
    passed: list[Object] = []
    for record in Experiments(database).matching(**identity._asdict()):
        scope = record.definition.spec.scope
        if scope.digest != digest or scope.canary is None:
            continue
        if scope.canary.passed_with:
            passed.append(scope.canary.passed_with)
        elif any(trial.fault == "configuration" for trial in Trials(database, record.id).all()):
            passed.clear()
    return passed


def is_same(one: Experiment, other: Experiment) -> bool:
    """Whether two definitions differ only in their budgets, `replicas` and scope's wording."""

    def essence(experiment: Experiment) -> Experiment:
        scope = Scope(digest=experiment.spec.scope.digest)
        bare = experiment.with_spec(budget=None, replicas=1, scope=scope)
        # The list follows production's connections of the moment, and all else is blocked anyway.
        bare = bare.with_trial(sandbox=bare.trial.sandbox.model_copy(update={"blocked": ()}))
        return bare.model_copy(update={"directory": ""})

    return essence(one) == essence(other)


def new_unless_unfinished(request: Request) -> Request:
    """The request, for a new round unless the last is the same and has yet to end."""
    previous = Experiments(Database()).latest(request.locate()[0])
    ended = previous and previous.phase in (ExperimentPhase.COMPLETED, ExperimentPhase.FAILED)
    return replace(request, new=True) if ended else new_if_changed(request)


def new_if_changed(request: Request) -> Request:
    """The request, for a new round if the last differs in more than its budget and `replicas`.

    A round that a redeploy or a busy cluster has spoiled is no answer, and is not resumed either.
    """
    previous = Experiments(Database()).latest(request.locate()[0])
    changed = previous is not None and not is_same(previous.definition, request.experiment)
    log.debug(
        "%s %s since its last round",
        request.experiment.name,
        "differs" if changed else "is the same",
    )
    spoiled = previous is not None and previous.obstacle in ("redeployed", "cluster busy")
    return replace(request, new=request.new or changed or spoiled)
