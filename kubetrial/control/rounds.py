"""Tuning the same experiment again and again, and what changes from one round to the next."""

from collections.abc import Callable
from dataclasses import fields, replace

from kubetrial.control.compatibility import refuse_if_invalidating
from kubetrial.control.request import Request
from kubetrial.control.run import Run
from kubetrial.errors import InputError, Skipped
from kubetrial.objects import Object
from kubetrial.search import Recommendation
from kubetrial.spec import Experiment
from kubetrial.store import Database, ExperimentRecord, Experiments, holder_of

_OVER = ("Completed", "Failed", "Freed", "Destroyed")
_HELD_BACK = {"pause": "paused", "free": "freed", "destroy": "destroyed"}


def to_schedule(request: Request, warn: Callable[[str], None]) -> tuple[str, Object]:
    """Check and save an experiment. Returns its schedule's name, and the flow's parameters."""
    run = Run(replace(request, new=True))
    for warning in run.plan.warnings:
        warn(warning)
    experiments, identity = Experiments(run.database), run.identity
    if (last := experiments.latest(identity)) and last.wanted in ("free", "destroy"):
        experiments.want(last.id, "run")
    # Where it runs is settled now, or `kubectl config use-context` would move it.
    return f"{identity.namespace or identity.cluster}/{identity.name}", {
        **{field.name: getattr(request, field.name) for field in fields(request)},
        "experiment": experiments.save_definition(identity.name, request.experiment.to_object()),
        "scheduler": run.saved_scheduler(),
        "namespace": identity.namespace or None,
        "context": run.settings.context,
    }


def next_round(request: Request) -> Request:
    """What a schedule runs: the rest of an unfinished round, or else a new, warm-started one."""
    database, (identity, _, _) = Database(), request.locate()
    if (last := Experiments(database).latest(identity)) is None:
        return request
    if holder := holder_of(database, identity.subject):
        raise Skipped(f"round {last.round} of {last.name} is still being run by {holder}")
    if last.wanted in _HELD_BACK:
        raise Skipped(
            f"{last.name} was {_HELD_BACK[last.wanted]}; `kubetrial resume {last.name}` undoes that"
        )
    over = last.phase in _OVER or not _continues(last, request.definition)
    if not over and last.round == 1:
        return request
    return replace(request, experiment=_warm_started(request.experiment), new=over)


def earlier_recommendation(database: Database, record: ExperimentRecord) -> Recommendation | None:
    """That of the last round before this one to have made one."""
    rounds = Experiments(database).matching(**record.identity._asdict())
    made = [r.recommendation for r in rounds if r.round < record.round and r.recommendation]
    return Recommendation.model_validate(made[-1]) if made else None


def _continues(last: ExperimentRecord, experiment: Experiment) -> bool:
    try:
        refuse_if_invalidating(last.definition, experiment)
    except InputError:
        return False
    return True


def _warm_started(experiment: Experiment) -> Experiment:
    search = experiment.spec.search.model_copy(update={"warm_start": experiment.name})
    spec = experiment.spec.model_copy(update={"search": search})
    return experiment.model_copy(update={"spec": spec})
