"""A store that is shared: with other machines, with other programs, and through PgBouncer."""

import os
import shutil
import subprocess
import threading
import time
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import config
from alembic.runtime.environment import EnvironmentContext
from alembic.script import ScriptDirectory

from kubetrial import store
from kubetrial.store import Busy, Database, Experiments, RunLock, StoreError, heartbeat, locks
from kubetrial.waiting import Stop
from tests.support.kube import eventually
from tests.support.ports import is_listening


def execute(url, *statements):
    """As another program would. Returns the last statement's first column."""
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        results = [connection.execute(sa.text(statement)) for statement in statements]
        found = results[-1].scalars().all() if results[-1].returns_rows else None
    engine.dispose()
    return found


def create_as_of_0004(url):
    """With its revision in Alembic's default table."""
    settings = config.Config()
    settings.set_main_option("script_location", str(Path(store.__file__).parent / "migrations"))
    scripts = ScriptDirectory.from_config(settings)
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    steps = {"fn": lambda current, _: scripts._upgrade_revs("0004", current)}
    with engine.begin() as connection, EnvironmentContext(settings, scripts, **steps) as context:
        context.configure(connection=connection)
        context.run_migrations()
    engine.dispose()


OTHER_PROGRAM = (
    "CREATE TABLE alembic_version "
    "(version_num VARCHAR(32), CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))"
)


@pytest.mark.parametrize("revision", ["9e83011d1f2a", "0002"])
def test_another_programs_revision_is_neither_read_nor_changed(url, revision):
    execute(url, OTHER_PROGRAM, f"INSERT INTO alembic_version VALUES ('{revision}')")

    assert [Experiments(Database(url)).matching() for _ in range(2)] == [[], []]
    assert execute(url, "SELECT * FROM alembic_version") == [revision]


def test_an_older_store_keeps_its_rows_and_frees_the_default_table(url):
    create_as_of_0004(url)
    execute(url, """INSERT INTO definitions VALUES ('tune', '{"a": 1}')""")
    assert execute(url, "SELECT * FROM alembic_version") == ["0004"]

    Database(url)
    execute(url, OTHER_PROGRAM)

    assert Experiments(Database(url)).definition("tune") == {"a": 1}


def test_another_programs_tables_are_named_and_left_alone(url):
    execute(url, "CREATE TABLE trials (id INTEGER)", "INSERT INTO trials VALUES (7)")

    with pytest.raises(StoreError, match=r"another program's tables \(trials\)"):
        Database(url)

    assert execute(url, "SELECT * FROM trials") == [7]


@pytest.mark.service
@pytest.mark.parametrize("wrong_at_the_holder", [True, False])
def test_a_wrong_clock_does_not_free_a_lock(postgres_url, monkeypatch, wrong_at_the_holder):
    def set_clock(minutes):
        class Wrong(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + timedelta(minutes=minutes)

        monkeypatch.setattr(store.records, "datetime", Wrong)

    set_clock(-5 * wrong_at_the_holder)
    with RunLock(Database(postgres_url), "thing", "thing").writing():
        pass
    set_clock(5 * (not wrong_at_the_holder))

    with pytest.raises(Busy):
        RunLock(Database(postgres_url), "thing", "thing")


def test_the_heartbeat_outlives_a_wait_for_a_connection(url, monkeypatch):
    monkeypatch.setattr(locks, "_BEAT_EVERY", 0.01)
    database, stop, beat = Database(url), Stop(), threading.Event()
    lock, pool = RunLock(database, "thing", "thing"), database._engine.pool
    monkeypatch.setattr(pool, "_timeout", 0.01)

    with ExitStack() as busy:
        for _ in range(pool.size() + pool._max_overflow):
            busy.enter_context(database.reading())
        with heartbeat(lock, stop, beat.set):
            time.sleep(0.3)
            assert not beat.is_set()
            busy.close()
            assert beat.wait(10)

    assert not stop.is_set()


def test_a_run_does_not_go_on_without_its_heartbeat(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_BEAT_EVERY", 0.01)
    lock, stop = RunLock(Database(), "thing", "thing"), Stop()

    with heartbeat(lock, stop, lambda: 1 / 0):
        assert eventually(stop.is_set)


@pytest.fixture
def pooled_url(postgres, postgres_url):
    """The same database behind PgBouncer, which gives each transaction any connection."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed; run tools/provision.sh programs")
    (settings := Path(postgres, "pgbouncer.ini")).write_text(
        f"[databases]\n* = host={postgres} user=postgres\n[pgbouncer]\nauth_type = any\n"
        f"unix_socket_dir = {postgres}\nlisten_port = 6432\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n"
    )
    user = "nobody" if os.geteuid() == 0 else None
    with subprocess.Popen([program, "-q", settings], user=user) as pooler:
        try:
            eventually(lambda: is_listening(Path(postgres, ".s.PGSQL.6432")))
            yield f"{postgres_url}&port=6432"
        finally:
            pooler.terminate()


@pytest.mark.service
def test_two_clients_work_behind_pgbouncer(pooled_url):
    held = [RunLock(Database(pooled_url), name, name) for name in "ab"]

    for number in range(10):
        for lock in held:
            with lock.writing():
                pass
            Experiments(lock.database).save_definition(lock.subject, {"number": number})

    assert Experiments(Database(pooled_url)).definition("b") == {"number": 9}
