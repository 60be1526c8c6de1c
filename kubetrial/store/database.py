"""Opening the store, and its transactions."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa

from kubetrial.environment import home, home_path, setting
from kubetrial.errors import KubetrialError
from kubetrial.store import engines, schema
from kubetrial.store.records import now
from kubetrial.store.tables import UtcDateTime


class StoreError(KubetrialError):
    """The store cannot be read or written."""


class Database:
    """Opens the store at `url`, else at `KUBETRIAL_STORE`, else in `KUBETRIAL_HOME`.

    An older store is migrated. One on a read-only disk can still be read, and is left as it is.
    """

    def __init__(self, url: str | None = None) -> None:
        given = url or setting("KUBETRIAL_STORE")
        default = sa.URL.create("sqlite", database=str(home_path() / "store.db"))
        self._url, self._read_only = engines.parse_url(given or default), False
        path = Path(self._url.database or "")
        with self._explained():
            if self.shared:
                self._engine = engines.postgresql(self._url)
            elif engines.is_read_only(path):
                self._open_read_only(path)
            else:
                self._engine = engines.sqlite(path if given else home() / path.name)
        if not self._is_current():
            self._upgrade()

    def __str__(self) -> str:
        return str(self._url.set(query={}) if self.shared else self._url.database)

    @property
    def shared(self) -> bool:
        """Whether other machines can use it."""
        return self._url.get_backend_name() == "postgresql"

    def clock(self) -> sa.ColumnElement[datetime]:
        """The time, for a statement. Machines that share a store need not agree on it."""
        if self.shared:
            return sa.func.clock_timestamp(type_=UtcDateTime)
        return sa.literal(now(), UtcDateTime)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._explained(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        self.refuse_if_read_only()
        with self._explained(), self._engine.begin() as connection:
            if not self.shared:
                # Take the write lock now: a reader that later asks for it fails instead of waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def refuse_if_read_only(self) -> None:
        if self._read_only:
            raise StoreError(
                f"the store {self} is read-only; "
                "set KUBETRIAL_HOME or KUBETRIAL_STORE to a place that you can write to"
            )

    def erase_deleted(self) -> None:
        """SQLite keeps deleted rows in its free pages and its log, where Secrets must not stay."""
        if not self.shared:
            with self.reading() as connection:
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()

    def _open_read_only(self, path: Path) -> None:
        self._engine = engines.sqlite_read_only(path)
        if not (path.exists() and self._is_current()):
            self._engine = engines.sqlite_in_memory(path)
            self._upgrade()
        self._read_only = True

    def _is_current(self) -> bool:
        with self.reading() as connection:
            return schema.is_current(connection)

    def _upgrade(self) -> None:
        try:
            with self.writing() as connection:
                schema.upgrade(connection)
        except schema.CannotUpgrade as reason:
            raise StoreError(f"the store {self} {reason}") from reason

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().splitlines()[0]
            raise StoreError(f"cannot use the store {self}: {cause}") from error
        except sa.exc.TimeoutError as error:
            raise StoreError(f"cannot use the store {self}: every connection is busy") from error
        except OSError as error:
            raise StoreError(f"cannot use the store {self}: {error.strerror}") from error
