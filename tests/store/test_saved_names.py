"""What a saved name means when it has namesakes, and what a purge leaves of it."""

from importlib import import_module

import pytest

from kubetrial import InputError, load_experiment
from kubetrial.store import Database, Experiments, Identity, RunLock, RunSettings, tables
from tests.support import manifests as m

PROD, STAGING = (Identity("https://one", namespace, "tune") for namespace in ("prod", "staging"))
FAR = Identity("https://two", "prod", "tune")


def document(password):
    secret = m.core("Secret", "login", stringData={"PASSWORD": password})
    return load_experiment(m.local_experiment("true", (1,), secret)).to_object()


@pytest.fixture
def database(url):
    return Database(url)


@pytest.fixture
def saved(database):
    return Experiments(database)


def test_a_name_means_what_was_last_saved_for_that_place(saved):
    for version, where in enumerate((PROD, PROD, STAGING, FAR)):
        saved.save_definition("tune", {"version": version}, where)

    def meant(*where):
        return saved.definition("tune", *where)["version"]

    assert [meant(each.cluster, each.namespace) for each in (PROD, STAGING, FAR)] == [1, 2, 3]
    assert meant(FAR.cluster) == 3
    with pytest.raises(InputError, match=r"tune@\w+ for prod on https://one\n.* for staging"):
        meant(PROD.cluster)
    assert saved.saved_names() == ["tune"]


def test_a_name_with_one_meaning_works_everywhere(saved):
    for where in (PROD, STAGING):
        exact = saved.save_definition("tune", {"version": 1}, where)

    for name in ("tune", exact):
        for where in (("https://one", ""), ("https://new", "qa")):
            assert saved.definition(name, *where) == {"version": 1}


def test_saving_a_file_for_no_place_replaces_them_all(saved):
    for version, where in enumerate((PROD, STAGING, None)):
        saved.save_definition("tune", {"version": version}, where)

    assert saved.definition("tune", PROD.cluster) == {"version": 2}
    assert saved.definition("tune", PROD.cluster, "prod") == {"version": 2}


@pytest.mark.parametrize("older_store", [False, True])
def test_a_purge_removes_every_version_of_its_own_and_none_of_a_namesakes(
    database, saved, older_store
):
    def run(identity, password):
        lock, file = RunLock(database, identity.subject, "tune"), document(password)
        saved.add_round(lock, identity, load_experiment(file), RunSettings())
        lock.release()
        return saved.save_definition("tune", file, identity)

    def purge(identity):
        saved.delete(RunLock(database, identity.subject, "tune"), identity)
        with database.reading() as connection:
            return str(connection.execute(tables.definitions.select()).all())

    theirs = run(STAGING, "staging-password")
    run(PROD, "prod-password-1")
    run(PROD, "prod-password-2")
    if older_store:
        with database.writing() as connection:
            places = tables.definitions.c.name.startswith("@saved:")
            connection.execute(tables.definitions.delete().where(places))
            migration = import_module("kubetrial.store.migrations.versions.0006_loads")
            migration.place_saved_versions(connection)
        assert saved.definition("tune") == document("prod-password-2")

    assert "prod-password" not in purge(PROD)
    assert saved.definition("tune") == saved.definition(theirs) == document("staging-password")
    assert purge(STAGING) == "[]"
