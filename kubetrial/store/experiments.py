"""Reading and writing experiments, and the definitions that flows are given by name."""

import hashlib
import json
import uuid
from typing import Any

import sqlalchemy as sa

from kubetrial.objects import Object
from kubetrial.spec import Experiment
from kubetrial.spec.scheduling import Scheduling
from kubetrial.store.database import Database
from kubetrial.store.locks import RunLock
from kubetrial.store.phases import ExperimentPhase
from kubetrial.store.records import ExperimentRecord, Identity, RunSettings, Wanted, now
from kubetrial.store.tables import definitions, experiments, fingerprints, trials

_SCHEDULER = "@scheduler:"


class Experiments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save_definition(self, name: str, document: Object) -> str:
        """Keep a document under a name that follows from its content, and return that name.

        The plain name means whichever was saved last.
        """
        digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
        saved = f"{name}@{digest[:10]}"
        with self._database.writing() as connection:
            for each in (saved, name):
                connection.execute(definitions.delete().where(definitions.c.name == each))
                connection.execute(definitions.insert().values(name=each, document=document))
        return saved

    def saved_names(self) -> list[str]:
        query = sa.select(definitions.c.name).where(~definitions.c.name.contains("@"))
        with self._database.reading() as connection:
            return sorted(connection.scalars(query))

    def definition(self, saved: str) -> Object | None:
        return None if saved.startswith(_SCHEDULER) else self._document(saved)

    def save_scheduling(self, scheduling: Scheduling) -> str:
        return self.save_definition(_SCHEDULER + scheduling.name, scheduling.to_object())

    def scheduling(self, saved: str) -> Scheduling | None:
        document = self._document(saved) if saved.startswith(_SCHEDULER) else None
        return Scheduling.model_validate(document) if document else None

    def _document(self, saved: str) -> Object | None:
        query = sa.select(definitions.c.document).where(definitions.c.name == saved)
        with self._database.reading() as connection:
            document: Object | None = connection.scalar(query)
            return document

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
        """Set `phase`, `message` or `recommendation`, which only the claim's holder may."""
        with lock.writing() as connection:
            connection.execute(_update(experiment_id).values(**status))

    def delete(self, lock: RunLock, identity: Identity) -> None:
        """Remove every round of an experiment, with its trials."""
        ids = sa.select(experiments.c.id).filter_by(**identity._asdict())
        with lock.writing() as connection:
            for table in (fingerprints, trials):
                connection.execute(table.delete().where(table.c.experiment_id.in_(ids)))
            connection.execute(experiments.delete().filter_by(**identity._asdict()))

    def _request(self, experiment_id: int, **wishes: Any) -> None:
        """Anyone may ask for a change. A live run sees the generation rise, and follows."""
        raised = experiments.c.generation + 1
        with self._database.writing() as connection:
            connection.execute(_update(experiment_id).values(generation=raised, **wishes))


def _update(experiment_id: int) -> sa.Update:
    return experiments.update().where(experiments.c.id == experiment_id)
