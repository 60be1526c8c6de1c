import json
import sqlite3
from contextlib import closing, suppress

import pytest

from tests.support import manifests as m
from tests.support.command import trials
from tests.support.kube import eventually


class Scene:
    """An application, an experiment on it with every kind of leftover, and the judge of both."""

    def __init__(self, kube, folder):
        self.kube, self.file, self.store = kube, folder / "experiment.yaml", folder / "store.db"
        kube.apply(m.workload(), m.service())
        self.before, self.owners = kube.snapshot(), kube.owners("deployment/web")
        self.write()

    def write(self, sizes=(1, 2), seconds=2, trial=None):
        seed = {"name": "seed", "image": m.BUSYBOX, "command": ["true"]}
        trial = {"jobTemplate": m.job(f"{m.FETCH}; sleep {seconds}"), "setupTasks": [seed]} | (
            trial or {}
        )
        self.sizes = sizes
        self.file.write_text(
            m.experiment(self.kube.namespace, sizes, m.core("ConfigMap", "extra"), trial=trial)
        )

    @property
    def command(self):
        return "run", self.file, "--confirm=0"

    def rows(self, query):
        """Read straight from the store, which is quick enough to catch a phase as it passes."""
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"file:{self.store}?mode=ro", uri=True)) as store,
        ):
            return store.execute(query).fetchall()
        return []

    def reach(self, phase, number=1):
        """Wait until that trial is in the phase, or a later one if the moment was missed."""
        unfinished = f"number >= {number} AND finished_at IS NULL"
        query = f"SELECT 1 FROM trials WHERE {unfinished} AND phase = '{phase}'"
        eventually(lambda: self.rows(query), 180, every=0.005)

    def reach_load(self, number=1):
        self.reach("Running", number)
        return eventually(lambda: self.kube.get(f"job/tune-{number:03}"))

    def results(self):
        stored = self.rows("SELECT number, \"values\" FROM trials WHERE phase = 'Completed'")
        return {number: json.loads(values) for number, values in stored}

    def assert_restored(self):
        self.kube.assert_back_to(self.before)
        assert self.kube.owners("deployment/web") == self.owners

    def assert_exact(self):
        found = trials("tune")
        assert sorted((t["assignments"]["size"], t["phase"], t["values"]) for t in found) == sorted(
            (str(size), "Completed", {"served": size}) for size in self.sizes
        )
        assert all(trial["finishedAt"] for trial in found)
        self.assert_restored()
        return found


@pytest.fixture
def scene(kube, tmp_path):
    return Scene(kube, tmp_path)
