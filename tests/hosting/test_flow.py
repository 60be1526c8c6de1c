"""The flow and the verbs, on the stand-in for SageMaker, which needs no pods."""

import asyncio
import json
import math
import re
import signal
import threading

import pytest

from kubetrial import InputError
from kubetrial.flows import reconcile_models
from tests.hosting.support import container, hosting, model
from tests.support.command import background, kubetrial
from tests.support.kube import eventually
from tests.support.prefect import Api, login

STEPS = ["validate", "observe", "plan", "await_names", "switch_traffic", "prune"]


@pytest.fixture
def command(sagemaker):
    def run(verb, *arguments, document=None, **options):
        text = document and json.dumps(sagemaker.prepare(document))
        where = ("-n", sagemaker.kube.namespace)
        return kubetrial(verb, *(["-"] if text else []), *arguments, *where, stdin=text, **options)

    return run


def test_the_flow_takes_its_steps_as_tasks_and_returns_the_backing_names(sagemaker, prefect):
    api, namespace = Api(prefect.url), sagemaker.kube.namespace
    document = hosting(models=[model(name, container("v1")) for name in ("main", "spare")])

    state = reconcile_models(
        sagemaker.prepare(document), "sagemaker", namespace=namespace, return_state=True
    )

    names = state.result()
    assert sorted(names) == ["main", "spare"]
    assert set(names.values()) == set(sagemaker.region.objects["Model"])
    tasks = [
        *STEPS,
        *(f"create {n}" for n in names.values()),
    ]
    run = {"id": str(state.state_details.flow_run_id)}
    eventually(lambda: api.tasks(run) == dict.fromkeys(tasks, "COMPLETED"))

    sagemaker.sabotage()
    everything = asyncio.run(reconcile_models.aio())
    assert everything == {f"{namespace}/shop/{name}": each for name, each in names.items()}
    assert sagemaker.census() == sagemaker.expected(models=2)
    with pytest.raises(InputError, match="no such hosting deployment"):
        reconcile_models("other")


def test_plan_apply_status_and_destroy(sagemaker, command, prefect):
    with sagemaker.without_writes():
        plan = json.loads(
            command("plan", "--json", "--target=sagemaker", document=hosting()).stdout
        )
    assert [(each["action"], each["kind"]) for each in plan][-3:] == [
        ("create", kind) for kind in ("Model", "EndpointConfig", "Endpoint")
    ]

    said = command("apply", "--target=sagemaker", document=hosting()).stdout
    assert all(name in said for name in (*sagemaker.models(), sagemaker.endpoint["EndpointName"]))

    status = json.loads(command("status", "shop", "--json").stdout)
    assert status["phase"] == "InService"
    assert [item["kind"] for item in status["items"]] == ["Endpoint", "Variant", "Model"]

    assert "delete Endpoint " in command("destroy", "shop", "--yes").stderr
    assert not sagemaker.census()


@pytest.mark.long
def test_apply_adopts_only_when_asked_and_shows_the_plan_first(sagemaker, command, prefect):
    sagemaker.apply(hosting(name="other", endpointName="shared"))
    document = hosting("v2", endpointName="shared")

    assert "--adopt" in command("apply", "--target=sagemaker", document=document, code=2).stderr
    done = command("apply", "--target=sagemaker", "--adopt", "--json", document=document)

    assert done.stderr.index("adopted, with new instances") < done.stderr.index("UpdateEndpoint")
    assert json.loads(done.stdout)["address"].endswith("/endpoints/shared/invocations")
    assert sagemaker.shares() == {"v2": 1}
    with pytest.raises(InputError, match="needs the deployment's YAML"):
        reconcile_models("shop", adopt=True)


@pytest.mark.long
def test_a_target_is_needed_once_and_cannot_be_swapped(sagemaker):
    with pytest.raises(InputError, match="choose --target"):
        sagemaker.run(hosting(), target=None)
    sagemaker.apply(hosting())

    with pytest.raises(InputError, match="is on sagemaker; run `kubetrial destroy shop` first"):
        sagemaker.run(hosting(), target="kubernetes")


@pytest.mark.long
def test_schedules_leave_a_paused_or_freed_deployment_alone(sagemaker):
    sagemaker.apply(hosting())
    managed = sagemaker.managed()
    for phase, verb in (("Paused", managed.pause), ("Freed", lambda: managed.free(print))):
        sagemaker.autoscale(2)
        with sagemaker.without_writes():
            verb()
            assert sagemaker.schedule() == {}
        assert managed.inspect(items=False).phase == phase

        assert managed.resume()
        sagemaker.schedule()
        assert sagemaker.instances() == 1


@pytest.mark.long
def test_every_verb_from_the_command_line(sagemaker, command, prefect):
    def phase():
        return json.loads(command("status", "shop", "--json").stdout)["phase"]

    command("apply", "--target=sagemaker", document=hosting("v1"))
    assert "no earlier spec" in command("rollback", "shop", code=2).stderr
    assert "is for experiments" in command("apply", "--budget=2", document=hosting(), code=2).stderr
    command("apply", document=hosting("v2"))

    for options, updates in (([], 2), ([], 2), (["--retry"], 3)):
        said = command("apply", *options, document=hosting("broken"), code=1).stderr
        assert sagemaker.cause in said
        assert sagemaker.aws.calls.count("UpdateEndpoint") == updates
    assert phase() == "Failed"
    for answer in ("v2", "v1"):
        command("rollback", "shop")
        assert sagemaker.shares() == {answer: 1}

    for verb, expected in (("pause", "Paused"), ("free", "Freed")):
        command(verb, "shop")
        assert phase() == expected
        sagemaker.sabotage()
        command("resume", "shop")
        assert sagemaker.shares() == {"v1": 1}

    command("destroy", "shop", code=1)
    assert phase() == "InService"
    command("destroy", "shop", "--yes", "--purge")
    assert not sagemaker.census()
    command("status", "shop", code=2)


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_apply_is_finished_by_resume(sagemaker, command, prefect, tmp_path, number):
    (file := tmp_path / "shop.json").write_text(json.dumps(sagemaker.prepare(hosting())))
    reached = threading.Event()

    def interfere(operation):
        if operation == "CreateEndpoint":
            sagemaker.region.looks = math.inf  # so that the run cannot end before the signal comes
            running.signal(number)
            reached.set()

    sagemaker.aws.interfere = interfere
    with background("apply", file, "--target=sagemaker", "-n", sagemaker.kube.namespace) as running:
        running.finish(130, -signal.SIGKILL)

    assert reached.is_set()
    assert sagemaker.managed().inspect(items=False).phase == "Stopped"
    sagemaker.region.finish(sagemaker.endpoint["EndpointName"])
    command("resume", "shop")
    assert sagemaker.census() == sagemaker.expected()


@pytest.mark.long
def test_a_served_flow_takes_pasted_yaml_and_its_schedule_repairs_drift(sagemaker, tmp_path):
    """It has a server of its own, where other tests' runners cannot take its scheduled runs.

    It serves no sweep, which would tidy up after other tests.
    """
    text = json.dumps(sagemaker.prepare(hosting()))
    options = ["--flow=model-reconcile", "--reconcile-every=30"]
    with background("serve", *options, KUBETRIAL_HOME=str(tmp_path)) as server:
        url = eventually(lambda: re.search(r"Serving .* at (\S+)", server.output), 180)[1]
        api = Api(url, login(tmp_path))
        deployment = eventually(lambda: api.deployment("model-reconcile"), 120)
        form = {"deployment": text, "target": "sagemaker", "namespace": sagemaker.kube.namespace}
        run = api.post(f"/deployments/{deployment['id']}/create_flow_run", parameters=form)
        assert eventually(lambda: api.ending(run), 180, every=1)["type"] == "COMPLETED"

        sagemaker.autoscale(2)
        eventually(lambda: sagemaker.instances() == 1, 180)
        server.signal(signal.SIGINT)
        server.finish(0, 130)
