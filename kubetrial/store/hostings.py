"""The one desired spec of each hosting deployment, and what has become of it."""

from typing import Any, Literal

import sqlalchemy as sa

from kubetrial.spec.objects import Object
from kubetrial.store.database import Database
from kubetrial.store.locks import RunLock
from kubetrial.store.records import HostingPhase, Identity, Record, Wanted
from kubetrial.store.tables import hostings


class HostingLocation(Record):
    """The region, endpoint and tags that a spec uses, stored before anything is created."""

    region: str
    api_url: str
    endpoint: str
    tag_keys: tuple[str, ...]
    account: str = ""
    """The AWS account. Empty on Kubernetes, and if it was stored before accounts were."""
    policies: tuple[tuple[str, str], ...] = ()
    """The variant and the name of each scaling policy."""
    served: bool = False
    """Whether its endpoint has had traffic, so that clients may still call it."""

    @property
    def endpoint_key(self) -> tuple[str, str, str]:
        return self.region, self.api_url, self.endpoint


class HostingRecord(Record):
    """A hosting deployment as stored: its desired spec, and how far that has come."""

    cluster: str
    namespace: str
    name: str
    uid: str
    target: Literal["kubernetes", "sagemaker"]
    context: str | None
    desired: Object
    serving: Object | None = None
    """The last desired spec that was seen to serve."""
    previous: Object | None = None
    """The one that served before that."""
    failure: str = ""
    """Why `desired` did not roll out. While this is set, it is not tried again."""
    traces: tuple[HostingLocation, ...] = ()
    experiment: str = ""
    """The experiment whose trial's settings may be live in place of `desired`."""
    wanted: Wanted = "run"
    phase: HostingPhase = HostingPhase.CREATED
    message: str = ""

    @property
    def identity(self) -> Identity:
        return Identity(self.cluster, self.namespace, self.name)

    @property
    def subject(self) -> str:
        """The key of its lock."""
        return f"hosting {self.cluster} {self.namespace} {self.name}"


class Hostings:
    """Reads and writes hosting deployments."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def matching(self, **columns: str | None) -> list[HostingRecord]:
        """The deployments with these values. None matches any."""
        given = {name: value for name, value in columns.items() if value is not None}
        query = hostings.select().filter_by(**given).order_by(*hostings.primary_key)
        with self._database.reading() as connection:
            rows = connection.execute(query).mappings()
            return [HostingRecord.model_validate(dict(row)) for row in rows]

    def get(self, identity: Identity) -> HostingRecord | None:
        return next(iter(self.matching(**identity._asdict())), None)

    def wanted(self, identity: Identity) -> Wanted | None:
        with self._database.reading() as connection:
            query = sa.select(hostings.c.wanted).filter_by(**identity._asdict())
            wanted: Wanted | None = connection.scalar(query)
            return wanted

    def want(self, identity: Identity, wanted: Wanted) -> None:
        """Store what the user wants done, such as a pause. This takes no lock."""
        with self._database.writing() as connection:
            connection.execute(_update(identity).values(wanted=wanted))

    def put(self, lock: RunLock, record: HostingRecord) -> None:
        with lock.writing() as connection:
            connection.execute(hostings.delete().filter_by(**record.identity._asdict()))
            connection.execute(hostings.insert().values(**record.model_dump(mode="json")))

    def change(self, lock: RunLock, record: HostingRecord, **changes: Any) -> HostingRecord:
        """Store these fields alone, and return the record with them."""
        changed = record.but(**changes)
        values = changed.model_dump(mode="json", include=set(changes))
        with lock.writing() as connection:
            connection.execute(_update(record.identity).values(**values))
        return changed

    def delete(self, lock: RunLock, identity: Identity) -> None:
        with lock.writing() as connection:
            connection.execute(hostings.delete().filter_by(**identity._asdict()))


def _update(identity: Identity) -> sa.Update:
    return hostings.update().filter_by(**identity._asdict())
