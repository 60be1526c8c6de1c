"""Hosting deployments in the store."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kubetrial.hosting.controller import desired_state
from kubetrial.store import Database, Hostings, RunLock


@pytest.fixture
def record(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript((Path(__file__).parent / "format-0002.sql").read_text())
    (found,) = Hostings(Database(f"sqlite:///{tmp_path}/old.db")).matching()
    return found


def test_a_store_of_the_second_format_still_opens_and_names_the_same_objects(record):
    desired = desired_state(record, record.serving)

    assert desired.backing_name("main") == "main-0123456789ab-287a884a5b"
    assert record.traces[0].endpoint == desired.location.endpoint
    assert record.failure.startswith("RolloutFailed")


def test_a_run_that_changes_a_deployment_keeps_a_pause_asked_for_meanwhile(url, record):
    hostings, lock = Hostings(Database(url)), RunLock(Database(url), record.subject, record.name)
    hostings.put(lock, record)

    hostings.want(record.identity, "pause")
    hostings.change(lock, record, previous=None, failure="")

    assert hostings.get(record.identity) == record.but(previous=None, failure="", wanted="pause")
