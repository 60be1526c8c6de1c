"""The changes that a run has made and not yet undone, each recorded before it is made.

Teardown, restore, resume and sweep all replay these entries. An entry may describe a change that
never happened, so every undo first looks at what is there.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import sqlalchemy as sa

from kubetrial.spec.objects import Object, Ref
from kubetrial.store.database import Database, StoreError
from kubetrial.store.locks import RunLock
from kubetrial.store.records import Record
from kubetrial.store.tables import journal

log = logging.getLogger(__name__)


class JournalEntry(Record):
    """One change to a cluster or machine, with what is needed to undo it."""

    kind: Literal["patch", "object", "release", "teardown", "process"]
    ref: Ref
    owner: str
    trial: int | None = None
    """The trial whose teardown undoes it, or None if it lasts for the run."""
    kept: bool = False
    """The user asked for it to outlast the run, so only `destroy` undoes it."""
    data: Object = {}

    @property
    def key(self) -> str:
        return " ".join((self.kind, *self.ref))


class Journal:
    """Records a run's changes until they are undone.

    Entries are also held in memory, so that a run can restore after its store has failed. A run
    keeps a `part` for each cluster besides its own. A journal is `shared` if workers write to it
    too, and is then read from the store for as long as that answers.
    """

    def __init__(self, lock: RunLock, part: str = "", *, shared: bool = False) -> None:
        self.part = part
        self._lock, self._shared = lock, shared
        self._subject = _subject(lock.subject, part)
        self._mutex = threading.Lock()
        self._load()
        self.on_record: Callable[[JournalEntry], None] = lambda entry: None

    @staticmethod
    def read(database: Database, subject: str, part: str = "") -> list[JournalEntry]:
        query = journal.select().where(journal.c.subject == _subject(subject, part))
        with database.reading() as connection:
            rows = connection.execute(query.order_by(journal.c.id))
            return [JournalEntry.model_validate(row.entry) for row in rows]

    @classmethod
    def read_all(cls, database: Database, subject: str) -> list[JournalEntry]:
        """The entries of every part."""
        parts = ("", *cls.parts(database, subject))
        return [entry for part in parts for entry in cls.read(database, subject, part)]

    @staticmethod
    def parts(database: Database, subject: str) -> list[str]:
        """The names of the journal's parts that have entries."""
        within = journal.c.subject.startswith(prefix := f"{subject}\t", autoescape=True)
        with database.reading() as connection:
            found = connection.scalars(sa.select(journal.c.subject).where(within).distinct())
            return sorted(each.removeprefix(prefix) for each in found)

    def entries(self) -> list[JournalEntry]:
        """Oldest first."""
        with self._mutex:
            if self._shared:
                with suppress(StoreError):
                    self._load()
            return list(self._entries.values())

    def record(self, entry: JournalEntry) -> None:
        """Add an entry, or replace the one about the same thing."""
        log.debug("journalling %s of %s", entry.kind, entry.ref)
        subject, document = self._subject, entry.to_object()
        with self._lock.writing() as connection:
            row = journal.update().where(journal.c.subject == subject, journal.c.key == entry.key)
            if not connection.execute(row.values(entry=document)).rowcount:
                connection.execute(
                    journal.insert().values(subject=subject, key=entry.key, entry=document)
                )
        with self._mutex:
            self._entries[entry.key] = entry
        self.on_record(entry)

    def close(self, entry: JournalEntry) -> None:
        """Drop an entry that has been undone. If the store keeps it, replaying it is harmless."""
        with self._mutex:
            self._entries.pop(entry.key, None)
        row = (journal.c.subject == self._subject) & (journal.c.key == entry.key)
        with suppress(StoreError), self._lock.writing() as connection:
            connection.execute(journal.delete().where(row))

    def _load(self) -> None:
        entries = self.read(self._lock.database, self._lock.subject, self.part)
        self._entries = {entry.key: entry for entry in entries}


def _subject(subject: str, part: str) -> str:
    return f"{subject}\t{part}" if part else subject
