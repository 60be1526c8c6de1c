"""Prefect's UI in a browser, against `kubetrial serve`."""

import json
import re

import pytest

from tests.hosting.support import hosting
from tests.support import manifests as m
from tests.support.browser import page_at
from tests.support.command import kubetrial, trials
from tests.support.kube import eventually


def open_form(page, prefect, deployment):
    page.goto(f"{prefect.url}/v2/deployments/deployment/{deployment['id']}/run")
    return page.get_by_role("tabpanel", name="Form")


def submit(page, api):
    with page.expect_response(re.compile("/create_flow_run$")) as reply:
        page.get_by_role("button", name="Submit").click()
    run = reply.value.json()
    return run, eventually(lambda: api.ending(run), 240, every=1)


def test_an_experiment_is_started_from_the_form_and_shows_its_results(
    prefect, api, serving, name, tmp_path
):
    script = "echo size=$SIZE; [ $SIZE != 3 ] || { echo '<b>too</b> *big*'; false; }"
    with serving("--local"), page_at(prefect.url) as page:
        form = open_form(page, prefect, api.deployment("experiment"))
        form.get_by_role("textbox").first.fill(m.local_experiment(script, (1, 2, 3), name=name))
        form.get_by_label("Confirmation runs").fill("0")
        form.get_by_label("Run without a cluster").click()
        page.screenshot(path=tmp_path / "form.png")
        run, ending = submit(page, api)

        assert ending["type"] == "COMPLETED", ending
        assert [trial["values"].get("served") for trial in trials(name)] == [1, 2, None]
        page.goto(f"{prefect.url}/v2/runs/flow-run/{run['id']}")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("3 of 3 trials").wait_for()
        page.screenshot(path=tmp_path / "run.png")
        for title, content in (("Trials", "JobFailed"), ("Recommendation", "baseline")):
            page.get_by_role("tabpanel").get_by_text(title, exact=True).click()
            page.get_by_text(content, exact=True).first.wait_for()
            page.screenshot(path=tmp_path / f"{title}.png")
            page.go_back()
        page.goto(f"{prefect.url}/v2/runs/flow-run/{api.subflows(run)[2]['id']}")
        page.get_by_text("<b>too</b> *big*").first.wait_for()
        page.screenshot(path=tmp_path / "failed.png")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_version_rolled_out_from_the_form_is_the_one_that_a_schedule_repairs(
    prefect, api, serving, kubernetes, tmp_path
):
    namespace, file = kubernetes.kube.namespace, tmp_path / "shop.json"
    file.write_text(json.dumps(hosting("v1")))
    unapplied = kubetrial("schedule", file, "--interval=20s", "-n", namespace, code=2)
    assert "run `kubetrial apply`" in unapplied.stderr
    kubernetes.apply(hosting("v1"))

    with serving(), page_at(prefect.url) as page:
        form = open_form(page, prefect, api.deployment("model-reconcile"))
        form.get_by_role("tab", name="Paste YAML").click()
        form.get_by_role("textbox").first.fill(json.dumps(hosting("v2"), indent=1))
        form.get_by_label("Namespace").fill(namespace)
        page.screenshot(path=tmp_path / "form.png")
        run, ending = submit(page, api)
        assert ending["type"] == "COMPLETED", ending
        page.goto(f"{prefect.url}/v2/runs/flow-run/{run['id']}")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_role("tabpanel").get_by_text("Models", exact=True).wait_for()
        page.screenshot(path=tmp_path / "run.png")
        page.close()

        kubetrial("schedule", file, "--interval=20s", "-n", namespace)
        fleet = kubernetes.fleet()
        kubernetes.sabotage()
        eventually(lambda: kubernetes.fleet() - fleet, 240, every=1)
        eventually(lambda: kubernetes.census() == kubernetes.expected(), 240, every=1)

        assert kubernetes.shares() == {"v2": 1}
