"""The verify flow against `kubetrial serve`: from its form in a browser, and on its schedule."""

import json

import pytest

from tests.delivery.test_after_the_merge import deployed, proven
from tests.served.test_ui import open_form, submit
from tests.support.browser import page_at
from tests.support.command import kubetrial
from tests.support.kube import eventually


@pytest.mark.long
def test_a_regression_fails_the_scheduled_run(kube, prefect, api, serving, tmp_path):
    repo = deployed(kube, tmp_path / "repo", needs=40)
    proven(kube, 24)
    kubetrial("promote", "tune", "--write", repo)

    with serving("--flow=verify", "--verify-every=30s"), page_at(prefect.url) as page:
        deployment = api.deployment("verify")
        form = open_form(page, prefect, deployment)
        form.get_by_text("Hours until it has held").wait_for()
        run, ending = submit(page, api)
        kube("apply", "-k", repo / "prod")
        eventually(lambda: "OOMKilled" in json.dumps(kube.list("pods")), every=0.5)

        def regressions():
            failed = api.runs_of(deployment, "Failed")
            return [run for run in failed if kube.namespace in json.dumps(api.artifacts(run))]

        scheduled = eventually(regressions, 240, every=2)[0]

    assert ending["type"] == "COMPLETED"
    assert "tune is not deployed" in api.logs(run)
    assert "ran out of memory" in scheduled["state"]["message"]
