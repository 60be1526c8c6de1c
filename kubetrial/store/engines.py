"""Connecting to SQLite and to PostgreSQL, each with the settings that it needs."""

import fcntl
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from kubetrial.errors import InputError

POOL_TIMEOUT = 30.0
_LOCK_TIMEOUT = 30


def parse_url(address: str | sa.URL) -> sa.URL:
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() == "sqlite" and url.database:
        return url
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(
            "the store's URL must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE; "
            "correct or unset KUBETRIAL_STORE"
        )
    return url.set(drivername="postgresql+psycopg")


def postgresql(url: sa.URL) -> sa.Engine:
    """Nothing outlasts a transaction, as PgBouncer gives the next one to another connection."""
    try:
        return sa.create_engine(
            url,
            pool_pre_ping=True,
            pool_timeout=POOL_TIMEOUT,
            hide_parameters=True,
            connect_args={"connect_timeout": 10, "prepare_threshold": None},
        )
    except ImportError as error:
        raise InputError("a PostgreSQL store needs kubetrial's `postgres` extra") from error


def is_read_only(path: Path) -> bool:
    """SQLite writes files beside the store, so its folder counts, or the one to create that in."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    there = (each for each in (folder, path) if each.exists())
    return folder.is_dir() and not all(os.access(each, os.W_OK) for each in there)


def sqlite(path: Path) -> sa.Engine:
    def prepare(connection: Any, _: Any) -> None:
        connection.isolation_level = None
        # Switching to WAL does not wait for other connections, so they take turns.
        with path.with_name(f"{path.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            connection.execute("PRAGMA journal_mode = WAL")

    if not path.exists():
        path.touch(mode=0o600)  # it holds the experiment's files, Secrets included
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        pool_timeout=POOL_TIMEOUT,
        hide_parameters=True,
        connect_args={"timeout": _LOCK_TIMEOUT},
    )
    sa.event.listen(engine, "connect", prepare)
    return engine


def sqlite_read_only(path: Path) -> sa.Engine:
    """Each read connects afresh, as someone who may write can start or end a run meanwhile."""
    return sa.create_engine("sqlite://", creator=lambda: _reader(path), poolclass=sa.NullPool)


def sqlite_in_memory(original: Path) -> sa.Engine:
    """A copy of the store, which is empty if there is none, and can be migrated."""

    def copy() -> sqlite3.Connection:
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        if original.exists():
            with closing(_reader(original)) as source:
                source.backup(connection)
        return connection

    return sa.create_engine("sqlite://", creator=copy, poolclass=sa.StaticPool)


def _reader(path: Path) -> sqlite3.Connection:
    """With no write-ahead log there, SQLite would try to create one unless told not to."""
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", _LOCK_TIMEOUT, uri=True)
