"""The flows on a real Prefect server, with local trials."""

import asyncio
import secrets
import signal
import socket
import subprocess
import sys
from itertools import combinations, pairwise

import pytest
from prefect import flow
from prefect.blocks.system import Secret

from kubetrial import InputError
from kubetrial.flows import run_experiment
from kubetrial.flows.public import prefect_api
from kubetrial.store import Database, Experiments
from kubetrial.waiting import Stop
from tests.metrics.support import Stub
from tests.support import manifests as m
from tests.support.command import kubetrial, trials
from tests.support.kube import eventually
from tests.support.prefect import Api
from tests.support.proxy import faulty

TASKS = ["setup", "patch", "run", "collect", "teardown"]


@pytest.fixture
def api(prefect):
    return Api(prefect.url)


@pytest.fixture
def name():
    return f"tune-{secrets.token_hex(3)}"


def test_an_experiment_is_a_flow_of_named_subflows_of_five_tasks(api, name, tmp_path):
    file = tmp_path / "experiment.yaml"
    file.write_text(
        m.local_experiment("echo size=$SIZE; [ $SIZE != 3 ]", (1, 2, 3), name=name, replicas=2)
    )

    result = run_experiment(file, local=True, confirm=0)

    assert result.trials["phase"].tolist() == ["Completed", "Completed", "Failed"]
    assert (result.best["size"], result.pareto["served"].tolist()) == ("2", [2])
    parent = api.flow_run(name)
    first, second, failed = api.subflows(parent)
    assert (parent["state_type"], failed["state_type"]) == ("COMPLETED", "FAILED")
    assert [first["name"], second["name"]] == [
        f"{name}-001 baseline (size=1)",
        f"{name}-002 (size=2)",
    ]
    eventually(lambda: api.tasks(first) == dict.fromkeys(TASKS, "COMPLETED"))
    ended = {"setup": "COMPLETED", "patch": "COMPLETED", "run": "FAILED", "teardown": "COMPLETED"}
    eventually(lambda: api.tasks(failed) == ended)
    eventually(lambda: set(pairwise(TASKS)) <= api.edges(first) <= set(combinations(TASKS, 2)))
    eventually(
        lambda: api.edges(failed) == {("setup", "patch"), ("patch", "run"), ("patch", "teardown")}
    )
    eventually(lambda: "size=3" in api.logs(failed))
    assert "JobFailed" in api.artifacts(parent)
    assert "size=3" in api.artifacts(failed)
    expected = {
        "kubetrial.trial.running",
        "kubetrial.trial.failed",
        "kubetrial.experiment.completed",
    }
    eventually(lambda: expected <= api.events(name))


@pytest.mark.long
def test_a_rate_limit_costs_no_trial_an_attempt(prefect, name, tmp_path):
    (tmp_path / "e.yaml").write_text(m.local_experiment(name=name))
    refusals = iter(range(8))  # more than Prefect's client retries

    def limit(head):
        refused = head.startswith("POST /api/task_runs/") and next(refusals, None) is not None
        return (429, {"detail": "rate limit exceeded"}, "Retry-After: 1") if refused else None

    with faulty(int(prefect.url.rpartition(":")[2])) as proxy:
        proxy.rule = limit
        kubetrial(
            "run", tmp_path / "e.yaml", "--local", "--confirm=0", PREFECT_API_URL=f"{proxy.url}/api"
        )

    assert proxy.injected == [429] * 8
    assert [(trial["phase"], trial["attempt"]) for trial in trials(name)] == [("Completed", 1)] * 2


def test_it_runs_from_async_code_and_under_a_flow_that_caches(prefect, name):
    source = m.local_experiment(sizes=(1,), name=name)

    async def awaiting():
        return await run_experiment.with_options(name="renamed")(source, local=True, confirm=0)

    @flow(persist_result=True)
    def twice():
        return [
            len(run_experiment(source, local=True, confirm=0, new=True).trials) for _ in range(2)
        ]

    assert asyncio.run(awaiting()).best["served"] == 1
    with prefect_api(Stop()):
        assert twice() == [1, 1]


def test_it_runs_from_a_notebook_cell_whose_loop_is_running(prefect, name):
    def cell():
        return run_experiment(m.local_experiment(sizes=(1,), name=name), local=True, confirm=0)

    async def kernel():
        return cell()

    assert asyncio.run(kernel()).best["served"] == 1


def test_errors_reach_the_caller_as_our_own(prefect, name):
    with pytest.raises(InputError, match="cannot start load"):
        run_experiment(
            m.local_experiment(name=name).replace('"sh"', '"no-such-program"'), local=True
        )
    with pytest.raises(InputError, match=r"absent\.yaml"):
        run_experiment("absent.yaml")

    result = run_experiment(m.local_experiment("false", (1,), name=name), local=True)

    assert (result.phase, result.best, len(result.pareto)) == ("Failed", None, 0)


def test_a_token_can_come_from_a_block(prefect, name):
    with prefect_api(Stop()):
        Secret(value="open-sesame").save(name)
    with faulty(0) as server:
        server.rule = lambda head: (200, {"size": 1 if "Bearer open-sesame" in head else 0})
        metric = {
            "name": "size",
            "type": "jsonpath",
            "query": "{.size}",
            "url": server.url,
            "bearerToken": {"block": name},
        }

        result = run_experiment(
            m.local_experiment(sizes=(1,), name=name, metrics=[metric]), local=True, confirm=0
        )

    assert result.trials["values.size"].tolist() == [1]


@pytest.mark.service
def test_a_configured_server_that_is_down_is_named(tmp_path):
    (tmp_path / "e.yaml").write_text(m.local_experiment())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"

        said = kubetrial("run", tmp_path / "e.yaml", "--local", code=1, PREFECT_API_URL=url).stderr

    assert url in said


@pytest.mark.long
def test_ctrl_c_in_a_python_script_still_tears_down(prefect, name, tmp_path):
    task = {"name": "note", "command": ["sh", "-c", f"touch {tmp_path}/$0"]}
    source = m.local_experiment(
        f"touch {tmp_path}/load; sleep 600", name=name, trial={"setupTasks": [task]}
    )
    script = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from kubetrial.flows import run_experiment; run_experiment(sys.argv[1], local=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script, source]) as process:
        eventually((tmp_path / "load").exists)
        process.send_signal(signal.SIGINT)

    assert (tmp_path / "delete").exists()
    assert [trial["phase"] for trial in trials(name)] == ["Interrupted"]


def test_a_retry_of_the_flow_resumes_the_round(prefect, name):
    """The first attempt ends as its only metric's server refuses it."""
    answers = Stub((403, {}), (200, {"size": 7}))
    metrics = [{"name": "served", "type": "jsonpath", "url": answers.url, "query": "{.size}"}]
    source = m.local_experiment(name=name, metrics=metrics)

    result = run_experiment.with_options(retries=1)(source, local=True, confirm=0, new=True)
    answers.close()

    assert result.trials["served"].tolist() == [7, 7]
    assert len(Experiments(Database()).matching(name=name)) == 1
