"""The last result that was promoted from each experiment, and what has become of it since."""

from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from kubetrial.spec.objects import Object, Ref
from kubetrial.store.database import Database
from kubetrial.store.records import Identity, Record
from kubetrial.store.tables import deliveries

DeliveryState = Literal["not deployed", "watching", "held", "regressed", "outdated"]


class WrittenFile(Record):
    """A file as it was before `promote --write` and after. A new one had no text before."""

    name: str
    """Its path from the folder that was written to."""
    before: str | None
    after: str


class ContainerFigures(Record):
    """What one container of a workload used. A figure that is not known is None."""

    workload: Ref
    container: str
    cpu_millicores: float | None = None
    """Of all the pods together, so that it follows the traffic and not the number of pods."""
    peak_memory_mib: float | None = None
    throttled_share: float | None = None
    oom_killed: bool = False


class FollowedWorkload(Record):
    """A workload whose pods the change affects."""

    ref: Ref
    images: dict[str, str]
    """By container, those that the result is for."""


class Standing(Record):
    """What `verify` last found."""

    state: DeliveryState = "not deployed"
    reason: str = ""
    deployed: bool = False
    """Whether the cluster has every one of the settings."""
    since: datetime
    """When the cluster was last known to lack them. Nothing before then is blamed on the change."""
    arrived_at: datetime | None = None
    checked_at: datetime | None = None
    before: tuple[ContainerFigures, ...] = ()
    """What the pods used with their old settings."""
    now: tuple[ContainerFigures, ...] = ()
    strains: dict[str, int] = {}
    """For each sign of strain, in how many looks in a row it has been seen."""


class DeliveryRecord(Record):
    """A promoted result: the change, the way back, and what its trials predicted."""

    cluster: str
    namespace: str
    name: str
    round: int
    trial: int
    context: str | None
    promoted_at: datetime
    pairs: tuple[tuple[Object, Object], ...] = ()
    """Each object before and after, but no Secret."""
    workloads: tuple[FollowedWorkload, ...] = ()
    predicted: tuple[ContainerFigures, ...] = ()
    saving: float | None = None
    """A month's, if it was proven."""
    files: tuple[WrittenFile, ...] = ()
    standing: Standing

    @property
    def identity(self) -> Identity:
        """That of its experiment."""
        return Identity(self.cluster, self.namespace, self.name)

    @property
    def subject(self) -> str:
        return self.subject_of(self.identity)

    @staticmethod
    def subject_of(experiment: Identity) -> str:
        """The key of the lock and the journal of `promote --apply`."""
        return f"delivery {experiment.cluster} {experiment.namespace} {experiment.name}"


class Deliveries:
    """Reads and writes promoted results. Each replaces the last one of its experiment."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def matching(self, **columns: str | None) -> list[DeliveryRecord]:
        """The deliveries with this `cluster`, `namespace` or `name`. None matches any."""
        given = {name: value for name, value in columns.items() if value is not None}
        query = deliveries.select().filter_by(**given).order_by(*deliveries.primary_key)
        with self._database.reading() as connection:
            rows = connection.execute(query).all()
        return [
            DeliveryRecord.model_validate(row.record | {"standing": row.standing}) for row in rows
        ]

    def get(self, identity: Identity) -> DeliveryRecord | None:
        return next(iter(self.matching(**identity._asdict())), None)

    def put(self, record: DeliveryRecord) -> None:
        document = record.to_object()
        standing = document.pop("standing")
        row = {"promoted_at": record.promoted_at, "record": document, "standing": standing}
        with self._database.writing() as connection:
            connection.execute(deliveries.delete().filter_by(**record.identity._asdict()))
            connection.execute(deliveries.insert().values(**record.identity._asdict(), **row))

    def report(self, record: DeliveryRecord, standing: Standing) -> DeliveryRecord:
        """Store what was found of that delivery, unless another has replaced it meanwhile."""
        row: sa.Update = deliveries.update().filter_by(
            **record.identity._asdict(), promoted_at=record.promoted_at
        )
        with self._database.writing() as connection:
            connection.execute(row.values(standing=standing.to_object()))
        return record.but(standing=standing)
