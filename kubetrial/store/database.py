"""Connecting to the store, bringing its tables up to date, and transactions."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from kubetrial.environment import setting
from kubetrial.errors import InputError, KubetrialError
from kubetrial.home import home
from kubetrial.store.tables import REVISION

_MIGRATION_LOCK = 0x6B75_6265  # any number that all of our processes agree on


class StoreError(KubetrialError):
    """The store cannot be read or written."""


class Database:
    """The store at `url`, else at `KUBETRIAL_STORE`, else in `KUBETRIAL_HOME`."""

    def __init__(self, url: str | None = None) -> None:
        self._engine = _connect(url or setting("KUBETRIAL_STORE") or _default_url())
        with self.reading() as connection:
            current = _revision(connection) == REVISION
        if not current:
            self._migrate()

    def __str__(self) -> str:
        url = self._engine.url
        return str(url.database) if self._engine.name == "sqlite" else str(url.set(query={}))

    @property
    def shared(self) -> bool:
        """Whether other machines can use it."""
        return self._engine.name == "postgresql"

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._explained(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._explained(), self._engine.begin() as connection:
            if self._engine.name == "sqlite":
                # Take the write lock now: a reader that later asks for it fails instead of waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().splitlines()[0]
            raise StoreError(f"cannot use the store {self}: {cause}") from error

    def _migrate(self) -> None:
        from alembic import command, config, util  # slow to import, and rarely needed

        settings = config.Config()
        scripts = str(Path(__file__).parent / "migrations")
        settings.set_main_option("script_location", scripts.replace("%", "%%"))
        with self.writing() as connection:
            if self._engine.name == "postgresql":
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, REVISION)
            except util.CommandError as error:
                raise StoreError(
                    f"the store {self} was written by a newer kubetrial; upgrade this one"
                ) from error


def _default_url() -> sa.URL:
    return sa.URL.create("sqlite", database=str(home() / "store.db"))


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return revision


def _connect(address: str | sa.URL) -> sa.Engine:
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() == "sqlite" and url.database:
        return _connect_sqlite(url, Path(url.database))
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(
            "the store's URL must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE; "
            "correct or unset KUBETRIAL_STORE"
        )
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={"connect_timeout": 10},
        )
    except ImportError as error:
        raise InputError("a PostgreSQL store needs kubetrial's `postgres` extra") from error


def _connect_sqlite(url: sa.URL, path: Path) -> sa.Engine:
    def prepare(connection: Any, _: Any) -> None:
        connection.isolation_level = None
        # Switching to WAL does not wait for other connections, so they take turns.
        with path.with_name(f"{path.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            connection.execute("PRAGMA journal_mode = WAL")

    try:
        if not path.exists():
            path.touch(mode=0o600)  # it holds the experiment's files, Secrets included
    except OSError as error:
        raise StoreError(f"cannot create the store {path}: {error.strerror}") from error
    engine = sa.create_engine(url, hide_parameters=True, connect_args={"timeout": 30})
    sa.event.listen(engine, "connect", prepare)
    return engine
