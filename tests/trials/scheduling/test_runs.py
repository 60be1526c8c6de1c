"""Whole runs under a scheduler, on local workers."""

import json
import threading

import pytest

from kubetrial import InputError, KubetrialError
from kubetrial.errors import InfrastructureFault
from kubetrial.experiments.operations.hints import hints
from kubetrial.experiments.request import Request
from kubetrial.trials.attempt import AttemptToken
from kubetrial.trials.local.executor import LocalExecutor
from kubetrial.trials.scheduling import attempt
from kubetrial.waiting import Stop
from tests.support import manifests as m
from tests.support.kube import eventually
from tests.support.runs import Runner, run
from tests.trials.scheduling.support import CACHE, peak, scheduler, started, traced, worker

CPU = {"cpu": "{{ values.size }}"}
MINIMUM = {"cpu": "minimum"}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def no_delays(monkeypatch):
    """Retries start at once."""
    start = attempt.RunningAttempt.start
    monkeypatch.setattr(attempt.RunningAttempt, "start", lambda *given: start(*given[:-1], 0))


def until(path):
    return f"until [ -e {path} ]; do sleep 0.02; done"


def test_trials_go_where_their_properties_say_and_an_impossible_one_fails_at_once(log):
    arch = "{{ 'arm' if values.size == '1' else 'amd' }}"
    source = traced(log, (1, 2, 9), properties=CPU | {"arch": arch}, replicas=2)
    workers = [worker("x86", arch="amd", cpu=4), worker("pi", arch="arm", cpu=4)]
    file = scheduler(workers, types=MINIMUM | {"arch": "exact"})

    runner = run(source, local=True, scheduler=file)

    by_size = {trial.assignments["size"]: trial for trial in runner.trials}
    assert [by_size[size].namespace for size in "129"] == ["pi", "x86", ""]
    assert (by_size["9"].reason, by_size["9"].fault) == ("Unplaceable", "configuration")
    assert "cpu of at least 9" in by_size["9"].message
    assert Request.to_resume(runner.run.record).scheduling()[0] == runner.plan.workers.scheduling


def test_a_worker_is_filled_to_its_capacity_and_no_further(log, tmp_path):
    source = traced(log, (1, 2, 3), then=until(tmp_path / "go"), properties=CPU, replicas=3)
    file = scheduler([worker("box", cpu=3)], types=MINIMUM)
    given = [{"size": size} for size in "123"]

    with Runner(source, local=True, scheduler=file, assignments=given).in_background() as runner:
        eventually(lambda: sorted(started(log)) == [1, 2], every=0.02)
        (tmp_path / "go").touch()

    assert (peak(log), [trial.phase for trial in runner.trials]) == (3, ["Completed"] * 3)


def test_priority_orders_the_waiting_trials(log):
    source = traced(log, (2, 1, 3), priority="{{ values.size }}", replicas=3)

    run(source, local=True, scheduler=scheduler([worker("only")]))

    assert started(log) == [3, 2, 1]


@pytest.mark.parametrize(("strategy", "places"), [("least", "aba"), ("most", "bbb")])
def test_the_strategy_spreads_or_packs(log, strategy, places):
    file = scheduler(map(worker, "ab"), allocation_strategy=f"{strategy}_recently_used")

    trials = run(traced(log, (1, 2, 3)), local=True, scheduler=file).trials

    assert "".join(trial.namespace for trial in trials) == places


def test_only_infrastructure_faults_are_retried_and_as_often_as_asked(log, no_delays, monkeypatch):
    def verify(executor, _):
        if executor.attempt.number == 3:
            raise InfrastructureFault("PodLost", "evicted")

    monkeypatch.setattr(LocalExecutor, "verify", verify)
    source = traced(log, (1, 2, 3), then="[ $SIZE != 2 ] || exit 1")
    given = [{"size": size} for size in "123"]

    trials = run(
        source, local=True, scheduler=scheduler(max_job_retries=1), assignments=given
    ).trials

    assert started(log) == [1, 2, 3, 3]
    assert [trial.fault for trial in trials] == [None, "configuration", "infrastructure"]


def test_the_cache_serves_the_search_but_not_confirmation_or_a_changed_program(log, tmp_path):
    (tmp_path / "work.sh").write_text("true")
    path, file = tmp_path / "tune.yaml", scheduler((), CACHE)
    path.write_text(traced(log, (1, 2), then="sh work.sh"))
    run(path, local=True)

    bounded = [{"name": "served", "type": "log", "query": r"size=(\d+)", "max": 1}]
    path.write_text(traced(log, (1, 2), then="sh work.sh", name="other", metrics=bounded))
    first, second, *confirming = run(path, local=True, scheduler=file, confirm=1).trials

    assert (first.measured, first.message) == (
        {"served": 1},
        "reused from trial 1 of tune, round 1",
    )
    assert (second.measured, second.reason) == ({"served": 2}, "MetricBound")
    assert started(log) == [1, 2, *[1] * len(confirming)] != [1, 2]
    (tmp_path / "work.sh").write_text("true # changed")
    again = run(path, local=True, scheduler=file, new=True, budget=1).trials
    assert [(trial.message, trial.attempt) for trial in again] == [("", 1)]


def test_identical_trials_in_flight_are_joined(log):
    given = [{"size": "2"}] * 2

    trials = run(
        traced(log, (1, 2), replicas=2), local=True, scheduler=scheduler(), assignments=given
    )

    assert started(log) == [2]
    assert [trial.measured for trial in trials.trials] == [{"served": 2}] * 2


def test_hints_from_past_trials_decide_where_the_next_go(tmp_path):
    job = m.job("echo size=$SIZE")
    resources = {"requests": {"cpu": "100m"}, "limits": {"cpu": "9", "memory": "1Mi"}}
    job["spec"]["template"]["spec"]["containers"][0]["resources"] = resources
    asking = {"properties": {"cpu_count": "{{ values.size }}"}}
    run(m.local_experiment(sizes=(0, 3), trial={"jobTemplate": job}, placement=asking), local=True)

    found = hints([], namespace=None, context=None, local=True)

    assert [(h.get("action_mnemonic"), h["cpu_count"], h["memory_kb"]) for h in found] == [
        (None, 3, 1024),
        ("baseline", 1, 1024),
        ("search", 3, 1024),
    ]
    (path := tmp_path / "hints.json").write_text(json.dumps(found))
    file = scheduler(
        [worker("large", cpu_count=4), worker("small", cpu_count=2)],
        ("historical_resource", {"hints_file": str(path)}),
        types={"cpu_count": "minimum"},
    )
    trials = run(m.local_experiment(sizes=(0, 3, 1)), local=True, new=True, scheduler=file).trials
    assert [trial.namespace for trial in trials[1:]] == ["large", "large"]


def test_forwarding_refuses_a_store_that_workers_cannot_share(log):
    file = scheduler((), ("grpc", {"endpoint": {"address": "trial/pool"}}))

    with pytest.raises(InputError, match="set KUBETRIAL_STORE to a PostgreSQL URL"):
        Runner(traced(log, (1, 2)), local=True, scheduler=file)


def test_a_bad_placement_template_is_found_before_the_run(log):
    with pytest.raises(InputError, match=r"(?s)no parameter `sizes`.*`priority` comes out as 'x'"):
        Runner(
            traced(log, (1, 2), properties={"a": "{{ values.sizes }}"}, priority="x"), local=True
        )


@pytest.mark.long
def test_a_waiting_trial_says_why_and_a_stalled_one_is_retried(log, tmp_path, no_delays):
    once = f"if [ ! -e {tmp_path}/once ]; then touch {tmp_path}/once; sleep 600; fi"
    file = scheduler(
        [worker("box", cpu=2)],
        types=MINIMUM,
        max_action_executing_timeout_s=3,
        worker_match_logging_interval_s=1,
    )

    runner = run(
        traced(log, (1, 2), then=once, properties=CPU, replicas=2), local=True, scheduler=file
    )

    assert (runner.retries, started(log)) == (["ExecutionTimeout"], [1, 1, 2])
    assert (
        "trial 2 is waiting for cpu 2: the most that a free worker has left is 1" in runner.warnings
    )


@pytest.mark.long
def test_an_attempt_that_ignores_its_kill_loses_its_worker_and_stores_nothing(log, no_delays):
    file = scheduler(
        map(worker, "ab"), max_action_executing_timeout_s=2, unacknowledged_kill_timeout_s=1
    )
    runner, let_go = Runner(traced(log, (1, 2)), local=True, scheduler=file), threading.Event()
    runner.hooks["collect"] = lambda trial: trial.namespace == "a" and let_go.wait(120)

    with runner.in_background():
        runner.reach("Completed", 2)
        let_go.set()

    assert [(t.namespace, t.attempt, t.phase) for t in runner.trials] == [
        ("b", 2, "Completed"),
        ("b", 1, "Completed"),
    ]


def test_cancelling_an_attempt_ends_a_long_sleep():
    held = AttemptToken(Stop())
    threading.Timer(0.01, held.cancel, [InfrastructureFault("Late", "too late")]).start()

    with pytest.raises(InfrastructureFault, match="too late"):
        held.sleep(600)


@pytest.mark.service
def test_runs_share_capacity_and_results_through_redis(log, tmp_path, redis):
    file = scheduler([worker("box", cpu=4)], redis=redis, types=MINIMUM)
    file["schedulers"][0]["simple"]["worker_match_logging_interval_s"] = 1

    def start(name, sizes):
        source = traced(
            log, (1, 2, 3), then=until(tmp_path / "go"), properties=CPU, name=name, replicas=2
        )
        given = [{"size": size} for size in sizes]
        return Runner(source, local=True, scheduler=file, assignments=given).in_background()

    with start("first", "3"):
        eventually(lambda: started(log))
        with start("second", "32") as second:
            eventually(lambda: "identical" in second.warnings and "cpu 2" in second.warnings)
            (tmp_path / "go").touch()

    assert (started(log), peak(log)) == ([3, 2], 3)
    assert second.trials[0].message == "reused from trial 1 of first, round 1"


@pytest.mark.service
def test_a_redis_that_is_down_is_reported_and_one_that_restarts_costs_an_attempt(
    log, tmp_path, redis, no_delays
):
    source, file = traced(log, (1, 2), then=until(tmp_path / "go")), scheduler(redis=redis)

    with Runner(source, local=True, scheduler=file).in_background() as runner:
        eventually(lambda: started(log))
        redis.stop()
        eventually(lambda: "running trials go on" in runner.warnings)
        with pytest.raises(KubetrialError, match="cannot use the Redis of scheduler main"):
            Runner(source, local=True, scheduler=file)
        redis.start()
        eventually(lambda: started(log) == [1, 1])
        (tmp_path / "go").touch()

    assert runner.retries == ["DeadlineExceeded"]
    assert [trial.phase for trial in runner.trials] == ["Completed"] * 2
