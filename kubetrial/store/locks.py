"""Lets one run at a time change an experiment or a deployment, and stops a replaced run's writes.

A lock is a row of the table `claims`, with a heartbeat and an epoch. It can be taken when its
heartbeat is stale by the database's clock, or at once when its holder was a process of this machine
that has died. Taking it raises the epoch, and every write checks the epoch in the same transaction,
so a run that wakes up late writes nothing.
"""

import logging
import os
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import psutil
import sqlalchemy as sa

from kubetrial.errors import KubetrialError, Stopped
from kubetrial.store.database import Database, StoreError
from kubetrial.store.records import Record
from kubetrial.store.tables import claims, delegations
from kubetrial.waiting import Stop

log = logging.getLogger(__name__)

STALE_AFTER = timedelta(seconds=30)
_BEAT_EVERY = 2.0

_given_up: set[tuple[str, int]] = set()
"""By uid and epoch, this process's locks whose release could not be stored."""


class Busy(KubetrialError):
    """Another run holds the lock."""


class LockHolder(Record):
    """Identifies the process that holds a lock."""

    host: str
    pid: int
    born: float
    """Seconds from boot to the process's start, which tell it from a later one with its pid."""

    @classmethod
    def of(cls, pid: int) -> "LockHolder":
        born = psutil.Process(pid).create_time() - psutil.boot_time()
        return cls(host=socket.gethostname(), pid=pid, born=born)

    @property
    def dead(self) -> bool:
        """Whether the process is known to have ended, which only its own machine can tell."""
        if self.host != socket.gethostname():
            return False
        try:
            reused = abs(LockHolder.of(self.pid).born - self.born) > 2
            return reused or psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"


class RunLock:
    """The right to change `subject`. Creating one takes it, or raises `Busy`."""

    def __init__(self, database: Database, subject: str, description: str) -> None:
        self.database = database
        self.subject = subject
        self.holder = LockHolder.of(os.getpid())
        self._row = claims.c.subject == subject
        self._create()
        with database.writing() as connection:
            row = connection.execute(_select(database, subject).with_for_update()).one()
            _refuse_if(_live_holder(row), description)
            self.uid: str = row.uid
            self.epoch: int = row.epoch + 1
            taken = {"holder": self.holder.to_object(), "heartbeat_at": database.clock()}
            connection.execute(claims.update().where(self._row).values(epoch=self.epoch, **taken))
            connection.execute(delegations.delete().where(delegations.c.subject == subject))

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that also counts as a heartbeat. Raises `Stopped` if the lock is lost."""
        with self.database.writing() as connection:
            if not connection.execute(self._update(heartbeat_at=self.database.clock())).rowcount:
                raise Stopped("another run has taken over from this one")
            yield connection

    def release(self) -> None:
        try:
            with self.database.writing() as connection:
                connection.execute(self._update(holder=None))
        except StoreError:
            _given_up.add((self.uid, self.epoch))  # for other processes, it lapses

    def _update(self, **values: Any) -> sa.Update:
        return claims.update().where(self._row, claims.c.epoch == self.epoch).values(**values)

    def _create(self) -> None:
        fresh = {"subject": self.subject, "uid": uuid.uuid4().hex, "epoch": 0}
        with (
            self.database.writing() as connection,
            suppress(sa.exc.IntegrityError),
            connection.begin_nested(),
        ):
            connection.execute(claims.insert().values(heartbeat_at=self.database.clock(), **fresh))


@contextmanager
def heartbeat(lock: RunLock, stop: Stop, then: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Keep a lock alive, calling `then` after each beat. Losing the lock sets `stop`."""
    over = Stop()

    def beat() -> None:
        try:
            while True:
                over.sleep(_BEAT_EVERY)
                try:
                    with lock.writing():
                        pass
                    then()
                except StoreError as error:
                    log.debug("missed a heartbeat: %s", error)
        except Exception as error:  # with no heartbeat, the run must not go on
            if not over.is_set():
                lost = isinstance(error, Stopped)
                stop.set(str(error) if lost else f"the run's heartbeat failed: {error!r}")

    threading.Thread(target=beat, name="heartbeat", daemon=True).start()
    try:
        yield
    finally:
        over.set()


def holder_of(database: Database, subject: str) -> LockHolder | None:
    """The live run that holds the lock on `subject`, if there is one."""
    with database.reading() as connection:
        row = connection.execute(_select(database, subject)).first()
    return _live_holder(row) if row else None


def refuse_if_locked(database: Database, subject: str, description: str) -> None:
    _refuse_if(holder_of(database, subject), description)


def _select(database: Database, subject: str) -> sa.Select[Any]:
    return sa.select(claims, database.clock().label("now")).where(claims.c.subject == subject)


def _refuse_if(holder: LockHolder | None, description: str) -> None:
    if holder:
        raise Busy(
            f"{description} is already being run by {holder}; wait for that, stop it, "
            "or change it with `kubetrial apply`"
        )


def _live_holder(row: Any) -> LockHolder | None:
    if row.holder is None or row.now - row.heartbeat_at > STALE_AFTER:
        return None
    if (row.uid, row.epoch) in _given_up:
        return None
    holder = LockHolder.model_validate(row.holder)
    return None if holder.dead else holder
