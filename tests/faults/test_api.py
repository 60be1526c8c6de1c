"""The Kubernetes API misbehaves, by way of a proxy in front of the real one."""

import itertools
import random
import time

import pytest

from tests.support.proxy import faulty_api, status, write_kubeconfig
from tests.support.runs import Runner


@pytest.fixture
def proxy(scene, tmp_path, monkeypatch):
    with faulty_api(scene.kube.kubeconfig) as faulty:
        monkeypatch.setenv("KUBECONFIG", write_kubeconfig(tmp_path / "kubeconfig", faulty.url))
        yield faulty


@pytest.mark.parametrize(
    ("phase", "seconds"),
    [
        ("Waiting", 3),
        *(pytest.param(phase, 30, marks=pytest.mark.long) for phase in ("Waiting", "Running")),
    ],
)
def test_an_outage_is_waited_out(scene, proxy, phase, seconds):
    scene.write(sizes=(1,))
    with Runner(scene.file).in_background() as runner:
        runner.reach(phase)
        proxy.down = True
        proxy.cut()
        time.sleep(seconds)
        proxy.down = False

    scene.assert_exact()
    assert runner.retries == []


def test_a_watch_that_lags_leaves_no_replica_set_behind(scene, proxy):
    versions = itertools.count(1)

    def tells_nothing(head):
        if "/replicasets?" not in head or "watch=true" not in head:
            return None
        time.sleep(1)
        metadata = {"resourceVersion": str(next(versions))}
        return 200, {"type": "BOOKMARK", "object": {"metadata": metadata}}

    scene.write(sizes=(1,))
    proxy.rule = tells_nothing
    Runner(scene.file).go()

    assert proxy.injected
    scene.assert_exact()


@pytest.mark.long
def test_throttling_conflicts_errors_expired_watches_and_credentials(scene, proxy, tmp_path):
    runner, dice, tokens = Runner(scene.file), random.Random(0), ["first"]

    def rule(head):
        if f"Bearer {tokens[-1]}" not in head:
            return status(401)
        if dice.random() > 0.25:
            return None
        if "watch=true" in head:
            return 200, {"type": "ERROR", "object": status(410, "too old resource version")[1]}
        conflicts = head.startswith("PATCH") and "/deployments/" in head
        return status(409 if conflicts else dice.choice((429, 500)))

    def renew(trial):
        tokens.append(f"token-{len(tokens)}")
        write_kubeconfig(tmp_path / "kubeconfig", proxy.url, tokens[-1])
        proxy.cut()

    proxy.rule, runner.hooks = rule, {"patch": renew, "run": renew}
    runner.go()

    scene.assert_exact()
    assert runner.retries == []
    assert {200, 401, 429, 500} <= set(proxy.injected)


def test_a_conflict_is_answered_by_reading_again(scene, proxy):
    scene.write(sizes=(1,))

    writes = itertools.count()

    def every_other_write(head):
        real = head.startswith("PATCH") and "/deployments/" in head and "dryRun" not in head
        return status(409) if real and next(writes) % 2 == 0 else None

    proxy.rule = every_other_write
    Runner(scene.file).go()

    scene.assert_exact()
    # The patch, its undo, and the return of its fields twice. A real conflict adds a write.
    assert proxy.injected.count(409) >= 4
