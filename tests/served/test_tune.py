"""The tune and check flows against `kubetrial serve`, from their forms in a browser."""

import pytest

from tests.experiments.fleet.test_command import deploy
from tests.served.test_ui import open_form, open_tab, submit
from tests.support.browser import page_at


@pytest.mark.long
def test_a_workload_is_tuned_from_the_form_and_a_check_reads_no_file(
    kube, prefect, api, serving, tmp_path
):
    loads = deploy(kube, tmp_path, web="200m")
    web = {"Namespace": kube.namespace}

    def fill(flow, **fields):
        form = open_form(page, prefect, api.deployment(flow))
        form.get_by_role("textbox").first.fill("deployment/web")
        for title, value in fields.items():
            form.get_by_label(title).first.fill(value)
        assert "Property is type" not in form.inner_text()
        page.screenshot(path=tmp_path / f"{flow}-form.png", full_page=True)
        return submit(page, api)

    with serving("--flow=tune", "--flow=check", "--loads", loads), page_at(prefect.url) as page:
        _, refused = fill("check", **web, **{"Change from": str(loads)})
        run, ending = fill("tune", **web, Trials="2", **{"Confirmation runs": "2"})

        assert "“Change from”: give vpa/NAME, or paste" in refused["message"]
        assert ending["type"] == "COMPLETED", ending
        open_tab(page, prefect, run, "Artifacts").get_by_text("Verdict").first.click()
        page.get_by_text("Proven gain").first.wait_for()
        page.get_by_text("USD a month").first.wait_for()
        page.screenshot(path=tmp_path / "verdict.png")
    assert [subflow["name"] for subflow in api.subflows(run)] == ["web"]
