"""Several people's deployments on one server, and a workspace with room for only a few."""

import pytest
from prefect.client.schemas.actions import DeploymentUpdate

from kubetrial.cli import main
from kubetrial.deployments import definitions
from tests.support import manifests as m
from tests.support.command import background, kubetrial, trials
from tests.support.kube import eventually
from tests.support.proxy import faulty

FULL = "You have reached the maximum number of deployments for your workspace. Current limit: 5"


@pytest.fixture
def named(api, name):
    """A function that lists the deployments of this test's name, which are deleted afterwards."""

    def named():
        return api.post("/deployments/filter", deployments={"name": {"any_": [name]}})

    yield named
    with definitions.connected() as client:
        for each in named():
            client.delete_deployment(each["id"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--name", "a/b"], "--name takes"),
        (["--flow", "swep"], "there is no flow swep"),
        (["--flow", "sweep", "--sync-every", "1m"], "sync has an interval but is not served"),
    ],
)
def test_bad_options_are_refused(options, message, capsys):
    assert main(["serve", *options]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.long
def test_a_name_keeps_deployments_schedules_and_runs_apart(api, serving, name, named):
    before = api.deployment("experiment")
    kubetrial("save", "-", stdin=m.local_experiment(sizes=(1,), name=name))
    with serving("--local", "--name", name, "--flow", "experiment"):
        (ours,) = named()
        run = api.start(ours, experiment=name, local=True, confirm=0, blocks=None)
        assert eventually(lambda: api.ending(run), 240, every=1)["type"] == "COMPLETED"
    options = ("--local", "--cron", "0 3 * * 1", "--name", name)
    kubetrial("schedule", "-", *options, stdin=m.local_experiment(name=name))

    assert api.deployment("experiment") == before
    assert len(trials(name)) == 1
    assert name not in kubetrial("schedules").stdout
    assert name in kubetrial("schedules", KUBETRIAL_SERVE_NAME=name).stdout


@pytest.mark.long
def test_a_full_workspace_serves_what_fits_and_a_colleague_is_named(prefect, api, name, named):
    def limit(head):
        full = head.startswith("POST /api/deployments/ ") and len(named()) >= 2
        return (403, {"detail": FULL}) if full else None

    def serve():
        with background("serve", "--name", name, PREFECT_API_URL=f"{proxy.url}/api") as server:
            eventually(lambda: "Serving" in server.output or server.process.poll(), 240)
            return server.output

    with faulty(int(prefect.url.rpartition(":")[2])) as proxy:
        proxy.rule = limit
        first = serve()
        with definitions.connected() as client:
            theirs = DeploymentUpdate(description="Tunes.\n\nServed by alice on laptop")
            client.update_deployment(named()[0]["id"], theirs)
        second = serve()

    assert f"Serving experiment/{name}, sweep/{name} at" in first
    assert f"sync is not served; --flow chooses which are. Prefect says: {FULL}" in first
    assert "last served by" not in first
    assert "last served by alice on laptop" in second
