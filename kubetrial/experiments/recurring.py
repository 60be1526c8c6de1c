"""Tuning the same experiment again and again, and what changes from one round to the next."""

from collections.abc import Callable
from dataclasses import fields, replace

from kubetrial.errors import InputError, Skipped
from kubetrial.experiments.plan import RunPlan
from kubetrial.experiments.request import Request
from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object
from kubetrial.store import Database, ExperimentPhase, ExperimentRecord, Experiments, holder_of
from kubetrial.trials.compatibility import refuse_if_invalidating

_OVER = (
    ExperimentPhase.COMPLETED,
    ExperimentPhase.FAILED,
    ExperimentPhase.FREED,
    ExperimentPhase.DESTROYED,
)
_HELD_BACK = {"pause": "paused", "free": "freed", "destroy": "destroyed"}


def to_schedule(request: Request, warn: Callable[[str], None]) -> tuple[str, Object]:
    """Check and save an experiment. Returns its schedule's name, and the flow's parameters."""
    plan = RunPlan(replace(request, new=True))
    for warning in plan.changes.warnings:
        warn(warning)
    experiments, identity = Experiments(plan.database), plan.identity
    if (last := experiments.latest(identity)) and last.wanted in ("free", "destroy"):
        experiments.want(last.id, "run")
    # Where it runs is settled now, or `kubectl config use-context` would move it.
    return f"{identity.namespace or identity.cluster}/{identity.name}", {
        **{field.name: getattr(request, field.name) for field in fields(request)},
        "experiment": experiments.save_definition(
            identity.name, request.experiment.to_object(), identity
        ),
        "scheduler": plan.saved_scheduler(),
        "namespace": identity.namespace or None,
        "context": plan.settings.context,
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
