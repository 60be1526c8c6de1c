"""The store, on SQLite and on PostgreSQL."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from kubetrial import InputError, load_experiment
from kubetrial.errors import Stopped
from kubetrial.report import Result
from kubetrial.spec.objects import Ref
from kubetrial.store import (
    Busy,
    Database,
    Experiments,
    Fingerprints,
    Identity,
    Journal,
    JournalEntry,
    RunLock,
    RunSettings,
    StoreError,
    TrialRecord,
    Trials,
    TrialValue,
    locks,
    now,
    tables,
)
from kubetrial.store.schema import VERSION_TABLE
from tests.support.manifests import local_experiment

IDENTITY = Identity("https://cluster", "shop", "tune")
ENTRY = JournalEntry(kind="patch", ref=Ref("apps/v1", "Deployment", "shop", "web"), owner="tune")


def begin(url):
    database = Database(url)
    lock = RunLock(database, IDENTITY.subject, "tune")
    record = Experiments(database).add_round(
        lock, IDENTITY, load_experiment(local_experiment()), RunSettings()
    )
    return lock, record, Trials(database, record.id)


def test_the_migrations_make_the_tables_that_the_code_expects(url):
    with Database(url).reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []


def test_what_is_stored_comes_back(url):
    lock, record, trials = begin(url)
    trial = TrialRecord(
        number=1,
        role="search",
        assignments={"a": 1, "b": 2.0, "c": "3"},
        started_at=now(),
        values=(TrialValue(name="x", value=0.1),),
        logs="é\0",
    )
    trials.save(lock, trial)
    trials.save(lock, trial.but(phase="Completed"))

    (stored,) = Trials(Database(url), record.id).all()

    assert stored == trial.but(phase="Completed", logs="é")
    assert [type(value) for value in stored.assignments.values()] == [int, float, str]
    assert record.definition == load_experiment(local_experiment())


def test_the_journal_outlives_its_run(url):
    lock, _, _ = begin(url)
    journal, other = Journal(lock), ENTRY.but(kind="object")
    for entry in (ENTRY, other, ENTRY.but(data={"uid": "1"})):
        journal.record(entry)
    journal.close(other)

    assert Journal.read(Database(url), IDENTITY.subject) == [ENTRY.but(data={"uid": "1"})]


def test_of_many_that_race_for_a_claim_one_wins(url):
    database = Database(url)
    with ThreadPoolExecutor(6) as pool:
        attempts = [pool.submit(RunLock, database, "thing", "thing") for _ in range(6)]

    assert sorted(type(attempt.exception()).__name__ for attempt in attempts) == ["Busy"] * 5 + [
        "NoneType"
    ]


def test_a_claim_whose_release_could_not_be_stored_is_free_for_its_own_process(url):
    database = Database(url)
    lock = RunLock(database, "thing", "thing")

    def rename(old, new):
        with database.writing() as connection:
            connection.execute(sa.text(f"ALTER TABLE {old} RENAME TO {new}"))

    rename("claims", "away")
    lock.release()
    rename("away", "claims")

    assert RunLock(database, "thing", "thing").epoch == 2


def test_a_run_that_was_replaced_while_silent_can_write_nothing(url, monkeypatch):
    stale, _, trials = begin(url)
    monkeypatch.setattr(locks, "STALE_AFTER", timedelta(0))
    RunLock(Database(url), IDENTITY.subject, "tune")
    monkeypatch.undo()

    with pytest.raises(Stopped):
        trials.save(stale, TrialRecord(number=1, role="search", assignments={}))
    stale.release()

    assert trials.all() == []
    with pytest.raises(Busy):
        RunLock(Database(url), IDENTITY.subject, "tune")


@pytest.mark.service
def test_processes_may_meet_on_a_new_store_and_a_dead_ones_lock_is_free_at_once(url):
    script = (
        "import sys; from kubetrial.store import *; RunLock(Database(sys.argv[1]), sys.argv[2], '')"
    )
    started = [subprocess.Popen([sys.executable, "-c", script, url, name]) for name in "abc"]

    assert [process.wait() for process in started] == [0, 0, 0]
    assert RunLock(Database(url), "a", "").epoch == 2


def test_a_store_from_a_newer_release_is_refused(url):
    with Database(url).writing() as connection:
        connection.execute(sa.text("UPDATE kubetrial_version SET version_num = '9999'"))

    with pytest.raises(StoreError, match="newer kubetrial"):
        Database(url)


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("not a database " * 100)

    with pytest.raises(StoreError, match="notes: file is not a database"):
        Database(f"sqlite:///{tmp_path}/notes")

    assert (tmp_path / "notes").read_text() == "not a database " * 100


def test_errors_do_not_show_the_password():
    with pytest.raises(InputError, match="postgresql://") as unknown:
        Database("mysql://user:hunter22@localhost/x")
    with pytest.raises(StoreError) as unreachable:
        Database("postgresql://user:hunter22@127.0.0.1:1/x")

    assert "hunter22" not in f"{unknown.value}{unreachable.value}"


def test_a_store_of_the_first_format_still_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript((Path(__file__).parent / "format-0001.sql").read_text())
    database = Database(f"sqlite:///{tmp_path}/old.db")

    (record,) = Experiments(database).matching(name="tune")
    result = Result(record, Trials(database, record.id).all())

    assert result.trials["phase"].tolist() == ["Completed", "Completed", "Failed"]
    assert result.best["served"] == 2
    assert result.recommendation.assignments == {"size": "2"}
    assert [entry.ref.name for entry in Journal.read(database, record.identity.subject)] == ["web"]


def test_a_store_with_a_scheduler_and_fingerprints_still_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript((Path(__file__).parent / "format-0004.sql").read_text())
        (inputs,) = old.execute("SELECT inputs FROM fingerprints WHERE number = 2").fetchone()
    database = Database(f"sqlite:///{tmp_path}/old.db")

    (record,) = Experiments(database).matching(name="tune")

    assert record.settings.scheduler.workers[0].properties == {"cpu": "4"}
    assert [t.requested for t in Trials(database, record.id).all()] == [False, False, True]
    assert [p.trial.measured for p in Fingerprints(database).precedents(inputs)] == [{"served": 2}]
