"""What each trial was run with and against, so that an identical one can reuse its result."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from kubetrial.store.database import Database
from kubetrial.store.locks import RunLock
from kubetrial.store.records import TrialRecord
from kubetrial.store.tables import experiments, fingerprints, trials


class Fingerprint(NamedTuple):
    """The digests of what a trial was run with, and of what it was run against."""

    inputs: str
    targets: str


class CachedTrial(NamedTuple):
    """An earlier trial whose result an identical one may reuse."""

    targets: str
    experiment: str
    round: int
    trial: TrialRecord


class Fingerprints:
    """Stores trials' fingerprints, and finds the earlier trials that have the same."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save(
        self, lock: RunLock, experiment_id: int, number: int, fingerprint: Fingerprint | None
    ) -> None:
        """Store a trial's fingerprint, replacing that of its earlier attempt."""
        key = {"experiment_id": experiment_id, "number": number}
        with lock.writing() as connection:
            connection.execute(fingerprints.delete().filter_by(**key))
            if fingerprint:
                connection.execute(fingerprints.insert().values(**key, **fingerprint._asdict()))

    def precedents(self, inputs: str) -> Iterator[CachedTrial]:
        """The trials of any experiment that had these inputs and gave values, newest first."""
        same = sa.and_(
            *(fingerprints.c[key] == trials.c[key] for key in ("experiment_id", "number"))
        )
        query = (
            sa.select(trials, fingerprints.c.targets, experiments.c.name, experiments.c.round)
            .select_from(trials.join(experiments).join(fingerprints, same))
            .where(fingerprints.c.inputs == inputs)
            .order_by(trials.c.experiment_id.desc(), trials.c.number.desc())
        )
        with self._database.reading() as connection:
            rows = connection.execute(query).mappings().all()
        for row in rows:
            if (trial := TrialRecord.model_validate(dict(row))).counts and trial.values:
                yield CachedTrial(row["targets"], row["name"], row["round"], trial)
