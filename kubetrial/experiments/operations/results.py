"""Reading what stored experiments have found. It works from any terminal, and mid-run."""

from collections.abc import Sequence

from kubetrial.errors import InputError
from kubetrial.experiments.operations.experiment import ManagedExperiment
from kubetrial.experiments.request import cluster_of, find
from kubetrial.report import Findings, Result
from kubetrial.store import (
    Database,
    ExperimentPhase,
    ExperimentRecord,
    Experiments,
    Identity,
    TrialRecord,
    Trials,
)


def findings_of(
    name: str, *, namespace: str | None, context: str | None, local: bool, round_: int | None = None
) -> Findings:
    """A stored experiment's findings, with the best so far if its run has yet to conclude."""
    database = Database()
    record = find(database, name, namespace=namespace, context=context, local=local, round_=round_)
    stored = _stored(database, record)
    if not (stored.provisional and stored.measured):
        return stored
    from kubetrial.experiments.study import Study  # slow to import

    return Findings(stored.record, stored.trials, Study(record, stored.trials, ()).recommendation())


def latest_findings(database: Database, identity: Identity) -> Findings:
    """The findings of the round that a run has just ended."""
    return _stored(database, Experiments(database).matching(**identity._asdict())[-1])


def all_findings(*, namespace: str | None, context: str | None, local: bool) -> list[Findings]:
    """The findings of each latest round, with no recommendation until its run has made one."""
    database = Database()
    rounds = Experiments(database).matching(namespace=namespace, cluster=cluster_of(context, local))
    return [_stored(database, record) for record in {r.identity: r for r in rounds}.values()]


def trial_numbered(trials: Sequence[TrialRecord], number: int, name: str) -> TrialRecord:
    if found := next((trial for trial in trials if trial.number == number), None):
        return found
    hint = f"its trials are 1 to {len(trials)}" if trials else "it has none yet"
    raise InputError(f"{name} has no trial {number}; {hint}")


def _stored(database: Database, record: ExperimentRecord) -> Findings:
    trials = Trials(database, record.id).all()
    standing = ManagedExperiment(database, record).inspect(items=False)
    current = record.but(phase=ExperimentPhase(standing.phase), message=standing.message)
    return Findings(current, trials, Result(record, trials).recommendation)
