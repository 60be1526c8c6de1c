"""The one suite that both targets pass."""

import json
import signal
import subprocess
import sys
from itertools import count

import pytest

from kubetrial.errors import InputError, KubetrialError
from kubetrial.hosting.run import HostingRun
from kubetrial.store import Database
from tests.hosting.support import container, hosting, model, split

slow_on_kubernetes = pytest.mark.parametrize(
    "world", ["sagemaker", pytest.param("kubernetes", marks=pytest.mark.long)], indirect=True
)


def test_an_update_drops_nothing_and_a_broken_version_never_serves(world):
    first = world.apply(hosting("v1"))
    assert list(world.models()) == [first["main"]]
    with world.without_writes():
        assert world.apply(hosting("v1"), target=None) == first
        assert world.schedule() == first

    with world.under_load() as replies:
        second = world.apply(hosting("v2"))
        with pytest.raises(KubetrialError, match=world.cause):
            world.apply(hosting("broken"))
    assert set(replies) == {"v1", "v2"}
    assert replies[-1] == "v2"
    assert list(world.models()) == [second["main"]] != [first["main"]]
    assert world.census() == world.expected()

    for again in (world.schedule, lambda: world.apply(hosting("broken"))):
        with world.without_writes(), pytest.raises(KubetrialError, match="--retry"):
            again()
    assert world.managed().inspect().phase == "Failed"

    world.destroy()
    assert not world.census()
    with world.without_writes():
        assert world.schedule() == {}


@slow_on_kubernetes
def test_weights_change_without_a_rebuild_and_drift_is_repaired(world):
    world.apply(split(1, 1))
    fleet = world.fleet()
    world.apply(split(80, 20))
    assert world.fleet() == fleet
    assert world.shares() == pytest.approx({"v1": 0.8, "v2": 0.2}, abs=0.05)

    world.sabotage()
    world.schedule()
    assert world.shares() == pytest.approx({"v1": 0.8, "v2": 0.2}, abs=0.05)
    states = {(item.kind, item.state) for item in world.managed().inspect().items}
    assert states == {("Endpoint", "InService"), ("Variant", "InService"), ("Model", "Created")}


def test_what_is_not_ours_is_neither_adopted_nor_deleted(world):
    theirs = world.occupy("taken")
    before = theirs()
    with world.without_writes(), pytest.raises(InputError, match="not ours"):
        world.apply(hosting(endpointName="taken"))
    assert theirs() == before


@slow_on_kubernetes
def test_retry_and_rollback(world):
    def roll_back():
        HostingRun.to_roll_back(Database(), world.managed().record).go()

    world.apply(hosting("v1"))
    world.apply(hosting("v2"))
    for options in ({}, {"retry": True}):
        before = len(world.writes())
        with pytest.raises(KubetrialError, match=world.cause):
            world.apply(hosting("broken"), **options)
        assert len(world.writes()) > before
    with world.without_writes():
        roll_back()
    assert world.shares() == {"v2": 1}
    roll_back()
    assert world.shares() == {"v1": 1}
    assert world.managed().inspect().phase == "InService"


@slow_on_kubernetes
def test_fixing_the_spec_revives_a_deployment_that_never_served(world):
    with pytest.raises(KubetrialError, match="Nothing has served"):
        world.apply(hosting("broken"))
    world.apply(hosting("v1"))
    assert world.shares() == {"v1": 1}
    assert world.census() == world.expected()


@pytest.mark.long
def test_counts_are_enforced_unless_they_are_retained(world):
    world.apply(hosting())
    world.autoscale(2)
    world.schedule()
    assert world.instances() == 1

    retained = {"retainAllVariantProperties": True}
    world.apply(hosting(**retained))
    world.autoscale(2)
    with world.without_writes():
        world.schedule()
    world.apply(hosting("v2", **retained))
    assert world.instances() == 2

    excluded = [{"variantPropertyType": "DesiredInstanceCount"}]
    world.apply(hosting("v2", **retained, excludeRetainedVariantProperties=excluded))
    assert world.instances() == 1


@pytest.mark.long
def test_a_renamed_endpoint_leaves_nothing_behind_once_that_is_asked_for(world):
    world.apply(hosting(endpointName="shop"))
    renamed = hosting("v2", endpointName="New")

    run = world.run(renamed)
    run.go()
    world.apply(renamed)
    world.schedule()

    assert "shop still serves" in " ".join(run.changes.warnings)
    assert world.census() > world.expected()
    if world.target == "kubernetes":
        assert world.shares() == {"v2": 1}
    world.apply(hosting("v3", endpointName="shop"), delete_old_endpoints=True)
    assert world.shares() == {"v3": 1}
    assert world.census() == world.expected()


@pytest.mark.long
def test_six_hundred_models_cost_a_no_op_pass_only_their_pages(world):
    def calls():
        return len(world.requests) + len(getattr(getattr(world, "aws", None), "calls", ()))

    def no_op_cost(size):
        spare = [model(f"spare_{n}", container("v1")) for n in range(size - 1)]
        names = world.apply(hosting(models=[model("main", container("v1")), *spare]))
        assert set(world.models()) == set(names.values())
        assert world.census() == world.expected(models=size)
        before = calls()
        with world.without_writes():
            assert world.schedule() == names
        return calls() - before

    many, one = no_op_cost(600), no_op_cost(1)
    print(f"a no-op pass: {one} calls for 1 model, {many} for 600")
    assert many - one == {"kubernetes": 1, "sagemaker": 1 + 5}[world.target]


def killed_after(writes, world, document):
    """Apply or destroy in a process that is killed after that many writes, if it makes them."""
    order = [writes, world.target, world.kube.namespace, document and world.prepare(document)]
    done = subprocess.run([sys.executable, "-m", "tests.hosting.mortal", json.dumps(order)])
    assert done.returncode in (0, -signal.SIGKILL)
    return done.returncode != 0


@pytest.mark.long
def test_a_run_killed_at_every_write_still_converges(world):
    for answer in ("v1", "v2", None):
        kills = next(n for n in range(30) if not killed_after(1, world, answer and hosting(answer)))
        print(f"killed {kills} times")
        assert kills >= 4
        assert world.census() == (world.expected() if answer else {})
        assert not answer or world.shares() == {answer: 1}


@pytest.mark.long
def test_another_spec_applied_after_a_kill_at_any_write_leaves_no_orphan(world):
    world.apply(hosting("v1"))
    for writes in count(1):
        killed = killed_after(writes, world, hosting("v2"))
        world.apply(hosting("v1"))
        assert world.census() == world.expected()
        assert world.shares() == {"v1": 1}
        if not killed:
            break
    print(f"killed {writes - 1} times")
    assert writes > 6
