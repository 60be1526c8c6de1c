"""Several runs on one queue, with crashes, lost replies and retries, on both backends."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from kubetrial.spec.scheduling import Redis, Scheduling
from kubetrial.trials.scheduling.queue import (
    QueuedTrial,
    QueueUser,
    Requirements,
    SchedulingQueue,
    Worker,
    connect,
)
from tests.trials.scheduling.test_matching import any_demand, any_worker, fits


@pytest.fixture(params=["memory", pytest.param("redis", marks=pytest.mark.service)])
def connections(request):
    """Gives any number of connections to one empty queue."""
    names = map(str, itertools.count())

    def to_a_new_queue(count):
        if request.param == "memory":
            return [connect(Scheduling(name="main"))] * count
        store = Redis(url=request.getfixturevalue("redis").url)
        return list(map(connect, [Scheduling(name=next(names), redis=store)] * count))

    return to_a_new_queue


class Run:
    """What a run does with the queue, and which trials it really has running."""

    def __init__(self, name, storage, workers, demands, rng):
        self.storage, self.client = (
            storage,
            QueueUser(name, 1, tuple(workers), rng.random() < 0.5, 50),
        )
        self.trials = {
            number: QueuedTrial(number, demand, rng.randrange(3), key)
            for number, (key, demand) in enumerate(demands)
        }
        self.running, self.results, self.finished = {}, {}, []

    def sync(self, now, *, reply_lost=False):
        statement = (self.client, list(self.trials.values()), set(self.running), self.results)
        answer = self.storage.change(lambda queue, _: queue.sync(now, *statement))
        if reply_lost:
            return
        self.results = {}
        assert not answer.lost
        assert self.running.items() <= answer.workers.items()
        self.running = answer.workers
        for number, result in answer.results.items():
            assert result == {"of": self.trials.pop(number).key}
            self.finished.append(number)

    def finish(self, number):
        del self.running[number]
        if key := self.trials.pop(number).key:
            self.results[key] = {"of": key}
        self.finished.append(number)

    def retry(self, number):
        del self.running[number]
        self.trials[number] = replace(self.trials[number], turn=self.trials[number].turn + 1)

    def restart(self):
        self.client, self.running = replace(self.client, epoch=self.client.epoch + 1), {}


def assert_within_capacity(workers, runs):
    running = [(w, run.trials[n]) for run in runs for n, w in run.running.items()]
    keys = [queued.key for _, queued in running if queued.key]
    assert len(keys) == len(set(keys))
    for worker in workers:
        demands = [queued.demand for name, queued in running if name == worker.id]
        assert all(fits(worker, d, demands[:i] + demands[i + 1 :]) for i, d in enumerate(demands))


def scenario(rng, backends):
    workers = [any_worker(rng, f"w{n}") for n in range(rng.randrange(2, 6))]
    runs = []
    for index, storage in enumerate(backends):
        own = rng.sample(workers, rng.randrange(1, len(workers) + 1))
        possible = (d for d in iter(lambda: any_demand(rng), 0) if any(fits(w, d) for w in own))
        demands = [(rng.choice(["", "", "k", "l"]), next(possible)) for _ in range(8)]
        runs.append(Run(f"run{index}", storage, own, demands, rng))
    return workers, runs


def test_capacity_is_never_exceeded_or_leaked_and_each_trial_ends_once(connections):
    for rng in map(random.Random, range(25)):
        workers, runs = scenario(rng, connections(3))
        live, now = list(runs), 0
        for _ in range(2000):
            run, draw = rng.choice(live), rng.random()
            if draw < 0.02:
                run.restart()
            elif draw < 0.025 and len(live) > 1:
                live.remove(run)  # it dies with all that it holds, and the others outlast it
                for _ in range(2):
                    now += 30
                    for other in live:
                        other.sync(now)
            elif draw < 0.5 and run.running:
                (run.retry if draw < 0.15 else run.finish)(rng.choice(list(run.running)))
            else:
                run.sync(now, reply_lost=draw > 0.9)
            assert_within_capacity(workers, live)
            if not any(run.trials for run in live):
                break

        assert [sorted(run.finished) for run in live] == [list(range(8))] * len(live)
        for run in live:
            run.sync(now)
        probe = Run("probe", run.storage, workers, [], rng)
        for number, worker in enumerate(workers):
            whole = {n: int(v) for n, v in worker.properties.items() if n in ("cpu", "mem")}
            probe.trials[number] = QueuedTrial(number, Requirements(whole), home=worker.id)
        probe.sync(now)
        assert list(probe.running.values()) == [worker.id for worker in workers]


def test_runs_that_race_never_share_capacity(connections):
    worker, lock, in_use, peaks = Worker("w", {"cpu": "3"}, slots=0), threading.Lock(), [0], []

    def work(index, storage):
        demands = [("", Requirements({"cpu": 1 + n % 3})) for n in range(15)]
        run = Run(f"run{index}", storage, [worker], demands, random.Random(index))
        while run.trials:
            run.sync(0)
            held = sum(run.trials[number].demand.minimum["cpu"] for number in run.running)
            with lock:
                in_use[0] += held
                peaks.append(in_use[0])
            run.sync(0, reply_lost=True)
            with lock:
                in_use[0] -= held
            for number in list(run.running):
                run.finish(number)
        run.sync(0)
        return len(run.finished)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, range(3), connections(3))) == [15] * 3
    assert max(peaks) == 3


ONE = (Worker("w"),)


def test_the_queue_goes_by_priority_and_then_by_rank_which_a_retry_keeps():
    queue, client, order = SchedulingQueue(), QueueUser("run", 1, ONE), []
    trials = {
        1: QueuedTrial(1),
        2: QueuedTrial(2, priority=-1),
        3: QueuedTrial(3),
        4: QueuedTrial(4, priority=5),
    }
    while trials:
        order += queue.sync(0, client, list(trials.values())).workers
        if order == [4, 1]:
            trials[1] = QueuedTrial(1, turn=1)
        else:
            del trials[order[-1]]

    assert order == [4, 1, 1, 3, 2]


def test_a_silent_run_loses_its_worker_and_is_told_so():
    queue, slow, other = (
        SchedulingQueue(),
        QueueUser("slow", 1, ONE, timeout=60),
        QueueUser("other", 1, ONE),
    )
    queue.sync(0, slow, [QueuedTrial(1)])
    queue.touch(50, slow)

    assert queue.sync(110, other, [QueuedTrial(1)]).workers == {}
    assert queue.sync(111, other, [QueuedTrial(1)]).workers == {1: "w"}
    assert queue.sync(112, slow, [QueuedTrial(1)], holding={1}).lost == {1}


@pytest.mark.parametrize(
    ("asked_at", "expected"), [(10, ({1: {"v": 1}}, {})), (11, ({}, {1: "w"}))]
)
def test_a_joined_trial_runs_itself_once_the_result_is_no_longer_retained(asked_at, expected):
    queue, leader, follower = (
        SchedulingQueue(),
        QueueUser("a", 1, ONE),
        QueueUser("b", 1, ONE, retain=10),
    )
    queue.sync(0, leader, [QueuedTrial(7, key="k")])
    queue.sync(0, follower, [QueuedTrial(1, key="k")])
    queue.sync(0, leader, [], results={"k": {"v": 1}})

    answer = queue.sync(asked_at, follower, [QueuedTrial(1, key="k")])

    assert (answer.results, answer.workers) == expected
