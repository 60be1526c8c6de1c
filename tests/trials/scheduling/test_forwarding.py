"""Trials on Prefect work pools, with a PostgreSQL store."""

import json
import secrets
import signal
import tempfile
from pathlib import Path

import pytest

from kubetrial.errors import InputError, Stopped
from kubetrial.store import Database, DelegatedLock, DelegatedTrial, Delegation, RunLock
from kubetrial.store.tables import delegations
from tests.support import manifests as m
from tests.support.command import background, kubetrial, trials
from tests.support.kube import Kube, eventually
from tests.support.prefect import Api
from tests.support.proxy import faulty, status
from tests.trials.scheduling.pools import PoolWorker, own_cluster
from tests.trials.scheduling.support import merged, scheduler, started, traced

on_postgres = pytest.mark.parametrize("url", ["postgresql"], indirect=True)
TERMS = DelegatedTrial(experiment_id=1, number=1, journal_part="", alone=True)


@pytest.fixture
def pool(prefect, url, monkeypatch):
    monkeypatch.setenv("KUBETRIAL_STORE", url)
    name = f"test-{secrets.token_hex(4)}"
    assert f"trial/{name}" in kubetrial("pool", name).stdout
    return name


def files(folder, source, pool, workers=(), **simple):
    """The arguments that run the experiment on the pool."""
    (folder / "tune.yaml").write_text(source)
    forwarding = ("grpc", {"endpoint": {"address": f"trial/{pool}"}})
    (folder / "s.json5").write_text(json.dumps(scheduler(workers, forwarding, **simple)))
    return "run", folder / "tune.yaml", "--scheduler", folder / "s.json5", "--confirm=0"


def holders():
    with Database().reading() as connection:
        return [row.holder["pid"] for row in connection.execute(delegations.select()) if row.holder]


def states(prefect, name):
    api = Api(prefect.url)
    return sorted(run["state_type"] for run in api.subflows(api.flow_run(name)))


@pytest.mark.parametrize("ending", ["recall", "discard", "takeover"])
def test_a_delegation_is_taken_up_once_and_ends_its_holders_writes(url, ending):
    database = Database(url)
    lock = RunLock(database, "subject", "it")
    delegation = Delegation(lock, TERMS)
    delegated = DelegatedLock(database, delegation.id)
    with delegated.writing():
        pass
    assert (delegation.state().beats, delegated.uid, delegated.epoch) == (1, lock.uid, lock.epoch)
    with pytest.raises(InputError, match="no such trial waiting"):
        DelegatedLock(database, delegation.id)

    if ending == "takeover":
        lock.release()
        RunLock(database, "subject", "it")
    else:
        getattr(delegation, ending)()

    with pytest.raises(Stopped), delegated.writing():
        pass


@on_postgres
def test_a_forwarded_trial_runs_on_a_worker_and_shows_under_its_experiment(prefect, pool, tmp_path):
    source = m.local_experiment("echo size=$ON_WORKER", (1,), name=pool)

    with PoolWorker(prefect, pool, "only", tmp_path, ON_WORKER="7"):
        kubetrial(*files(tmp_path, source, pool), "--local")
        eventually(lambda: states(prefect, pool) == ["COMPLETED"])

    assert [trial["values"] for trial in trials(pool)] == [{"served": 7}]


@pytest.mark.long
@on_postgres
def test_a_frozen_worker_loses_its_trial_and_a_stop_reaches_the_next(prefect, pool, tmp_path):
    log = tmp_path / "log"
    source = traced(
        log, (1, 2), then=f"[ $SIZE = 1 -a $(wc -l < {log}) != 1 ] || sleep 600", name=pool
    )

    with (
        PoolWorker(prefect, pool, "a", tmp_path) as frozen,
        background(*files(tmp_path, source, pool), "--local") as running,
    ):
        eventually(lambda: started(log), 300)
        frozen.kill(signal.SIGSTOP)
        with PoolWorker(prefect, pool, "b", tmp_path):
            eventually(lambda: started(log) == [1, 1, 2], 300)
            before = trials(pool)[0]
            frozen.kill(signal.SIGCONT)
            eventually(lambda: len(frozen.processes()) == 1)
            running.signal(signal.SIGINT)
            assert "has been silent" in running.finish(130)

    assert (before["attempt"], before["values"]) == (2, {"served": 1})
    assert [trials(pool)[0], trials(pool)[1]["phase"], holders()] == [before, "Interrupted", []]


@pytest.mark.long
@on_postgres
def test_two_workers_and_two_clusters_outlast_the_death_of_a_worker(
    kube, prefect, pool, tmp_path, monkeypatch
):
    with tempfile.TemporaryDirectory() as folder, own_cluster(state := Path(folder, "c")):
        other = Kube.create(str(state / "kubeconfig"), kube.namespace)
        for each in (kube, other):
            each.apply(m.workload(), m.service())
        before = [kube.snapshot(), other.snapshot()]
        both = merged(tmp_path / "kubeconfig", east=kube.kubeconfig, west=other.kubeconfig)
        monkeypatch.setenv("KUBECONFIG", both)
        # The Job outlasts worker_timeout_s several times over, which must not matter.
        job = {"jobTemplate": m.job(f"{m.FETCH}; sleep 20")}
        source = m.experiment(kube.namespace, (1, 2, 3), trial=job, replicas=2, name=pool)
        arguments = files(tmp_path, source, pool, [{"context": "east"}, {"context": "west"}])

        with (
            PoolWorker(prefect, pool, "a", tmp_path) as victim,
            PoolWorker(prefect, pool, "b", tmp_path),
            background(*arguments) as running,
        ):
            eventually(lambda: kube.list("jobs") and other.list("jobs"), 400, every=1)
            assert set(holders()) & {process.pid for process in victim.processes()}
            victim.kill()
            eventually(lambda: running.process.poll() is not None, 800, every=1)
            assert "WorkerLost" in running.finish()
            eventually(lambda: states(prefect, pool) == [*["COMPLETED"] * 3, "CRASHED"])

        found = trials(pool)
        assert sorted((t["assignments"]["size"], t["values"]["served"]) for t in found) == [
            (str(size), size) for size in (1, 2, 3)
        ]
        assert sorted(trial["attempt"] for trial in found) == [1, 1, 2]
        assert {trial["context"] for trial in found} == {"", "west"}
        eventually(lambda: [kube.snapshot(), other.snapshot()] == before)


@pytest.mark.long
@on_postgres
def test_submitting_is_retried_as_asked_and_limited_and_a_stop_cancels_it(prefect, pool, tmp_path):
    arguments = files(tmp_path, m.local_experiment(replicas=2, name=pool), pool)
    grpc = {"endpoint": {"address": f"trial/{pool}"}, "max_concurrent_requests": 1}
    grpc["retry"] = {"max_retries": 2, "delay": 0.1}
    file = scheduler((), ("grpc", grpc), worker_match_logging_interval_s=1)
    arguments[3].write_text(json.dumps(file))

    with faulty(int(prefect.url.rpartition(":")[2])) as proxy:
        refusing = lambda head: "create_flow_run" in head and len(proxy.injected) < 4  # noqa: E731
        proxy.rule = lambda head: status(503) if refusing(head) else None
        with background(*arguments, "--local", PREFECT_API_URL=f"{proxy.url}/api") as running:
            eventually(lambda: "waiting for a worker of the work pool" in running.output, 300)
            running.signal(signal.SIGINT)
            output = running.finish(130)

    assert output.count("Retrying: size=1 -> ForwardingFailed: Unavailable") == 1  # of 4 refusals
    assert (len(trials(pool)), states(prefect, pool)) == (1, ["CANCELLED"])
