"""The commands on a full or read-only disk, after Ctrl-C, and with a long history."""

import fcntl
import json
import os
import resource
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest

from kubetrial import load_experiment
from kubetrial.cli import main
from kubetrial.errors import KubetrialError
from kubetrial.server import EmbeddedServer
from kubetrial.spec.objects import Ref
from kubetrial.store import Database, Experiments, Identity, Journal, JournalEntry, RunLock
from tests.conftest import ROOT
from tests.support import manifests as m
from tests.support import results as r
from tests.support.command import COMMAND, background
from tests.support.runs import run


def test_a_purge_leaves_no_secret_in_the_stores_files(tmp_path):
    secret = m.core("Secret", "login", stringData={"PASSWORD": "planted-7f3a9c" * 1000})
    source = m.local_experiment("echo size=1", (1,), secret)
    run(source, local=True)
    Experiments(Database()).save_definition("tune", load_experiment(source).to_object())

    assert main(["destroy", "tune", "--purge", "--yes"]) == 0

    assert [file.name for file in tmp_path.glob("store*") if b"planted" in file.read_bytes()] == []


@pytest.mark.slow
def test_after_ctrl_c_the_journal_says_what_is_left(tmp_path):
    """A run died, and the next is interrupted while it waits for Prefect's server."""
    lock = RunLock(Database(), Identity("local", "", "tune").subject, "tune")
    web = Ref("apps/v1", "Deployment", "shop", "web")
    Journal(lock).record(JournalEntry(kind="patch", ref=web, owner="tune"))
    lock.release()
    (file := tmp_path / "experiment.yaml").write_text(m.local_experiment())
    (folder := tmp_path / "prefect").mkdir()

    with socket.create_server(("127.0.0.1", 0)) as mute, (folder / "server.lock").open("a") as life:
        fcntl.flock(life, fcntl.LOCK_EX)
        (folder / "address.json").write_text(json.dumps({"port": mute.getsockname()[1]}))
        mute.settimeout(180)
        with background("run", file, "--local", KUBETRIAL_HOME=str(tmp_path)) as running:
            with mute.accept()[0]:
                running.signal(signal.SIGINT)
            said = running.finish(130)

    assert f"{web} (patched)" in said
    assert "nothing left behind" not in said


@pytest.mark.slow
@pytest.mark.parametrize("state", ["in use", "older", "missing"])
def test_a_read_only_home_can_be_read(tmp_path, monkeypatch, state):
    (home := tmp_path / "home").mkdir()
    monkeypatch.delenv("KUBETRIAL_STORE")
    monkeypatch.setenv("KUBETRIAL_HOME", str(home / "new" if state == "missing" else home))
    if state == "in use":
        r.store(experiment := r.sizing(), r.searched(experiment, 2))
    if state == "older":
        with closing(sqlite3.connect(home / "store.db")) as old:
            old.executescript((ROOT / "tests/store/format-0004.sql").read_text())
            old.execute("PRAGMA journal_mode = WAL")
    for path in (*home.iterdir(), home):
        path.chmod(0o500)
    as_anyone = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)

    def call(*arguments):
        return subprocess.run([*as_anyone, *COMMAND, *arguments], capture_output=True, text=True)

    listed = call("status", "--json")

    assert (listed.returncode, listed.stderr) == (0, "")
    found = json.loads(listed.stdout)
    assert len(found) == (state != "missing")
    if state == "older":
        refused = call("pause", found[0]["name"])
        assert refused.stderr.startswith(f"error: the store {home}/store.db is read-only; set ")
    home.chmod(0o700)


def test_a_report_that_does_not_fit_leaves_the_old_one(tmp_path, capsys):
    r.store(experiment := r.sizing(), r.searched(experiment, 2))
    (folder := tmp_path / "reports").mkdir()
    (old := folder / "old.html").write_text("last week's")
    old.chmod(0o640)
    (link := folder / "latest.md").symlink_to(old)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        code = main(["report", experiment.name, "-o", str(old)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert "File too large" in capsys.readouterr().err
    assert (code, old.read_text(), sorted(folder.iterdir())) == (2, "last week's", [link, old])
    assert main(["report", experiment.name, "-o", str(link)]) == 0
    assert (link.is_symlink(), old.stat().st_mode & 0o777) == (True, 0o640)
    assert old.read_text() != "last week's"


def test_status_counts_the_early_trials_of_a_long_run(capsys):
    r.store(experiment := r.sizing(), r.searched(experiment, 60))

    def printed(*options):
        assert main(["status", experiment.name, *options]) == 0
        return capsys.readouterr().out

    assert len(printed().splitlines()) < 20
    assert "and earlier trials: " in printed()
    assert len(printed("--watch").splitlines()) == 10
    assert len(json.loads(printed("--json"))["items"]) == 60


@pytest.mark.parametrize("offset", [0, 4096 * 3])
def test_a_damaged_prefect_database_gets_a_next_step(tmp_path, offset):
    with closing(sqlite3.connect(database := tmp_path / "prefect.db")) as connection, connection:
        connection.execute("CREATE TABLE flow (name TEXT)")
        connection.executemany("INSERT INTO flow VALUES (?)", [["x" * 100]] * 500)
    with database.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 4096)
    before = database.read_bytes()

    with pytest.raises(
        KubetrialError, match=f"prefect.db is damaged .* move the folder {tmp_path}"
    ):
        EmbeddedServer(tmp_path).start()

    assert database.read_bytes() == before
