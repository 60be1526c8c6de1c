"""Reading and writing the rounds of experiments, and their trials."""

import uuid
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from kubetrial.spec import Experiment
from kubetrial.spec.objects import Object
from kubetrial.spec.scheduling import Scheduling
from kubetrial.store import definitions
from kubetrial.store.database import Database
from kubetrial.store.locks import RunLock
from kubetrial.store.records import (
    ExperimentPhase,
    ExperimentRecord,
    Identity,
    RunSettings,
    TrialRecord,
    Wanted,
    now,
)
from kubetrial.store.tables import deliveries, experiments, fingerprints, trials


class Experiments:
    """Reads and writes the rounds of experiments, and the files that are saved under names."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save_definition(self, name: str, document: Object, where: Identity | None = None) -> str:
        """Keep a document under a name that follows from its content, and return that name.

        The plain name means whichever was saved last for the cluster and namespace of a run.
        """
        with self._database.writing() as connection:
            at = connection.execute(sa.select(self._database.clock())).scalar_one()
            return definitions.save(connection, name, document, where, at)

    def saved_names(self) -> list[str]:
        with self._database.reading() as connection:
            return definitions.plain_names(connection)

    def definition(self, saved: str, cluster: str = "", namespace: str = "") -> Object | None:
        """What the name means to a run there. Raises `InputError` if it could mean several."""
        with self._database.reading() as connection:
            return definitions.find(connection, saved, cluster, namespace)

    def save_scheduling(self, scheduling: Scheduling) -> str:
        with self._database.writing() as connection:
            return definitions.save_scheduling(connection, scheduling)

    def scheduling(self, saved: str) -> Scheduling | None:
        with self._database.reading() as connection:
            return definitions.find_scheduling(connection, saved)

    def matching(self, **columns: str | int | None) -> list[ExperimentRecord]:
        """Every round of the experiments with these values, oldest first. None matches any."""
        given = {name: value for name, value in columns.items() if value is not None}
        query = experiments.select().filter_by(**given).order_by(experiments.c.id)
        with self._database.reading() as connection:
            rows = connection.execute(query).mappings()
            return [ExperimentRecord.model_validate(dict(row)) for row in rows]

    def latest(self, identity: Identity) -> ExperimentRecord | None:
        rounds = self.matching(**identity._asdict())
        return rounds[-1] if rounds else None

    def get(self, experiment_id: int) -> ExperimentRecord:
        (record,) = self.matching(id=experiment_id)
        return record

    def generation(self, experiment_id: int) -> int | None:
        query = sa.select(experiments.c.generation).where(experiments.c.id == experiment_id)
        with self._database.reading() as connection:
            generation: int | None = connection.scalar(query)
            return generation

    def add_round(
        self, lock: RunLock, identity: Identity, definition: Experiment, settings: RunSettings
    ) -> ExperimentRecord:
        previous = self.latest(identity)
        row = experiments.insert().values(
            **identity._asdict(),
            uid=uuid.uuid4().hex,
            round=previous.round + 1 if previous else 1,
            definition=definition.to_object(),
            settings=settings.to_object(),
            generation=1,
            wanted="run",
            phase=ExperimentPhase.CREATED,
            message="",
            created_at=now(),
        )
        with lock.writing() as connection:
            experiment_id = connection.execute(row.returning(experiments.c.id)).scalar_one()
        return self.get(experiment_id)

    def redefine(self, experiment_id: int, definition: Experiment, settings: RunSettings) -> None:
        self._request(
            experiment_id, definition=definition.to_object(), settings=settings.to_object()
        )

    def want(self, experiment_id: int, wanted: Wanted) -> None:
        self._request(experiment_id, wanted=wanted)

    def report(self, lock: RunLock, experiment_id: int, **status: Any) -> None:
        """Set `phase`, `message`, `recommendation` or `obstacle`, as only the lock's holder may."""
        with lock.writing() as connection:
            connection.execute(_update(experiment_id).values(**status))

    def delete(self, lock: RunLock, identity: Identity) -> None:
        """Remove every round of an experiment, with its trials and its saved files."""
        ids = sa.select(experiments.c.id).filter_by(**identity._asdict())
        with lock.writing() as connection:
            definitions.delete_versions(connection, identity)
            for table in (fingerprints, trials):
                connection.execute(table.delete().where(table.c.experiment_id.in_(ids)))
            for table in (deliveries, experiments):
                connection.execute(table.delete().filter_by(**identity._asdict()))
        self._database.erase_deleted()

    def _request(self, experiment_id: int, **changes: Any) -> None:
        """Anyone may ask for a change. A live run sees the generation rise, and follows."""
        raised = experiments.c.generation + 1
        with self._database.writing() as connection:
            connection.execute(_update(experiment_id).values(generation=raised, **changes))


def _update(experiment_id: int) -> sa.Update:
    return experiments.update().where(experiments.c.id == experiment_id)


class Trials:
    """Reads and writes the trials of one round of an experiment."""

    def __init__(self, database: Database, experiment_id: int) -> None:
        self._database = database
        self._id = experiment_id
        self._all = trials.select().where(trials.c.experiment_id == experiment_id)

    def all(self) -> list[TrialRecord]:
        with self._database.reading() as connection:
            rows = connection.execute(self._all.order_by(trials.c.number)).mappings()
            return [TrialRecord.model_validate(dict(row)) for row in rows]

    def unfinished(self) -> list[TrialRecord]:
        """Those that have yet to be torn down."""
        with self._database.reading() as connection:
            rows = connection.execute(self._all.where(trials.c.finished_at.is_(None))).mappings()
            return [TrialRecord.model_validate(dict(row)) for row in rows]

    def get(self, number: int) -> TrialRecord:
        with self._database.reading() as connection:
            row = connection.execute(self._all.where(trials.c.number == number)).mappings().one()
            return TrialRecord.model_validate(dict(row))

    def save(self, lock: RunLock, trial: TrialRecord) -> None:
        """Write the whole trial at once, so that no verdict is stored without its values."""
        row = (trials.c.experiment_id == self._id) & (trials.c.number == trial.number)
        columns = _columns(trial)
        with lock.writing() as connection:
            if not connection.execute(trials.update().where(row).values(columns)).rowcount:
                connection.execute(trials.insert().values(experiment_id=self._id, **columns))


def _columns(trial: TrialRecord) -> dict[str, Any]:
    def stored(value: Any) -> Any:
        if isinstance(value, tuple):
            return [stored(record) for record in value]
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", by_alias=True)
        # PostgreSQL refuses NUL in text, and a program's output may have any byte.
        return value.replace("\0", "") if isinstance(value, str) else value

    return {name: stored(value) for name, value in trial}
