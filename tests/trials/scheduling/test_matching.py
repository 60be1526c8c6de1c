"""The matching rules, held to a plain reading of them."""

import json
import random

import pytest

from kubetrial.files import read_schedulers
from kubetrial.spec.scheduling import Historical
from kubetrial.trials.scheduling.queue import (
    PropertyRules,
    QueuedTrial,
    QueueUser,
    Requirements,
    SchedulingQueue,
    Unplaceable,
    Worker,
    WorkerPool,
)
from kubetrial.trials.scheduling.queue.hints import Hints
from tests.trials.scheduling.support import scheduler


def any_worker(rng, name):
    offered = {
        "cpu": rng.choice("01248"),
        "mem": str(rng.randrange(2**64)),
        "arch": rng.choice("ab"),
    }
    offered |= {"zone": rng.choice("xy"), "team": rng.choice("pq")}
    kept = {key: value for key, value in offered.items() if rng.random() < 0.8}
    return Worker(name, kept, slots=rng.choice((0, 1, 3)))


def any_demand(rng):
    def some(**values):
        return {name: value for name, value in values.items() if rng.random() < 0.4}

    return Requirements(
        some(cpu=rng.randrange(6), mem=rng.randrange(2**62)),
        some(arch=rng.choice("ab")),
        some(zone=rng.choice("xy")),
        some(team=rng.choice("pq")),
    )


def fits(worker, demand, running=()):
    has = worker.properties
    return (
        all(has.get(name) == value for name, value in demand.exact.items())
        and all(has.get(name, value) == value for name, value in demand.undeclared.items())
        and all(name in has for name in demand.priority)
        and all(
            int(has.get(name, -1)) >= amount + sum(other.minimum.get(name, 0) for other in running)
            for name, amount in demand.minimum.items()
        )
        and not 0 < worker.slots <= len(running)
    )


@pytest.mark.parametrize("pack", [False, True])
def test_a_pass_agrees_with_a_scan_of_every_worker(pack):
    for rng in map(random.Random, range(60)):
        workers = [any_worker(rng, f"w{n}") for n in range(rng.randrange(1, 12))]
        pool, by_use, reserved = WorkerPool({"run": workers}, {}), list(workers), set()
        running = {worker.id: [] for worker in workers}
        for demand in (any_demand(rng) for _ in range(30)):
            capable = [w for w in workers if fits(w, demand)]
            open_ = [w for w in capable if w.id not in reserved]
            free = [w for w in by_use if w in open_ and fits(w, demand, running[w.id])]
            best = [w for w in free if demand.priority.items() <= w.properties.items()] or free
            expected = best[-1 if pack else 0] if best else None

            assert pool.place("run", demand, pack=pack) == (expected and expected.id)
            assert pool.capable("run", demand) == capable
            assert (pool.obstacle("run", demand) is None) == bool(capable)
            if expected:
                running[expected.id].append(demand)
                by_use.append(by_use.pop(by_use.index(expected)))
            elif open_:
                reserved.add(min(open_, key=lambda w: len(running[w.id])).id)


def test_a_large_trial_is_not_starved_by_a_stream_of_small_ones():
    queue, client = SchedulingQueue(), QueueUser("run", 1, (Worker("w", {"cpu": "4"}, slots=0),))
    trials = [QueuedTrial(n, Requirements({"cpu": 4 if n == 4 else 1})) for n in range(5)]
    for number in range(5, 9):
        answer = queue.sync(0, client, trials, explain=True)
        assert 4 not in answer.workers
        trials = [*trials[1:], QueuedTrial(number, Requirements({"cpu": 1}))]

    assert answer.waiting[4] == "cpu 4: the most that a free worker has left is 3"
    assert "reserved" in answer.waiting[5]
    assert queue.sync(0, client, trials).workers == {4: "w"}


def test_an_obstacle_names_the_property():
    pool = WorkerPool(
        {"": [Worker("a", {"arch": "arm", "cpu": "2"}), Worker("b", {"cpu": "8"})]}, {}
    )

    assert pool.obstacle("", Requirements({"cpu": 9})) == (
        "no worker has cpu of at least 9 (they have cpu 2, 8)"
    )
    assert pool.obstacle("", Requirements({"cpu": 4}, {"arch": "arm"})) == (
        "no worker has cpu of at least 4 as well as arch arm"
    )


def properties(*wrappers, **types):
    return PropertyRules(
        read_schedulers(scheduler((), *wrappers, types=types)).schedulers[0], print
    )


def test_modifications_apply_in_order_and_the_outermost_first():
    outer = [
        {"add": {"name": "a", "value": "1"}},
        {"replace": {"name": "a", "value": "0", "new_name": "never"}},
        {"replace": {"name": "a", "new_name": "b"}},
        {"remove": "gone"},
        {"remove": "absent"},
    ]
    inner = [{"replace": {"name": "b", "value": "1", "new_name": "c", "new_value": "7"}}]
    wrappers = [("property_modifier", {"modifications": each}) for each in (outer, inner)]
    given = {"a": "0", "c": "3", "gone": "x", "skip": "y"}

    assert properties(*wrappers, c="minimum", skip="ignore").demand(given, "", "") == Requirements(
        {"c": 7}
    )


def test_a_minimum_must_be_an_amount():
    with pytest.raises(Unplaceable, match=r"cpu is a minimum.*'1\.5'"):
        properties(cpu="minimum").demand({"cpu": "1.5"}, "", "")


def test_the_most_specific_hint_supplies_everything_and_only_raises(tmp_path):
    hints = [
        {"action_mnemonic": "search", "cpu_count": 9, "memory_kb": 9},
        {"target_id": "web", "cpu_count": 1},
        {"target_id": "web", "cpu_count": 4, "note": "the last one wins"},
        {"target_id": "web", "action_mnemonic": "confirm", "memory_mib": 2, "cpu_count": 0},
        {"cpu_count": 99},
    ]
    (path := tmp_path / "hints.json").write_text(json.dumps(hints))
    historical = ("historical_resource", {"hints_file": str(path), "cpu_property_name": "cpu"})
    demand = properties(historical, cpu="minimum", memory_kb="minimum").demand

    assert demand({"cpu": "lots"}, "web", "search").minimum == {"cpu": 4}
    assert demand({"cpu": "6"}, "web", "search").minimum == {"cpu": 6}
    assert demand({}, "web", "confirm").minimum == {"memory_kb": 2048}
    assert demand({}, "db", "search").minimum == {"cpu": 9, "memory_kb": 9}
    assert demand({}, "db", "baseline").minimum == {}


@pytest.mark.parametrize("bad", ["{", "{}", *(f'[{{"cpu_count": {n}}}]' for n in (-1, 1.5, '"1"'))])
@pytest.mark.parametrize(("interval", "finally_"), [(30, 3), (0, 2)])
def test_hints_are_reloaded_and_a_bad_file_keeps_the_last(tmp_path, bad, interval, finally_):
    path, warnings, now = tmp_path / "hints.json", [], [0]
    spec = Historical(hints_file=str(path), refresh_interval_s=interval)
    hints = Hints(spec, warnings.append, lambda: now[0])

    def cpus(at, text):
        now[0] = at
        path.write_text(text)
        return hints.amounts("web", "search")["cpu_count"]

    good = '{"hints": [{"target_id": "web", "cpu_count": %d}]}'
    seen = [cpus(0, good % 2), cpus(30, bad), cpus(59, good % 3), cpus(60, good % 3)]

    assert seen == [2, 2, 2, finally_]
    assert ["the last good hints stay" in warning for warning in warnings] == [True] * bool(
        interval
    )
