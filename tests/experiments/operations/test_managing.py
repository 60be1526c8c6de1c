"""Managing a run from the side."""

import pytest

from kubetrial import InputError
from kubetrial.errors import KubetrialError, Stopped
from kubetrial.experiments.operations import lookup
from kubetrial.experiments.operations.managed import Item
from kubetrial.experiments.operations.watching import Observer, cached, changes_of
from kubetrial.experiments.request import find
from kubetrial.store import Busy, Database
from tests.support import manifests as m
from tests.support.kube import eventually
from tests.support.runs import Runner, run


def managed():
    return lookup.managed("tune", namespace=None, context=None, local=False)


@pytest.fixture
def gated(tmp_path):
    """An experiment whose trials wait until the test opens the gate."""
    script = f"until [ -e {tmp_path}/open ]; do sleep 0.02; done; echo size=$SIZE"
    return lambda **spec: m.local_experiment(script, (1, 2, 3, 4), **spec), (
        tmp_path / "open"
    ).touch


@pytest.mark.slow
def test_a_pause_lets_the_running_trial_end_and_starts_none_until_resumed(gated):
    source, open_gate = gated
    with Runner(source(), local=True).in_background() as runner:
        runner.reach("Running")
        with pytest.raises(Busy):
            run(source(), local=True)
        managed().pause()
        open_gate()
        eventually(lambda: managed().inspect().phase == "Paused")
        assert [(item.kind, item.state) for item in managed().inspect().items] == [
            ("Trial", "Completed")
        ]
        assert managed().resume() is False

    assert len(runner.trials) == 4


@pytest.mark.slow
def test_a_live_run_follows_a_new_budget_and_more_replicas(gated):
    source, open_gate = gated
    with Runner(source(budget=1), local=True).in_background() as runner:
        runner.reach("Running")
        assert Runner(source(budget=3, replicas=3), local=True).plan.hand_to_live_run()
        runner.reach("Running", 3)
        sightings = changes_of(managed(), {"role": "baseline"}, 0.05)
        first = next(sightings)
        open_gate()
        last = [sighting.found for sighting in sightings if sighting.found][-1]

    assert [trial.namespace for trial in runner.trials] == ["local-1", "local-2", "local-3"]
    assert [found["Trial 1"].state for found in (first.found, last)] == ["Running", "Completed"]


def test_destroy_stops_a_live_run_and_keeps_its_results_unless_purged(gated):
    source, _ = gated
    runner = Runner(source(), local=True)

    def destroy_it():
        with runner.in_background():
            runner.reach("Running")
            assert [action.action for action in managed().plan_destroy().actions] == ["delete"]
            managed().destroy(print, purge=False)

    with pytest.raises(Stopped, match="kubetrial destroy"):
        destroy_it()

    inspection = managed().inspect()
    assert (inspection.phase, [item.state for item in inspection.items]) == (
        "Destroyed",
        ["Interrupted"],
    )
    managed().destroy(print, purge=True)
    with pytest.raises(InputError, match="no such experiment"):
        managed()


def item(uid, name, state="Ready", **labels):
    return Item(uid, "Pod", name, state, labels)


def test_an_observer_reports_changes_and_a_failed_look_loses_nothing():
    looks = iter(
        [
            [item("1", "a", app="web"), item("2", "b", app="web"), item("3", "c")],
            None,
            [item("1", "a", app="web"), item("4", "b", app="web")],
            [item("1", "a", "Failed", app="web")],
        ]
    )

    def listing():
        if (found := next(looks)) is None:
            raise KubetrialError("unreachable")
        return found

    observer = Observer(listing, {"app": "web"}, key=lambda each: each.name)

    assert [
        (list(s.found), list(s.lost), s.problem) for s in (observer.poll() for _ in range(4))
    ] == [
        (["a", "b"], [], ""),
        ([], [], "unreachable"),
        (["b"], ["b"], ""),
        (["a"], ["b"], ""),
    ]


@pytest.mark.parametrize(("seconds", "second"), [(600, 0), (0, 1)])
def test_a_cached_listing_is_shared_until_it_expires(seconds, second):
    listing = cached(iter([[0], [1]]).__next__, seconds)

    assert (listing(), listing()) == ([0], [second])


def test_a_round_or_a_kind_may_go_with_the_name():
    Runner(m.local_experiment(), local=True).go()

    assert find(Database(), "experiment/tune", round_=1).round == 1
    with pytest.raises(InputError, match="no round 7; its last is 1"):
        find(Database(), "tune", round_=7)
