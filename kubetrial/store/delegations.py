"""Letting a worker's process write under a run's lock, for one attempt at one trial.

The run adds a row to the table `delegations`, and one worker may take it up. Each of the worker's
writes checks the row in the same transaction, so it writes nothing once the delegation is recalled
or the lock has passed to another run. The row also carries the worker's heartbeat.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from kubetrial.errors import InputError, Stopped
from kubetrial.store.database import Database, StoreError
from kubetrial.store.locks import LockHolder, RunLock
from kubetrial.store.records import Record
from kubetrial.store.tables import claims, delegations


class DelegatedTrial(Record):
    """Says which trial a worker is to attempt, and where its changes are journalled."""

    experiment_id: int
    number: int
    journal_part: str
    alone: bool
    """Whether the trial has its place to itself."""


class DelegationStatus(Record):
    """What the run can see of the worker that has its trial."""

    holder: LockHolder | None
    """The worker, once there is one."""
    beats: int
    doing: str
    """What it is waiting for or, once it has ended, what went wrong."""
    ended: bool


class Delegation:
    """Lets a run hand one attempt to a worker, watch it, and take it back."""

    def __init__(self, lock: RunLock, trial: DelegatedTrial) -> None:
        self.id, self._database = uuid.uuid4().hex, lock.database
        self._row = delegations.c.id == self.id
        fresh = {"beats": 0, "doing": "", "recalled": False, "ended": False}
        with lock.writing() as connection:
            row = {"id": self.id, "subject": lock.subject, "terms": trial.to_object()}
            connection.execute(delegations.insert().values(row | fresh))

    def state(self) -> DelegationStatus:
        with self._database.reading() as connection:
            row = connection.execute(delegations.select().where(self._row)).mappings().first()
        if row is None:
            raise Stopped("another run has taken over from this one")
        return DelegationStatus.model_validate(dict(row))

    def recall(self) -> None:
        with self._database.writing() as connection:
            connection.execute(delegations.update().where(self._row).values(recalled=True))

    def discard(self) -> None:
        with self._database.writing() as connection:
            connection.execute(delegations.delete().where(self._row))


class DelegatedLock(RunLock):
    """Lets a worker write under the run's lock. Only one can be made from a delegation."""

    def __init__(self, database: Database, delegation: str) -> None:
        self.database, self.holder = database, LockHolder.of(os.getpid())
        self.doing = ""
        self._row = delegations.c.id == delegation
        take = self._update(holder=self.holder.to_object()).where(delegations.c.holder.is_(None))
        with database.writing() as connection:
            row = connection.execute(
                take.where(~delegations.c.recalled).returning(delegations)
            ).first()
            if row is None:
                raise InputError(
                    f"the store {database} has no such trial waiting; either its run has taken it "
                    "back, or this worker's KUBETRIAL_STORE is not the run's"
                )
            self.subject, self.trial = row.subject, DelegatedTrial.model_validate(row.terms)
            run = connection.execute(self._run_lock()).one()
            self.uid, self.epoch = run.uid, run.epoch

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        beat = self._update(beats=delegations.c.beats + 1, doing=self.doing)
        with self.database.writing() as connection:
            if self.database.shared:  # or a frozen worker's lock would hold up its own recall
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5s'")
            if not connection.execute(beat.where(~delegations.c.recalled)).rowcount:
                raise Stopped("the experiment's run has taken this trial back")
            yield connection

    def release(self) -> None:
        with suppress(StoreError), self.database.writing() as connection:
            connection.execute(self._update(ended=True, doing=self.doing))

    def run_heartbeat(self) -> datetime:
        """The run's last heartbeat, by the database's clock."""
        with self.database.reading() as connection:
            beat: datetime = connection.execute(self._run_lock()).one().heartbeat_at
            return beat

    def _run_lock(self) -> sa.Select[Any]:
        return claims.select().where(claims.c.subject == self.subject)

    def _update(self, **values: Any) -> sa.Update:
        return delegations.update().where(self._row).values(**values)
