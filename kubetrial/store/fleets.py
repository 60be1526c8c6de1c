"""The last fleet run of each selection of workloads: what it picked, and what became of each."""

from datetime import datetime
from typing import Literal

from kubetrial.spec.objects import Ref
from kubetrial.store import definitions
from kubetrial.store.database import Database
from kubetrial.store.locks import RunLock
from kubetrial.store.records import Record

MemberState = Literal["unfinished", "tuned", "unchanged", "failed", "skipped"]


class FleetMember(Record):
    """One workload of a fleet run. Its results are those of a round of its own experiment."""

    ref: Ref
    estimated_saving: float
    state: MemberState = "unfinished"
    message: str = ""
    """Why it failed, was skipped or is unfinished."""
    experiment_id: int | None = None
    warnings: tuple[str, ...] = ()


class FleetRecord(Record):
    """A fleet run, with its workloads in the order of their estimated savings."""

    cluster: str
    selection: str
    """The options that chose the workloads, such as `--top 3 -n shop`."""
    started_at: datetime
    members: tuple[FleetMember, ...] = ()

    @property
    def subject(self) -> str:
        """The key of its lock, and of its row."""
        return f"fleet {self.cluster} {self.selection}"


class Fleets:
    """Reads and writes fleet runs. A run replaces the last one of its cluster and selection."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, lock: RunLock, record: FleetRecord) -> None:
        with lock.writing() as connection:
            definitions.save_fleet(connection, record.subject, record.to_object())

    def all(self) -> list[FleetRecord]:
        """Oldest first."""
        with self._database.reading() as connection:
            records = map(FleetRecord.model_validate, definitions.fleets(connection))
            return sorted(records, key=lambda record: record.started_at)
